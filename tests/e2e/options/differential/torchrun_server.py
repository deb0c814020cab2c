"""Runs torchrun once for each request, in a fork, so that torch is imported only once.

Each line of input is a JSON list of commands to run at the same time; the reply is their exit codes.
"""

import json
import multiprocessing
import os
import sys
import tempfile

from torch.distributed.run import main as torchrun


def run(arguments, environment, folder, stdout, stderr):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    for fd, path in enumerate([os.devnull, stdout, stderr]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), fd)
    torchrun(arguments)


if __name__ == "__main__":
    fork = multiprocessing.get_context("fork")
    for line in sys.stdin:
        launchers = [fork.Process(target=run, kwargs=command) for command in json.loads(line)]
        for launcher in launchers:
            launcher.start()
        for launcher in launchers:
            launcher.join()
        print(json.dumps([launcher.exitcode for launcher in launchers]), flush=True)
