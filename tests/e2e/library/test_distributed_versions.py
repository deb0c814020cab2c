"""@distributed, and so heeler.fork and heeler.spawn, on the oldest and newest Pythons."""

from harness import marked_lines

CASE = """
    import unittest
    import heeler
    from heeler.testing import distributed, wait_until, wait_until_rank_failed

    heeler.testing.configure(backend=None, world_size=2, fork=FORK)

    class Case(unittest.TestCase):
        @distributed
        def test_fails(self, world):
            self.assertEqual(world.rank, 0)  # <- culprit

        @distributed
        def test_asks(self, world):
            other = 1 - world.rank
            wait_until(lambda: heeler.testing.current_world().rank == other, rank=other)

        @distributed(clean_shutdown=False, faults="raise:rank=1,step=1")
        def test_outlives(self):
            heeler.beat()
            wait_until_rank_failed(1, "injected by heeler")
"""


def test_forked_and_new_ranks(lab, python):
    for fork in (True, False):
        (line,) = marked_lines(lab.write(f"test_{fork}.py", CASE.replace("FORK", str(fork))))
        done = lab.spawn(python, "-Werror", "-m", "unittest", f"test_{fork}").wait()
        assert "Ran 3 tests" in done.stderr and "FAILED (failures=1)" in done.stderr, done
        assert f"rank 1 failed at test_{fork}.py:{line}: AssertionError: 1 != 0" in done.stderr, done
