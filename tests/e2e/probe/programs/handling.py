"""Parks threads that are handling exceptions, and prints Python's own account of each."""

import json
import os
import sys
import threading
import traceback

NEVER_WRITTEN, _ = os.pipe()
arrived = threading.Semaphore(0)
expected = {}


def account(error):
    if error is None:
        return None
    frames = [
        [frame.filename, frame.lineno, frame.name] for frame in traceback.extract_tb(error.__traceback__)
    ]
    text = "".join(traceback.format_exception_only(type(error), error)).removesuffix("\n")
    return {"error": text, "frames": frames, "context": account(error.__context__)}


def park():
    expected[threading.current_thread().name] = account(sys.exc_info()[1])
    arrived.release()
    os.read(NEVER_WRITTEN, 1)


def fail(error):
    raise error


def in_except(error):
    try:
        fail(error)
    except BaseException:
        park()


def in_finally():
    try:
        os.rename("/nowhere/é", "/nowhere/it's")
    finally:
        park()


class Outer:
    class NestedError(Exception):
        __module__ = "package.errors"

    def __enter__(self):
        pass

    def __exit__(self, *_):
        park()


def in_exit():
    with Outer():
        fail(Outer.NestedError("two\nlines 名"))


def chained():
    try:
        {}["absent"]
    except KeyError:
        try:
            int("x")
        except ValueError:
            in_except(RuntimeError())


def under_generator():
    try:
        fail(SystemExit(3))
    finally:
        list(park() for _ in range(1))  # noqa: C400


def already_handled():
    try:
        fail(ValueError())
    except ValueError:
        os.getpid()
    park()


class Text(str):
    pass


errors = [
    ValueError(-(2**40), 0, 0.1, 100.0, 1e-7, None, True, b"\xff'", ["a", ("b",)], KeyError(1)),
    RuntimeError(OSError(5, "Input/output error")),
    OSError("only text"),
    KeyError((1, "a\n")),
    TypeError(Text("a subclass é")),
    KeyboardInterrupt(),
]
cases = [(case, ()) for case in (in_finally, in_exit, chained, under_generator, already_handled)]
for target, arguments in [*cases, *((in_except, (error,)) for error in errors)]:
    threading.Thread(target=target, args=arguments, daemon=True).start()
    arrived.acquire()
print(json.dumps(expected), flush=True)
os.read(NEVER_WRITTEN, 1)
