"""Watchdogs, deadlines and a launcher for distributed training."""
