"""Watchdogs, deadlines and a launcher for distributed training."""

from heeler._native import beat

__all__ = ["beat"]
