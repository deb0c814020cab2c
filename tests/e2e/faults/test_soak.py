"""A tiny run of `make soak`, which keeps it in working order."""

import re

import pytest
from harness import HEELER, ROOT

SOAK = ROOT / "tests/soak/soak.py"


@pytest.mark.usefixtures("unsanitized")
def test_faults(lab):
    done = lab.python(SOAK, "--attempts", 100, "--overload", 0, "--seed", 1)
    assert (done.code, done.stdout.splitlines()[-1]) == (0, "passed"), done
    assert int(re.search(r"faults: (\d+) attempts", done.stdout)[1]) >= 100
    assert re.search(r"verdicts: [1-9]\d* right", done.stdout)
    assert re.search(r"SIGKILL: agent [1-9], guardian [1-9], both [1-9]", done.stdout)
    assert not lab.processes()


def test_it_fails_a_supervisor_that_leaves_a_process(lab):
    careless = lab.write("careless", f'#!/bin/sh\n(setsid sleep 999 &)\nexec "{HEELER}" "$@"\n')
    careless.chmod(0o755)
    done = lab.python(SOAK, "--attempts", 1, "--overload", 0, env={"HEELER_UNDER_TEST": careless})
    assert done.code == 1, done
    assert "left behind: ['sleep 999']" in done.stdout
    assert not lab.processes()


@pytest.mark.torch
def test_overload(lab):
    done = lab.python(SOAK, "--attempts", 0, "--overload", 1, "--burners", 1)
    assert done.code == 0, done
    assert re.search(r"[1-9]\d* pauses, .* stopped 0 times", done.stdout)
    assert not lab.processes()
