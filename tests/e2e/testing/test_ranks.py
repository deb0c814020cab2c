"""What the harness makes of each way in which a rank can end. None of it needs torch."""

import _thread
import atexit
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest
from harness import process_state

import heeler
from heeler.testing import Failure, current_world, distributed, wait_until, wait_until_rank_failed

SEEN = []


def failure_of(test, **settings):
    with pytest.raises(Failure) as caught:
        distributed(backend=None, **settings)(test)()
    return caught.value


def headline(failure):
    return str(failure).partition("\n")[0]


def places(failure):
    """Each culprit's rank, and the text of its line."""
    return [(c.rank, Path(c.file).read_text().split("\n")[c.line - 1].strip()) for c in failure.culprits]


def test_every_rank_runs_with_its_own_name_and_seed(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "8")
    before = dict(os.environ), len(os.listdir("/proc/self/fd"))

    @distributed(4, None, seed=7)
    def write(folder, world, suffix):
        assert current_world() is world and threading.active_count() == 1
        assert random.random() == random.Random(7 + world.rank).random()
        (folder / f"{world.name}of{world.size}{suffix}").touch()

    write(tmp_path, suffix="!")
    assert sorted(os.listdir(tmp_path)) == [f"worker{rank}of4!" for rank in range(4)]
    assert (dict(os.environ), len(os.listdir("/proc/self/fd"))) == before


def test_a_failure_has_the_assertion_its_place_and_all_output():
    def test(world):
        print(f"out {world.rank}")
        print(f"err {world.rank}", file=sys.stderr)
        SEEN.append("printed")
        for rank in range(3):
            wait_until(lambda: SEEN, rank=rank)
        assert world.rank * 2 != 2

    failure = failure_of(test)
    assert isinstance(failure, AssertionError)
    assert places(failure) == [(1, "assert world.rank * 2 != 2")]
    assert headline(failure).startswith("rank 1 failed at ")
    assert f"test_ranks.py:{failure.culprits[0].line}: AssertionError: assert (1 * 2) != 2" in headline(
        failure
    )
    assert failure.output == [f"out {rank}\nerr {rank}\n" for rank in range(3)]
    assert "--- output of rank 2\nout 2\nerr 2" in str(failure)
    assert "heeler: crash: rank 1" in str(failure) and "Full report" not in str(failure)
    frames = [frame for group in failure.report["incidents"][0]["groups"] for frame in group["frames"]]
    assert not [frame for frame in frames if "pytest" in frame["file"]]


class NeedsArguments(Exception):
    def __new__(cls, first, second):
        return super().__new__(cls)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (KeyError("k"), KeyError),
        (FileNotFoundError(2, "gone"), FileNotFoundError),
        (UnicodeDecodeError("ascii", b"\xff", 0, 1, "odd"), UnicodeDecodeError),
        (Exception("plain \udcff \0"), Exception),
        (NeedsArguments(1, 2), AssertionError),
        (SyntaxError("bad"), AssertionError),
        (SystemExit(0), AssertionError),
        (pytest.fail.Exception("no"), AssertionError),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_failure_is_of_the_culprits_class(error, kind):
    def test(world):
        if world.rank == 1:
            raise error

    failure = failure_of(test, world_size=2)
    assert isinstance(failure, kind) and isinstance(failure, AssertionError) == (kind is AssertionError)
    assert headline(failure).startswith("rank 1 ") and type(error).__name__ in str(failure)


def test_a_crash_is_blamed():
    def test(world):
        if world.rank == 2:
            os.abort()

    failure = failure_of(test)
    assert places(failure) == [(2, "os.abort()")] and "SIGABRT" in headline(failure)


def test_a_silent_exit_is_no_pass():
    failure = failure_of(lambda world: world.rank == 1 and os._exit(0))
    assert headline(failure).startswith("rank 1 exited before the end of the test")


@pytest.mark.parametrize("clean_shutdown", [True, False])
@pytest.mark.parametrize("how", ["joined", "left", "awaited", "bare"])
def test_an_exception_in_a_thread_fails_the_test(how, clean_shutdown):
    def load():
        raise KeyError("label")

    def test(world):
        thread = threading.Thread(target=load if world.rank == 1 else sys.exit)
        if how == "bare" and world.rank == 1:
            _thread.start_new_thread(load, ())
        else:
            thread.start()
        if how == "joined":
            thread.join()
        elif how != "left":
            threading.Event().wait()

    failure = failure_of(test, world_size=2, clean_shutdown=clean_shutdown)
    assert isinstance(failure, KeyError), failure
    assert places(failure) == [(1, 'raise KeyError("label")')], failure


def test_a_hang_fails_with_the_verdict():
    def test(world):
        if world.rank == 1:
            threading.Event().wait()

    failure = failure_of(test, timeout=3)
    assert places(failure) == [(1, "threading.Event().wait()")]
    assert headline(failure).startswith("timed out after 3 s: rank 1 is stuck at test_ranks.py:")
    assert "heeler: hang: rank 1" in str(failure)


def test_progress_does_not_lift_the_limit():
    def test():
        while True:
            heeler.beat()
            time.sleep(0.05)

    assert headline(failure_of(test, world_size=1, timeout=1)).startswith("timed out after 1 s")


@pytest.mark.parametrize("clean_shutdown", [True, False])
def test_one_ranks_skip_ends_the_test(clean_shutdown):
    @distributed(backend=None, clean_shutdown=clean_shutdown)
    def test(world):
        if world.rank == 2:
            pytest.skip("not today")
        threading.Event().wait()

    with pytest.raises(pytest.skip.Exception, match="not today"):
        test()


@distributed(backend=None, world_size=4, clean_shutdown=False)
def test_ranks_may_die_on_purpose(world):
    if world.rank == 1:
        signal.raise_signal(signal.SIGKILL)
    if world.rank == 2:
        sys.exit(3)
    if world.rank == 0:
        assert wait_until_rank_failed(1) == "rank 1 has died"
        assert wait_until_rank_failed(2, r"Exit: \d") == "rank 2 has died of SystemExit: 3"
        assert "shut down" in wait_until_rank_failed(3)
        with pytest.raises(TimeoutError, match="matches 'x'; the last value was 'rank 1 has died'"):
            wait_until_rank_failed(1, "x", timeout=0.05)
        with pytest.raises(TimeoutError, match="on rank 1, which has gone") as caught:
            wait_until(lambda: True, rank=1)
        assert caught.value.__context__ is None  # A verdict would blame this rank for one.


def test_a_rank_that_waits_on_a_failed_one_is_not_blamed():
    def test(world):
        assert world.rank != 1
        while True:
            wait_until(lambda: True, rank=1)

    for _ in range(20):  # The others only sometimes fail before heeler has looked at them.
        assert places(failure_of(test)) == [(1, "assert world.rank != 1")]


def test_a_survivors_failure_is_not_put_on_the_dead():
    def test(world):
        if world.rank == 1:
            os._exit(9)
        wait_until_rank_failed(1)
        assert world.rank == 0

    failure = failure_of(test, clean_shutdown=False)
    assert places(failure) == [(2, "assert world.rank == 0")]
    assert headline(failure_of(lambda: os._exit(0), clean_shutdown=False)).startswith("every rank died")


@pytest.mark.parametrize("error", ["its own", "Connection closed by peer [127.0.0.1]:1"])
def test_the_report_blames_the_same_survivor_even_for_losing_the_dead(error):
    def test(world):
        if world.rank == 1:
            os._exit(9)
        wait_until_rank_failed(1)
        if world.rank == 2:
            raise RuntimeError(error)

    failure = failure_of(test, clean_shutdown=False)
    assert places(failure) == [(2, "raise RuntimeError(error)")] and isinstance(failure, RuntimeError)
    assert [culprit["rank"] for culprit in failure.report["incidents"][-1]["culprits"]] == [2]


def test_a_leaked_process_fails_the_test_and_is_ended():
    def test(world):
        if world.rank == 1:
            subprocess.run("setsid sleep 1000 & echo $!", shell=True)
        if world.rank == 2:
            SEEN.append(subprocess.Popen(["sleep", "999", "31337"]))
            print(SEEN[0].pid)

    failure = failure_of(test)
    daemon, child = map(int, failure.output[1:])
    assert headline(failure).startswith("the test leaked 2 processes: ")
    assert f"'sleep' (pid {daemon})" in headline(failure)
    assert f"'sleep 999' (pid {child}, started by rank 2)" in headline(failure)
    assert process_state(daemon) is None and process_state(child) is None


def test_a_rank_cleans_up_its_own_and_nothing_of_the_runners(tmp_path):
    context = multiprocessing.get_context("fork")

    @distributed(backend=None, world_size=1)
    def test():
        context.Process(target=threading.Event().wait, daemon=True).start()
        atexit.register((tmp_path / "rank").touch)

    handler = atexit.register((tmp_path / "runner").touch)
    helper = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(1000,), daemon=True)
    helper.start()
    try:
        with tempfile.TemporaryDirectory() as folder:
            test()
            assert os.path.isdir(folder) and helper.is_alive() and os.listdir(tmp_path) == ["rank"]
    finally:
        atexit.unregister(handler)
        helper.kill()
        helper.join()


@distributed(backend=None)
def test_waiting_on_another_rank(world):
    SEEN.append(world.rank)
    other = (world.rank + 1) % world.size
    assert wait_until(lambda: SEEN, rank=other) == [other]
    assert wait_until(lambda: SEEN[0] + other, rank=other, equals=2 * other) == 2 * other
    with pytest.raises(TimeoutError, match=f"to give 5 on rank {other}; the last value was 1$"):
        wait_until(lambda: len(SEEN), 0.05, rank=other, equals=5)
    with pytest.raises(RuntimeError, match=f"on rank {other}, .* raised IndexError"):
        wait_until(lambda: SEEN[9], rank=other)
    lock = threading.Lock()
    with pytest.raises(TypeError, match=f"cannot send .* to rank {other}"):
        wait_until(lambda: lock.locked(), rank=other)
    with pytest.raises(ValueError, match="from 0 to 2, not 3"):
        wait_until(bool, rank=3)


def test_waiting_needs_no_world():
    values = iter([0, None, "at last"])
    assert wait_until(lambda: next(values)) == "at last"
    with pytest.raises(
        TimeoutError, match=r"after 0.02 s waiting for list\(\) to hold; the last value was \[\]"
    ):
        wait_until(list, timeout=0.02)
    with pytest.raises(TypeError, match="not the value False"):
        wait_until(False)
    with pytest.raises(RuntimeError, match="not a rank"):
        wait_until(list, rank=0)


def test_a_coroutine_is_run():
    async def test():
        raise LookupError("ran")

    assert isinstance(failure_of(test, world_size=1), LookupError)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"world_size": 0}, "world_size must be a whole number from 1 up, not 0"),
        ({"wordl_size": 2}, "there is no setting 'wordl_size'"),
        ({"timeout": "soon"}, "'soon' is not a duration"),
        ({"faults": [1]}, "faults must be a list"),
        ({"faults": [""]}, "a spec that is empty"),
        ({"backend": 3}, "backend must be a name"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, words):
    with pytest.raises((TypeError, ValueError), match=words):
        distributed(**settings)


def test_what_would_never_run_is_refused():
    with pytest.raises(TypeError, match="yields"):
        distributed(lambda: (yield))
    with pytest.raises(TypeError, match="function or method"):
        distributed(NeedsArguments)
