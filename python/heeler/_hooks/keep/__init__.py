"""Keeps a rank's state outside its process. docs/reference/keeping.md describes it.

It lies among the hooks so that --keep works where heeler is not installed, and is loaded at first use.
Python walks the script's objects; src/worker/keep talks to the agent, and copies.
"""
