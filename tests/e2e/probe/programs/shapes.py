"""Parks a thread in each kind of frame. On SIGUSR1, faulthandler writes what it sees to standard error."""

import asyncio
import contextlib
import faulthandler
import json
import os
import signal
import sys
import threading
import traceback

NEVER_WRITTEN, _ = os.pipe()
arrived = threading.Semaphore(0)
callers = {}


def park(*_):
    callers[threading.current_thread().name] = [
        [frame.filename, frame.lineno, frame.name] for frame in traceback.extract_stack()[:-1]
    ]
    arrived.release()
    os.read(NEVER_WRITTEN, 1)


def generators():
    def inner():
        yield park()

    def outer():
        yield from inner()

    return list(outer())


def coroutines():
    async def inner():
        park()

    async def outer():
        await asyncio.sleep(0)
        await inner()

    asyncio.run(outer())


def specialised_calls():
    class Thing:
        def __init__(self, last):
            self.value = self[last]

        def __getitem__(self, last):
            return last and self.parked

        @property
        def parked(self):
            return park()

    for count in range(5000):
        Thing(count == 4999)


def several_lines():
    return sorted(
        [1, 2],
        key=lambda item: [
            park(
                item,
            )
            for _ in range(2)
        ],
    )


@contextlib.contextmanager
def leaving():
    yield
    park()


def in_exit():
    with leaving():
        pass


def far_apart():
    padding = "\n" * 70000 + " x = 1\n" * 400
    source = f"def far():\n{padding} return park(\n{chr(10) * 300} x)\nfar()"
    exec(compile(source, "<far>", "exec"), {"park": park})


def wide_names():
    for_each_width = "def é(): 名()\ndef 名(): park()\né()"
    exec(compile(for_each_width, "/nowhere/\U0001f415 é.py", "exec"), {"park": park})


def traced():
    def tracer(frame, event, _):
        return park() if event == "return" else tracer

    sys.settrace(tracer)
    (lambda: None)()


def with_dictionary():
    vars(threading.current_thread())[0] = "its attributes are now in a real dictionary"
    park()


shapes = [
    generators,
    coroutines,
    specialised_calls,
    several_lines,
    in_exit,
    far_apart,
    wide_names,
    traced,
    with_dictionary,
]
for shape in shapes:
    threading.Thread(target=shape, name=shape.__name__, daemon=True).start()
    arrived.acquire()
faulthandler.register(signal.SIGUSR1)
threads = {thread.name: [thread.ident, thread.native_id] for thread in threading.enumerate()}
print(
    json.dumps({"version": "{}.{}.{}".format(*sys.version_info), "threads": threads, "callers": callers}),
    flush=True,
)
park()
