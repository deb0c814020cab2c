"""What the workers of `heeler.spawn` run."""

import sys
from pathlib import Path

from heeler._spawn import run_worker

if __name__ == "__main__":
    run_worker(Path(sys.argv[1]))
