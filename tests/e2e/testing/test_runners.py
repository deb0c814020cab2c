"""Whole runs of pytest and unittest, as a user starts them."""

import json
import re
import sys
import xml.etree.ElementTree as ElementTree

import pytest
from harness import marked_lines, wait_until

SUITE = """
    import logging, sys, unittest, warnings
    import pytest
    import heeler

    heeler.testing.configure(backend=None, world_size=2)
    distributed = heeler.testing.distributed

    @pytest.fixture
    def offset():
        return 10

    @pytest.mark.parametrize("bad", [1, 5])
    @distributed
    def test_parameters(world, offset, bad):
        print("hello from", world.rank)
        logging.warning("logged by %d", world.rank)
        warnings.warn(f"warned by {world.rank}")
        assert world.rank + offset != 10 + bad  # <- culprit

    @distributed
    def test_skip():
        pytest.skip("not here")

    @distributed
    def test_xfail_call():
        pytest.xfail("known")

    @pytest.mark.xfail(raises=KeyError, strict=True)
    @distributed
    def test_xfail_mark():
        raise KeyError

    @pytest.mark.xfail(raises=KeyError)
    @distributed
    def test_xfail_other():
        raise ValueError

    @distributed
    def test_subtests(subtests):
        with subtests.test():
            assert False

    @distributed
    def test_capture(world, capsys, caplog):
        print(world.rank)
        logging.error("e%d", world.rank)
        assert capsys.readouterr().out == f"{world.rank}\\n" and caplog.messages == [f"e{world.rank}"]

    @distributed
    def test_coverage(world):
        import library
        library.choose(world.rank)
        assert "torch" not in sys.modules
"""
LIBRARY = """
    def choose(rank):
        if rank == 0:
            return "first"
        if rank == 1:
            return "second"
        return "never"
"""
CASE = """
    import unittest
    from unittest import mock
    from heeler.testing import distributed

    class Case(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            cls.base = 10

        def setUp(self):
            self.offset = 1
            self.addCleanup(print, "the runner cleans up")

        @distributed(backend=None, fork=FORK)
        @mock.patch("os.getlogin")
        def test_passes(self, getlogin, world):
            self.addCleanup(print, "a rank cleans up")
            self.assertEqual(self.base + self.offset + world.size, 14)

        @distributed(backend=None, fork=FORK)
        def test_fails(self, world):
            with self.subTest():
                self.assertNotEqual(world.rank, 2)  # <- culprit

        @distributed(backend=None, fork=FORK)
        def test_skips(self):
            self.skipTest("not here")

        @unittest.expectedFailure
        @distributed(backend=None, fork=FORK)
        def test_expected(self):
            self.fail()

    if __name__ == "__main__":
        unittest.main()
"""


def run_pytest(lab, *arguments):
    done = lab.python("-m", "pytest", "-ra", "--junitxml=junit.xml", "--basetemp=temporary", *arguments)
    results = {}
    for case in ElementTree.parse(lab.folder / "junit.xml").iter("testcase"):
        tags = [child.get("type", "") if child.tag == "skipped" else child.tag for child in case]
        results[case.get("name")] = tags[0].removeprefix("pytest.") if tags else "passed"
    assert lab.processes() == [] and not list(lab.folder.glob("heeler-*"))
    return done, results


@pytest.mark.parametrize("flags", ["--cov-branch", "-n2 --timeout=300 --timeout-method=thread"])
def test_pytest(lab, flags):
    (line,) = marked_lines(lab.write("test_suite.py", SUITE))
    lab.write("library.py", LIBRARY)
    done, results = run_pytest(lab, "--cov=.", "--cov-report=json", "-rfsxP", *flags.split())
    assert results == {
        "test_parameters[1]": "failure",
        "test_parameters[5]": "passed",
        "test_skip": "skip",
        "test_xfail_call": "xfail",
        "test_xfail_mark": "xfail",
        "test_xfail_other": "failure",
        "test_subtests": "failure",
        "test_capture": "passed",
        "test_coverage": "passed",
    }, done
    for words in (
        f"rank 1 failed at test_suite.py:{line}: AssertionError: assert (1 + 10) != (10 + 1)",
        "--- output of rank 1\nhello from 1\n",
        "[rank 0] hello from 0",
        "logged by 1",
        "UserWarning: warned by 1",
    ):
        assert words in done.stdout, done
    assert re.search(r"SKIPPED \[1\] test_suite.py:\d+: not here", done.stdout), done
    assert "heeler/testing" not in done.stdout and "warnings summary" not in done.stdout and not done.stderr
    assert json.loads((lab.folder / "coverage.json").read_text())["files"]["library.py"]["missing_lines"] == [
        6
    ]


@pytest.mark.parametrize(
    ("fork", "command"), [(True, "-m unittest test_case"), (False, "test_case.py"), (True, "-m pytest -s")]
)
def test_unittest(lab, fork, command):
    (line,) = marked_lines(lab.write("test_case.py", CASE.replace("FORK", str(fork))))
    done = lab.python(*command.split())
    text = done.stdout + done.stderr
    counts = "1 failed, 1 passed, 1 skipped, 1 xfailed"
    assert (counts if "pytest" in command else "(failures=1, skipped=1, expected failures=1)") in text, done
    assert f"rank 2 failed at test_case.py:{line}: AssertionError: 2 == 2" in text, done
    assert (text.count("the runner cleans up"), text.count("] a rank cleans up")) == (4, 3), done


def test_other_suites_pay_nothing(lab):
    source = """
        import sys
        def test_modules():
            ours = {name for name in sys.modules if name.startswith(("heeler", "torch"))}
            assert ours == {"heeler", "heeler._native", "heeler._pytest_plugin"}
    """
    lab.write("test_plain.py", source)
    done = lab.python("-c", "import heeler, pytest; raise SystemExit(pytest.main(['-Werror']))")
    assert done.code == 0, done


def test_pytest_timeout_gets_the_verdict_and_flags_win(lab):
    source = """
        import threading
        import heeler
        heeler.testing.configure(backend="nccl", timeout=0.01)

        @heeler.testing.distributed
        def test_hangs(world):
            if world.rank == 1:
                threading.Event().wait()  # <- culprit
    """
    (line,) = marked_lines(lab.write("test_suite.py", source))
    done, results = run_pytest(lab, "--timeout=6", "--heeler-backend=none", "--heeler-timeout=off")
    assert (
        results == {"test_hangs": "failure"} and f"rank 1 is stuck at test_suite.py:{line}" in done.stdout
    ), done


@pytest.mark.parametrize("number", [2, 9])
def test_nothing_outlives_the_runner(lab, number):
    source = """
        import threading
        from heeler.testing import distributed

        @distributed(backend=None, timeout=None)
        def wait():
            print("waiting")
            threading.Event().wait()

        wait()
    """
    runner = lab.spawn(sys.executable, lab.write("runner.py", source))
    runner.wait_for_output("] waiting", 3)
    runner.signal(number)
    runner.wait()
    wait_until(lambda: not lab.processes(), "the end of the ranks")


@pytest.mark.torch
def test_a_runner_that_cannot_be_forked(lab):
    source = """
        import threading
        import pytest, torch, torch.distributed as dist
        from heeler.testing import _forking, distributed

        @pytest.fixture
        def lock():
            return threading.Lock()

        def negate(x):
            return -x

        def negate_aside(x):
            return torch.jit.wait(torch.jit.fork(negate, x))

        def test_obstacles():
            assert _forking.find_obstacle() is None
            torch.jit.script(negate_aside)(torch.ones(1))
            assert "inter-op threads" in _forking.find_obstacle()
            dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
            dist.barrier()
            dist.destroy_process_group()

        @distributed(world_size=2)
        def test_fresh(world, tmp_path):
            import library
            library.choose(world.rank)
            total = torch.ones(1)
            dist.all_reduce(total)
            assert tmp_path.is_dir() and total.item() == 2

        @distributed
        def test_unpicklable(lock):
            pass
    """
    lab.write("test_suite.py", source)
    lab.write("library.py", LIBRARY)
    done, results = run_pytest(lab, "--import-mode=importlib", "--cov=library", "--cov-report=json")
    assert results == {"test_obstacles": "passed", "test_fresh": "passed", "test_unpicklable": "failure"}, (
        done
    )
    reason = "because the test runner has used a process group itself"
    assert f"heeler: 1 test started new interpreters, which is slow, {reason}" in done.stdout
    assert re.search(f"lock cannot be pickled: .*{reason}", done.stdout)
    assert json.loads((lab.folder / "coverage.json").read_text())["files"]["library.py"]["missing_lines"] == [
        6
    ]
