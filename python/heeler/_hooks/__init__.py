"""What heeler puts into a worker. docs/internals/hooks.md describes it.

This package is loaded before the script, by location and under another name. It imports only modules that
every interpreter has already loaded or built in: any other would cost time, and could take the place of one
in the script's folder.
"""

import os
import sys

_installed = False


def start() -> None:
    """Connect this process to the page in its environment, whether or not torch has been imported.

    A child that was forked to be a rank calls it again, once its environment is that rank's.
    """
    global _installed
    if "HEELER_PAGE" not in os.environ:
        return
    if sys.implementation.name != "cpython" or "t" in sys.abiflags:
        raise NotImplementedError("they need CPython with the GIL, not a free-threaded build or PyPy")

    from . import _native

    # A subinterpreter runs sitecustomize too, in a process that has its hooks already.
    if not _native.in_main_interpreter():
        return

    from . import (
        children,
        collectives,
        failures,
        frameworks,
        landmarks,
        launchers,
        patching,
        place,
        progress,
        saves,
        seeds,
        tasks,
    )

    place.take()
    if not _installed:
        _installed = True
        for part in (
            patching,
            failures,
            tasks,
            children,
            progress,
            launchers,
            collectives,
            landmarks,
            saves,
            frameworks,
        ):
            patching.attempt(part.install)
    patching.attempt(seeds.plant)
    place.equip()
