"""A Python rank with nothing to do."""

import os
import time

with open("events", "w") as events:
    events.write(f"started 0 {os.environ['RANK']} {os.getpid()} {time.monotonic()}\n")
time.sleep(3600)
