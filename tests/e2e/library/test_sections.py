"""Sections and timeouts in a plain `python script.py`."""

import textwrap

import pytest

PRELUDE = """
import asyncio, contextlib, os, re, signal, socket, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import heeler

FOREVER = 1000

def spin():
    while True:
        pass

def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()

def outcome(function, *args):
    '''The name of the section that timed out, or "finished".'''
    try:
        function(*args)
    except heeler.Timeout as error:
        assert type(error) is heeler.Timeout
        return error.section
    return "finished"
"""


@pytest.fixture
def check(lab, python):
    """Run a script whose own assertions are the test."""

    def run(source, **options):
        script = lab.write("script.py", PRELUDE + textwrap.dedent(source) + "\nprint('checked')\n")
        done = lab.spawn(python, script, **options).wait()
        assert (done.code, done.stdout, done.stderr) == (0, "checked\n", ""), done

    return run


def test_importing_heeler_loads_next_to_nothing(lab):
    done = lab.python(
        "-c",
        "import sys; before = set(sys.modules); import heeler; heeler.beat(); heeler.beat(step=3); "
        "print(*sorted(set(sys.modules) - before - {'atexit'}))",
    )
    assert done.stdout == "heeler heeler._native\n", done


def test_timeout_names_section_limit_host_and_rank(check):
    check(
        """
        import pickle
        try:
            with heeler.section("load", timeout=0.05):
                time.sleep(FOREVER)
        except TimeoutError as error:
            host = socket.gethostname()
            assert str(error) == f"section 'load' ran past its limit of 50 ms on {host}, rank 7", error
            copy = pickle.loads(pickle.dumps(error))
            assert (copy.section, copy.limit, copy.host, copy.rank) == ("load", 0.05, host, 7)
            assert type(copy) is heeler.Timeout and str(copy) == str(error)
        """,
        env={"RANK": 7},
    )


def test_blocking_calls_on_the_main_thread_are_interrupted(check):
    check("""
        import queue, select, subprocess
        held = threading.Lock()
        held.acquire()
        ours, theirs = socket.socketpair()
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        for call in (
            lambda: time.sleep(FOREVER),
            held.acquire,
            queue.Queue().get,
            lambda: ours.recv(1),
            lambda: select.select([ours], [], []),
            lambda: os.read(os.pipe()[0], 1),
            child.wait,
            lambda: re.match("(a+)+$", "a" * 60 + "b"),
            spin,
        ):
            assert outcome(heeler.section("call", 0.02)(call)) == "call"
        child.communicate()
    """)


def test_the_programs_signals_stay_its_own(check):
    check("""
        heard = []
        sleep = heeler.section("sleep", 0.02)(time.sleep)
        signal.signal(signal.SIGALRM, lambda number, frame: heard.append(number))
        signal.alarm(FOREVER)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMAX - 1])
        assert outcome(sleep, FOREVER) == "sleep"
        assert signal.alarm(0) > 0

        # The program takes the signal that heeler was using, in the middle of a section.
        @heeler.section("taken", 0.3)
        def take():
            signal.signal(signal.SIGURG, lambda number, frame: heard.append(number))
            spin()

        assert outcome(take) == "taken"
        assert outcome(sleep, FOREVER) == "sleep"
        assert not heard and not signal.sigpending()
    """)


def test_other_threads_get_their_own_timeouts(check):
    check("""
        def work(number):
            with heeler.section(f"work{number}", 0.02 if number % 2 else FOREVER):
                while number % 2:
                    time.sleep(0.001)
                time.sleep(0.1)

        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda number: outcome(work, number), range(8)))
        assert results == [f"work{number}" if number % 2 else "finished" for number in range(8)], results
        assert in_thread(lambda: outcome(heeler.section("spin", 0.02)(spin))) == "spin"
    """)


def test_a_call_that_cannot_be_interrupted_times_out_when_it_returns(check):
    check("""
        class Slow:
            __neg__ = __pos__ = staticmethod(__import__("functools").partial(time.sleep, 1))

        def operator_last():  # Nothing between the operator and __exit__ looks for exceptions.
            with heeler.section("late", 0.01):
                -Slow()

        def run():
            assert outcome(operator_last) == "late"
            assert outcome(heeler.section("late", 0.01)(time.sleep), 1) == "late"

        in_thread(run)
    """)


@pytest.mark.parametrize("where", ["(lambda function: function())", "in_thread"])
def test_sections_nest_and_reenter(check, where):
    check(f"""
        def nested(outer, inner):
            with heeler.section("outer", outer), heeler.section("inner", inner):
                spin()

        def caught_inside():
            with heeler.section("outer", 0.5):
                with contextlib.suppress(heeler.Timeout), heeler.timeout(0.01):
                    spin()
                spin()

        shared = heeler.section("shared", 0.05)

        def recurse(depth):
            with shared:
                if depth:
                    recurse(depth - 1)
                if depth == 50:
                    spin()

        def run():
            assert outcome(nested, FOREVER, 0.02) == "inner"
            assert outcome(nested, 0.02, FOREVER) == "outer"
            assert outcome(nested, 0.02, None) == "outer"
            assert outcome(caught_inside) == "outer"
            assert outcome(recurse, 50) == "shared"

        {where}(run)
    """)


def test_no_timeout_comes_after_its_block(check):
    check("""
        import random
        sys.setswitchinterval(1e-5)

        def race(seed):
            dice = random.Random(seed)
            counts = {"finished": 0, "raced": 0}
            while min(counts.values()) < 100:
                end = time.perf_counter() + dice.uniform(0, 0.001)
                outer, inner = dice.uniform(1e-6, 0.0005), dice.uniform(1e-6, 0.0005)
                try:
                    with heeler.timeout(outer), heeler.timeout(inner):
                        while time.perf_counter() < end:
                            time.sleep(0) if seed % 2 else None
                    counts["finished"] += 1
                except heeler.Timeout as error:
                    assert error.limit > 0
                    counts["raced"] += 1
                time.sleep(0.0002)  # A stray Timeout would land here, and end the script.

        with ThreadPoolExecutor(2) as pool:
            others = [pool.submit(race, seed) for seed in (1, 2)]
            race(3)
            race(4)
            for other in others:
                other.result()
    """)


@pytest.mark.parametrize("where", ["(lambda function: function())", "in_thread"])
def test_a_timeout_in_a_loop_reaches_the_handler_around_it(check, where):
    check(f"""
        def poll():
            for _ in range(20):
                try:
                    with heeler.timeout(0.001):
                        while time.time():
                            pass
                except heeler.Timeout:
                    pass

        {where}(poll)
    """)


@pytest.mark.parametrize("where", ["(lambda function: function())", "in_thread"])
def test_a_swallowed_timeout_comes_again_until_the_block_is_left(check, where):
    check(f"""
        import logging
        logging.raiseExceptions = False

        class Slow:
            def __str__(self):
                spin()

        def logs():
            logger = logging.Logger("retries")
            logger.addHandler(logging.StreamHandler())
            while True:
                logger.error("%s", Slow())

        def retries(kind):
            while True:
                try:
                    while True:
                        time.sleep(0.01)
                except kind:
                    pass

        def swallows_all_twice():
            for _ in range(2):
                with contextlib.suppress(BaseException):
                    spin()
            spin()

        def gives_up():
            try:
                spin()
            except OSError:
                return None

        def falls_back():
            try:
                spin()
            except heeler.Timeout:
                return None

        def run():
            limited = heeler.section("limited", 0.2)
            for function in (logs, swallows_all_twice, gives_up):
                assert outcome(limited(function)) == "limited", function
            for kind in (OSError, heeler.Timeout):
                assert outcome(limited(heeler.timeout(FOREVER)(retries)), kind) == "limited", kind
            assert outcome(limited(falls_back)) == "finished"

        {where}(run)
    """)


def test_clean_up_gets_its_time_but_not_for_ever(check):
    check("""
        cleaned = []

        @heeler.section("limited", 0.2)
        def cleans_up(seconds):
            try:
                spin()
            finally:
                for _ in range(int(seconds * 10)):
                    time.sleep(0.1)
                cleaned.append(seconds)

        @heeler.section("task", 0.2)
        async def swallows_a_cancel():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(FOREVER)
            await asyncio.sleep(FOREVER)

        with ThreadPoolExecutor(3) as pool:
            others = [pool.submit(outcome, cleans_up, seconds) for seconds in (0.5, FOREVER)]
            task = pool.submit(outcome, asyncio.run, swallows_a_cancel())
            results = [outcome(cleans_up, 0.5), outcome(cleans_up, FOREVER)]
        assert results == [other.result() for other in others] == ["limited"] * 2
        assert (task.result(), cleaned) == ("task", [0.5, 0.5])
    """)


def test_a_save_after_the_timeout_is_not_torn(check):
    check("""
        saved = []

        def save_model():
            for _ in range(30):
                time.sleep(0.1)
            saved.append(True)

        @heeler.section("finally", 0.2)
        def in_finally():
            try:
                time.sleep(FOREVER)
            finally:
                save_model()

        @heeler.section("after", 0.2)
        def after_handler():
            with contextlib.suppress(OSError):
                while True:
                    time.sleep(0.01)
            save_model()
            spin()

        @heeler.section("task", 0.2)
        async def in_task():
            try:
                await asyncio.sleep(FOREVER)
            finally:
                save_model()

        def save_for_ever():
            while True:
                time.sleep(0.01)

        @heeler.section("retries", 0.2)
        def save_with_retries():
            while True:
                with contextlib.suppress(OSError):
                    save_for_ever()

        with ThreadPoolExecutor(3) as pool:
            calls = [after_handler], [asyncio.run, in_task()], [save_with_retries]
            others = [pool.submit(outcome, *call) for call in calls]
            assert outcome(in_finally) == "finally"
        assert ([other.result() for other in others], len(saved)) == (["after", "task", "retries"], 3)
    """)


def test_decorators_keep_what_they_decorate(check):
    check("""
        import copy, inspect

        class Model:
            @heeler.section("method", 0.02)
            def method(self, seconds):
                "Sleeps."
                time.sleep(seconds)

            @heeler.timeout(FOREVER)
            @classmethod
            def make(cls):
                return cls()

            @heeler.timeout("10m")
            async def double(self, number):
                return 2 * number

            @heeler.timeout(FOREVER)
            def echo(self):
                try:
                    yield (yield 1)
                except KeyError:
                    return "thrown"

        model = Model.make()
        assert outcome(model.method, FOREVER) == "method"
        assert model.method.__doc__ == "Sleeps."
        assert list(inspect.signature(model.method).parameters) == ["seconds"]
        assert inspect.iscoroutinefunction(model.double) and asyncio.run(model.double(2)) == 4
        echo = model.echo()
        assert (next(echo), echo.send(5)) == (1, 5)
        try:
            echo.throw(KeyError())
        except StopIteration as end:
            result = end.value
        assert result == "thrown"
        echo = model.echo()
        next(echo)
        echo.close()
        assert outcome(copy.deepcopy(heeler.section("copy", 0.02))(spin)) == "copy"
    """)


@pytest.mark.parametrize("where", ["(lambda function: function())", "in_thread"])
def test_the_timeout_goes_to_the_right_task(check, where):
    check(f"""
        shared = heeler.section("shared", 0.3)

        @heeler.section("waits", 0.1)
        async def waits():
            await asyncio.sleep(FOREVER)

        @heeler.section("spins", 0.1)
        async def spins():
            await asyncio.sleep(0)
            spin()

        @contextlib.asynccontextmanager
        async def managed():
            with heeler.section("managed", 0.1):
                yield

        async def manages():
            async with managed():
                await asyncio.sleep(FOREVER)

        async def stream():
            with heeler.section("stream", 0.1):
                yield 1
                await asyncio.sleep(FOREVER)

        async def streams():
            async for _ in stream():
                try:
                    await asyncio.sleep(0.2)
                except BaseException:
                    return "the consumer was hit"

        @heeler.section("steps", 0.1)
        async def steps():
            await asyncio.sleep(FOREVER)
            yield

        async def takes_steps():
            async for _ in steps():
                pass

        async def bystander():
            for _ in range(30):
                time.sleep(0.005)
                await asyncio.sleep(0)
            return "unharmed"

        async def shares(seconds):
            with shared:
                await asyncio.sleep(seconds)

        async def cancelled():
            task = asyncio.ensure_future(heeler.timeout(FOREVER)(waits.__wrapped__)())
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            return task.cancelled()

        async def main():
            first, second = await asyncio.gather(shares(0), shares(FOREVER), return_exceptions=True)
            assert (first, second.section) == (None, "shared")
            tasks = waits(), bystander(), spins(), manages(), streams(), takes_steps(), cancelled()
            results = await asyncio.gather(*tasks, return_exceptions=True)
            return [result.section if isinstance(result, heeler.Timeout) else result for result in results]

        results = {where}(lambda: asyncio.run(main()))
        assert results == ["waits", "unharmed", "spins", "managed", "stream", "steps", True], results
    """)


@pytest.mark.parametrize("where", ["(lambda function: function())", "in_thread"])
def test_a_timeout_does_not_slip_out_with_a_yield(check, where):
    check(f"""
        def sums(size):
            try:
                with heeler.section("sums", 0.02):
                    for _ in range(10**12):
                        yield sum(range(size))
            except heeler.Timeout:
                yield "caught"

        def last_of(items):
            for item in items:
                str(item)
            return item

        async def async_sums(size):
            try:
                with heeler.section("sums", 0.02):
                    for _ in range(10**12):
                        yield sum(range(size))
            except heeler.Timeout:
                yield "caught"

        async def last_of_async(items):
            async for item in items:
                str(item)
            return item

        for size in (20, 200_000) * 3:
            assert {where}(lambda: last_of(sums(size))) == "caught"
            assert {where}(lambda: asyncio.run(last_of_async(async_sums(size)))) == "caught"
        if sys.version_info >= (3, 12):
            assert [sys.monitoring.get_tool(tool) for tool in range(6)] == [None] * 6
    """)


@pytest.mark.parametrize("where", ["(lambda function: function())", "in_thread"])
def test_a_timeout_just_before_an_await_breaks_neither_the_loop_nor_the_future(check, where):
    check(f"""
        sys.setswitchinterval(0.001)  # Shorter than a turn of the loop, or no other thread gets the GIL.
        futures = []

        def work():
            loop = asyncio.get_running_loop()
            future = loop.create_future()
            loop.call_soon(loop.call_soon, lambda: future.done() or future.set_result(1))
            futures.append(future)
            return future

        async def in_coroutine():
            with heeler.section("spins", 0.02):
                while True:
                    await (work(), sum(range(1_000_000)))[0]

        async def items():
            with heeler.section("spins", 0.02):
                while True:
                    await (work(), sum(range(1_000_000)))[0]
            yield

        async def in_generator():
            await items().__anext__()

        async def main(spin):
            try:
                await spin()
            finally:
                while futures:
                    future = futures.pop()
                    if not future.cancelled():
                        await future

        for spin in (in_coroutine, in_generator) * 5:
            assert {where}(lambda: outcome(asyncio.run, main(spin))) == "spins"
    """)


@pytest.mark.parametrize("where", ["(lambda function: function())", "in_thread"])
def test_a_generators_timeout_stays_in_the_generator(check, where):
    check(f"""
        def batches():
            with heeler.section("batches", 0.1):
                yield 1
                spin()

        @heeler.section("each", 0.4)
        def each():
            yield from (1, 2)
            spin()

        @contextlib.contextmanager
        def managed():
            with heeler.section("managed", 0.02):
                yield

        def manages():
            with managed():
                spin()

        def stacks():
            with contextlib.ExitStack() as stack:
                stack.enter_context(managed())
                spin()

        def run():
            whole, stepwise, abandoned = batches(), each(), batches()
            assert next(whole) == next(stepwise) == next(abandoned) == 1
            time.sleep(0.5)
            abandoned.close()
            assert next(stepwise) == 2
            assert outcome(next, whole) == "batches"
            assert outcome(next, stepwise) == "each"
            assert outcome(manages) == outcome(stacks) == "managed"

        {where}(run)
    """)


def test_a_forked_child_has_its_own_timeouts_and_not_its_parents(check):
    check(
        """
        with contextlib.suppress(heeler.Timeout), heeler.section("parent", 0.5):
            if os.fork() == 0:
                time.sleep(0.7)
                sleeps = outcome(heeler.section("child", 0.02)(time.sleep), FOREVER)
                spins = in_thread(lambda: outcome(heeler.section("child", 0.02)(spin)))
                sys.exit(42 if sleeps == spins == "child" else 1)
            time.sleep(FOREVER)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 42
        """,
        env={"PYTHONWARNINGS": "ignore::DeprecationWarning"},
    )


def test_exit_is_clean_while_timeouts_are_flying(check):
    check("""
        def churn():
            while True:
                outcome(heeler.timeout(0.001)(spin))

        for _ in range(3):
            threading.Thread(target=churn, daemon=True).start()
        time.sleep(0.1)
    """)


def test_suspension_is_not_an_overrun(lab):
    script = lab.write(
        "script.py",
        """
        import os, signal, subprocess, time, heeler

        stopped = "until grep -q '^State:.T' /proc/$PPID/status; do sleep 0.05; done"
        resumer = subprocess.Popen(f"{stopped}; sleep 3; kill -CONT $PPID", shell=True)
        with resumer, heeler.timeout(2), heeler.Watchdog(2, signal=signal.SIGTERM):
            os.kill(os.getpid(), signal.SIGSTOP)
            time.sleep(0.3)
        """,
    )
    done = lab.python(script)
    assert (done.code, done.stderr) == (0, ""), done


def test_suspension_before_the_timer_has_seen_the_block_is_not_an_overrun(check):
    check("""
        import subprocess

        # On one processor, a new batch thread does not run until the main thread rests.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        stopped = "until grep -q '^State:.T' /proc/$PPID/status; do sleep 0.05; done"
        with subprocess.Popen(stopped + "; sleep 3; kill -CONT $PPID", shell=True), heeler.timeout(2):
            signal.raise_signal(signal.SIGSTOP)
            with heeler.timeout(60):
                time.sleep(0.3)
    """)


def test_bad_arguments_are_named(check):
    check("""
        for call, kind, words in (
            (lambda: heeler.section(spin), TypeError, "needs a name"),
            (lambda: heeler.timeout(spin), TypeError, "number of seconds"),
            (lambda: heeler.timeout(float("nan")), ValueError, "nan"),
            (lambda: heeler.timeout("soon"), ValueError, "'soon' is not a duration"),
            (lambda: heeler.timeout(1).__exit__(None, None, None), RuntimeError, "not open"),
            (lambda: heeler.set_deadlines({"x" * 200: 1}), ValueError, "at most 127 bytes"),
            (lambda: heeler.beat("one"), TypeError, "integer"),
            (lambda: heeler.beat(number=1), TypeError, "step"),
            (lambda: heeler.Watchdog(1, signal=999), ValueError, "not a signal"),
            (lambda: heeler.Watchdog(1, file=[]), TypeError, "a stream, a path or a descriptor"),
        ):
            try:
                call()
            except kind as error:
                assert words in str(error), error
            else:
                assert False, words
        for none in (None, 0, -1, "off", float("inf")):
            with heeler.timeout(none):
                time.sleep(0.01)
    """)


@pytest.mark.parametrize("loop", ["while not done:", "for _ in iter(int, 1):"])
def test_a_timeout_at_the_foot_of_a_loop_skips_no_handler(check, loop):
    """3.13 and 3.14 leave some of these jumps out of the exception table."""
    foot = "pass" if loop.startswith("while") else "if done: break"
    check(f"""
        def work(handled, done=False, size=100_000):
            try:
                with heeler.section("loop", timeout=0.01):
                    {loop}
                        b"x" * size
                        os.getpid()
                        b"x" * size
                        {foot}
            finally:
                handled.append(True)

        handled = []
        for _ in range(10):
            assert outcome(work, handled) == in_thread(lambda: outcome(work, handled)) == "loop"
        assert len(handled) == 20, handled
    """)
