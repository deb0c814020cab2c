"""A worker that does the same things to heeler's store and to PyTorch's, and expects the same answers."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from torch.distributed import DistError, TCPStore

PATIENCE = timedelta(seconds=120)
KEYS = ["a", "b", "c", "", "n\u00e4me/with space", "k" * 4000]
COUNTERS = ["count0", "count1"]
QUEUES = ["queue0", "queue1"]


def connect(port):
    return TCPStore("127.0.0.1", port, is_master=False, timeout=PATIENCE, wait_for_workers=False)


def outcome(store, name, *arguments):
    try:
        result = getattr(store, name)(*arguments)
    except DistError as error:
        return type(error).__name__
    return sorted(result) if name == "list_keys" else result


def random_call(rng, reference):
    def value():
        return rng.choice([b"", b"0", b"1", b"\0\xff\n", rng.randbytes(rng.choice([5, 1023, 1024, 70000]))])

    key, counter, queue = rng.choice(KEYS), rng.choice(COUNTERS), rng.choice(QUEUES)
    keys = rng.choices(KEYS + COUNTERS, k=rng.randint(1, 3))
    calls = [
        ("set", key, value()),
        ("set", counter, rng.choice(["7", " -3", "+12abc"])),
        ("append", key, value()),
        ("compare_set", key, rng.choice([b"", b"0", b"1"]), value()),
        ("add", counter, rng.randint(-(2**40), 2**40)),
        ("check", [*keys, queue][rng.randint(0, len(keys)) :]),
        ("delete_key", rng.choice([key, counter, queue])),
        ("multi_set", [key, rng.choice(KEYS)], [value(), value()]),
        ("num_keys",),
        ("list_keys",),
        ("queue_push", queue, value()),
        ("queue_pop", queue, False),
        ("queue_len", queue),
        ("barrier", counter, -(2**62)),
    ]
    if reference.check(keys):
        calls += [("get", keys[0]), ("multi_get", keys), ("wait", keys)]
    elif rng.random() < 0.02:
        return "wait", keys, timedelta(milliseconds=5)
    return rng.choice(calls)


def compare_random_calls(ours, theirs):
    rng = random.Random(1)
    used = set()
    for number in range(4000):
        call = random_call(rng, theirs)
        used.add(call[0])
        assert outcome(ours, *call) == outcome(theirs, *call), (number, repr(call)[:200])
    assert len(used) == 16, used


def blocking_calls(port):
    """The results of calls that one client makes and another lets finish."""
    writer = connect(port)
    results = []
    with ThreadPoolExecutor(8) as pool:
        for number, write in enumerate(
            [
                lambda key: writer.set(key, "set"),
                lambda key: writer.add(key, 5),
                lambda key: writer.append(key, "appended"),
                lambda key: writer.compare_set(key, "", "swapped"),
                lambda key: writer.multi_set([key], ["several"]),
            ]
        ):
            waiting = pool.submit(connect(port).multi_get, [f"first{number}", f"second{number}"])
            write(f"first{number}")
            time.sleep(0.02)
            assert not waiting.done()
            write(f"second{number}")
            results.append(waiting.result())

        popping = pool.submit(connect(port).queue_pop, "jobs")
        writer.queue_push("jobs", "job")
        results.append(popping.result())

        arrivals = [pool.submit(connect(port).barrier, "gate", 4) for _ in range(3)]
        while not writer.check(["gate"]) or writer.get("gate") != b"3":
            time.sleep(0.01)
        assert not any(arrival.done() for arrival in arrivals)
        writer.barrier("gate", 4)
        results.append([arrival.result() for arrival in arrivals])

    results.append(outcome(writer, "barrier", "lonely", 2, timedelta(milliseconds=20)))
    writer.set("large", b"x" * (8 << 20))
    results.append(writer.clone().get("large") == b"x" * (8 << 20))
    results.append(outcome(writer, "add", "first0", 1))
    results.append(connect(port).get("lonely"))
    return results


def main():
    server = TCPStore("127.0.0.1", 0, is_master=True, timeout=PATIENCE, wait_for_workers=False)
    port = int(os.environ["MASTER_PORT"])
    compare_random_calls(connect(port), connect(server.port))
    ours, theirs = blocking_calls(port), blocking_calls(server.port)
    assert ours == theirs, (ours, theirs)
    print("the servers agree")


if __name__ == "__main__":
    main()
