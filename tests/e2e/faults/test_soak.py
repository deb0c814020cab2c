"""A tiny run of `make soak`, which keeps it in working order."""

import re

import pytest
from harness import HEELER, ROOT

SOAK = ROOT / "tests/soak/soak.py"


@pytest.mark.usefixtures("unsanitized")
def test_faults(lab):
    done = lab.python(SOAK, "--part", "faults", "--attempts", 100, "--seed", 1)
    assert (done.code, done.stdout.splitlines()[-1]) == (0, "passed"), done
    assert int(re.search(r"faults: (\d+) attempts", done.stdout)[1]) >= 100
    assert re.search(r"verdicts: [1-9]\d* right", done.stdout)
    assert re.search(r"confidence: \S+% certain, [1-9]\S+% likely, \S+% unsure", done.stdout)
    assert re.search(r"SIGKILL: agent [1-9], guardian [1-9], both [1-9]", done.stdout)
    assert not lab.processes()


@pytest.mark.parametrize(("likely", "unsure", "problems"), [(900, 100, 0), (899, 101, 1), (5, 5, 0)])
def test_it_fails_when_over_a_tenth_of_many_verdicts_are_unsure(lab, likely, unsure, problems):
    counts = {"confidence certain": 0, "confidence likely": likely, "confidence unsure": unsure}
    code = f"import soak; print(len(soak.judge_confidence({counts})))"
    done = lab.python("-c", code, env={"PYTHONPATH": SOAK.parent})
    assert done.stdout.splitlines()[-1] == str(problems), done


def test_it_fails_a_supervisor_that_leaves_a_process(lab):
    careless = lab.write("careless", f'#!/bin/sh\n(setsid sleep 999 &)\nexec "{HEELER}" "$@"\n')
    careless.chmod(0o755)
    done = lab.python(SOAK, "--part", "faults", "--attempts", 1, env={"HEELER_UNDER_TEST": careless})
    assert done.code == 1, done
    assert "left behind: ['sleep 999']" in done.stdout
    assert not lab.processes()


@pytest.mark.torch
def test_overload(lab):
    done = lab.python(SOAK, "--part", "overload", "--overload", 1, "--burners", 1)
    assert done.code == 0, done
    assert re.search(r"[1-9]\d* pauses, .*; 0 stops or false notices", done.stdout)
    assert not lab.processes()


def test_it_fails_a_supervisor_that_sees_a_hang_where_there_is_no_fault(lab):
    hasty = lab.write(
        "hasty",
        f'#!/bin/sh\nexec "{HEELER}" run --startup-timeout 1s --no-python --report report0.json sleep 999\n',
    )
    hasty.chmod(0o755)
    done = lab.python(SOAK, "--part", "faults", "--attempts", 1, env={"HEELER_UNDER_TEST": hasty})
    assert done.code == 1, done
    assert "attempt 0: no fault, but heeler said" in done.stdout


@pytest.mark.torch
@pytest.mark.parametrize("number", range(4))
def test_healthy_jobs_that_look_deadlocked(lab, number):
    """Four jobs of one seed have every helper and every kind of pause between them."""
    done = lab.python(SOAK, "--part", "healthy", "--healthy", 4, "--seed", 1, "--only", number)
    assert done.code == 0, done
    assert "healthy: 4 pauses in 1 jobs; 0 harmed" in done.stdout
    assert not lab.processes()


@pytest.mark.torch
def test_a_job_that_keeps_its_state(lab):
    done = lab.python(SOAK, "--part", "keep", "--failures", 4, "--seed", 1)
    assert done.code == 0, done
    assert re.search(r"keep: 4 failures in 1 jobs, .* 1 ended with the bits", done.stdout)
    assert "1 inside optimizer.step, 1 inside the copy" in done.stdout
    assert not lab.processes()
