"""Ranks without torch that meet at a barrier in each step. The file `plan` says how they are slow."""

import ctypes
import functools
import gc
import mmap
import os
import queue
import threading
import time
import types
from pathlib import Path

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
WORK, DELAY = 0.07, 0.03
LAST = SIZE - 1

try:
    from heeler import beat
except ImportError:
    beat = int


def open_barrier():
    """Its `wait` is native, as that of PyTorch's works is."""
    libc = ctypes.CDLL(None)
    while RANK and not os.path.exists("barrier"):
        time.sleep(0.01)
    with open("barrier" if RANK else "barrier.new", "a+b") as file:
        file.truncate(mmap.PAGESIZE)
        memory = ctypes.byref(ctypes.c_char.from_buffer(mmap.mmap(file.fileno(), 0)))
    if RANK == 0:
        shared = ctypes.c_long()
        libc.pthread_barrierattr_init(ctypes.byref(shared))
        libc.pthread_barrierattr_setpshared(ctypes.byref(shared), 1)
        libc.pthread_barrier_init(memory, ctypes.byref(shared), SIZE)
        os.rename("barrier.new", "barrier")
    return types.SimpleNamespace(wait=functools.partial(libc.pthread_barrier_wait, memory))


def forward(seconds):
    time.sleep(seconds)


def augment():
    time.sleep(DELAY)  # <- steady turns


def save_checkpoint():
    time.sleep(DELAY)  # <- checkpoint


def produce(batches):
    while True:
        time.sleep(2 * WORK)  # <- data
        batches.put(None)


@functools.cache
def prefetched():
    batches = queue.Queue(1)
    threading.Thread(target=produce, args=(batches,), daemon=True).start()
    return batches


@functools.cache
def heap():
    return [[] for _ in range(100_000)]


def collect():
    heap()
    end = time.monotonic() + DELAY
    while time.monotonic() < end:
        gc.collect()  # <- gc


def be_slow(plan, step):
    if (plan == "steady" and RANK == LAST) or (plan == "turns" and step % SIZE == RANK):
        augment()
    elif plan == "helper" and RANK == LAST:
        forward(DELAY)  # <- helper
    elif plan == "checkpoint" and RANK == 0:
        save_checkpoint()
    elif plan == "gc" and RANK == LAST:
        collect()
    elif plan == "data":
        prefetched().get()
    elif plan == "fork" and os.fork() == 0:
        os._exit(0)


def train():
    barrier, plan = open_barrier(), None
    for step in range(10**9):
        before, plan = plan, Path("plan").read_text()
        if plan == "end":
            break
        be_slow(plan, step)
        forward(WORK)
        barrier.wait()
        beat(step)
        if plan != before:
            os.write(1, f"{RANK} {os.getpid()} follows {plan}\n".encode())


train()
