"""Exceptions and exits are recorded, with their lines, however the script deals with them."""

import pytest
from hooks.evidence import crashed_ranks, is_at_mark, of_kind

CASES = {
    "replaced_excepthook": (
        "exception",
        "KeyError: 'shard'",
        """
        sys.excepthook = lambda *info: None
        {}["shard"]  # <- culprit
        """,
    ),
    "replaced_thread_excepthook": (
        "thread_exception",
        "ZeroDivisionError: division by zero",
        """
        threading.excepthook = lambda info: None
        thread = threading.Thread(target=lambda: 1 / 0)  # <- culprit
        thread.start()
        thread.join()
        """,
    ),
    "sys_exit": ("exit", "exit code 3", "\ndef f():\n    sys.exit(3)  # <- culprit\nf()"),
    "exit_with_text": ("exit", "exit code 1: no data", "sys.exit('no data')  # <- culprit"),
    "raised_exit": ("exit", "exit code 4", "raise SystemExit(4)  # <- culprit"),
    "os_exit": ("exit", "exit code 5", "os._exit(status=5)  # <- culprit"),
    "exit_zero": (
        "exit",
        "exit code 0",
        """
        atexit.register(os._exit, 7)
        raise SystemExit  # <- culprit
        """,
    ),
    "child": (
        "exception",
        "ValueError: in the child",
        """
        def work():
            raise ValueError("in the child")  # <- culprit
        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=work)
            child.start()
            child.join()
        """,
    ),
    "awkward_text": (
        "exception",
        'ValueError: "a"\\\n\ufffd?é',
        r"""raise ValueError('"a"\\\n\0\udc80é')  # <- culprit""",
    ),
    "broken_str": (
        "exception",
        "Odd: <exception str() failed>",
        """
        class Odd(Exception):
            __str__ = None
        raise Odd  # <- culprit
        """,
    ),
    "deep_recursion": (
        "exception",
        "RecursionError: maximum recursion depth exceeded",
        "\ndef f():\n    f()  # <- culprit\nf()",
    ),
}
for name, words in {
    "print_exc": "traceback.print_exc()",
    "log_exception": "logging.exception('skipped')",
    "log_message": "logging.warning('skipped: %s', error)",
    "print": "print(f'skipped: {error}')",
}.items():
    source = f"\ntry:\n    raise OSError('bad shard')  # <- culprit\nexcept OSError as error:\n    {words}"
    CASES[name] = ("logged", "OSError: bad shard", source)


def run(lab, body):
    script = lab.write("script.py", body)
    imports = "import atexit, logging, multiprocessing, os, sys, threading, traceback"
    script.write_text(
        f"{imports}\n{script.read_text()}\nos.kill(os.getpid(), 9 * (__name__ == '__main__'))\n"
    )
    return script, crashed_ranks(lab.run(script))[0]


@pytest.mark.parametrize("case", CASES)
def test_failure_is_recorded_once_with_its_line(lab, case):
    kind, error, body = CASES[case]
    script, rank = run(lab, body)
    first = rank["failures"][0]
    assert (first["kind"], first["error"]) == (kind, error)
    assert is_at_mark(script, first)
    assert (first["pid"] == rank["owner"]) == (case != "child")
    assert [failure["error"] for failure in rank["failures"]].count(error) == 1


def test_context_is_kept(lab):
    script, rank = run(
        lab,
        """
        try:
            try:
                int("x")  # <- culprit
            except ValueError as error:
                raise LookupError("no batch") from error
        except LookupError:
            sys.exit(2)
        """,
    )
    [failure] = rank["failures"]
    assert (failure["code"], failure["context"]["error"]) == (2, "LookupError: no batch")
    assert is_at_mark(script, failure["context"]["context"])


def test_a_signal_handler_that_raises_meanwhile_does_not_hide_the_exception(lab):
    source = """
        import ctypes, functools, os, signal
        signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)
        # Both calls are made from C, so that the handler is still pending when the script ends.
        calls = [functools.partial(ctypes.CDLL(None).kill, os.getpid(), signal.SIGUSR1), {}.popitem]
        list(map(functools.partial.__call__, map(functools.partial, calls)))
    """
    (culprit,) = lab.run(lab.write("job.py", source)).incidents[-1]["culprits"]
    assert (culprit["line"], culprit["error"].split(":")[0]) == (5, "KeyError")


def test_syntax_error_has_its_line(lab):
    script, rank = run(lab, "x = 1\nif x  # <- culprit")
    assert is_at_mark(script, rank["failures"][0])


def test_other_words_in_a_handler_are_no_failure(lab):
    _, rank = run(lab, "\ntry:\n    open('last.pt')\nexcept OSError:\n    print('starting afresh')")
    assert rank["failures"] == []


def test_chatter_does_not_push_out_a_fatal_failure(lab):
    _, rank = run(
        lab,
        """
        import heeler
        thread = threading.Thread(target=lambda: 1 / 0)
        thread.start()
        thread.join()
        for i in range(100):
            try:
                exec(f"raise ValueError({i})")
            except ValueError:
                traceback.format_exc()
        heeler.beat()
        """,
    )
    assert [failure["steps_since"] for failure in of_kind(rank, "thread_exception")] == [1]
    assert [failure["error"] for failure in of_kind(rank, "logged")] == [
        f"ValueError: {i}" for i in range(92, 100)
    ]
