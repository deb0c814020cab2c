"""What a verdict and `heeler doctor` learn from a stand-in NVML."""

import json

import pytest

# Rank 1 has these events happen, once heeler listens for them, and then fails as a sick GPU makes it.
SCRIPT = """
    import os, sys, time
    while not os.path.exists("listening"):
        time.sleep(0.01)
    if os.environ["RANK"] == "0":
        time.sleep(999)
    os.remove("listening")
    with open("events", "a") as events:
        print(sys.argv[1 + int(os.environ["HEELER_RESTART_COUNT"])], file=events)
    raise RuntimeError("CUDA error: unspecified launch failure")
    """


@pytest.fixture
def with_gpus(lab, nvml):
    def variables(gpus, visible=None):
        stand_in = {"LD_LIBRARY_PATH": nvml, "STAND_IN_GPUS": gpus, "STAND_IN_EVENTS": lab.folder / "events"}
        return {**stand_in, "HEELER_SYSROOT": lab.folder, "CUDA_VISIBLE_DEVICES": visible}

    return variables


def test_the_driver_decides_whether_the_gpu_is_the_cause(lab, with_gpus):
    attempts = [
        ("2 xid 31\n0 xid 79", "code", "Xid 31 (an access to a bad address)"),
        ("2 xid 45\n2 xid 48\n2 ecc 3", "gpu", "Xid 48 (a double-bit ECC error), Xid 45"),
        ("1 xid 79", "unknown", "3 uncorrected ECC errors (0 in this attempt)"),
        ("2 ecc 1", "gpu", "4 uncorrected ECC errors (1 in this attempt)"),
        ("2 xid 119\n2 stuck 1", "gpu", "Xid 119"),
    ]
    arguments = [
        "--max-restarts",
        len(attempts) - 1,
        lab.write("train.py", SCRIPT),
        *(a[0] for a in attempts),
    ]
    job = lab.run("--nproc-per-node", 2, *arguments, env=with_gpus("ggg", "1,2"))
    assert [incident["cause"] for incident in job.incidents] == [cause for _, cause, _ in attempts], job
    for incident, (_, _, words) in zip(job.incidents, attempts):
        (culprit,) = incident["culprits"]
        assert culprit["rank"] == 1
        assert any("for GPU 2 on" in line and words in line for line in culprit["evidence"]), culprit
    assert "gpu: the hardware has failed; a restart can help, on another GPU" in job.stderr
    replayed = json.loads(lab.heeler("report", "--replay", "--json", job.report_path).stdout)
    assert [each["cause"] for each in replayed["incidents"]] == [each["cause"] for each in job.incidents]
    assert lab.processes() == []


def test_a_gpu_that_is_lost_in_a_job(lab, with_gpus):
    job = lab.run("--nproc-per-node", 2, lab.write("train.py", SCRIPT), "1 lost 1", env=with_gpus("gg"))
    assert job.incidents[0]["cause"] == "gpu" and '"GPU is lost"' in job.stderr, job


@pytest.mark.parametrize(
    ("gpus", "visible", "health", "detail"),
    [
        ("gg", None, "ok", "NVML reaches 2 GPUs, with no uncorrected ECC error"),
        ("n", None, "ok", "no ECC"),
        ("gel", "0", "ok", "1 GPU,"),
        ("?", "", "ok", "hides them all"),
        ("!", None, "ok", "Driver Not Loaded"),
        ("gp", None, "degraded", "GPU 1 has bad memory that a reset will remap"),
        ("gel", None, "broken", "GPU 1 has had 2 uncorrected ECC errors; GPU 2 cannot be used (GPU is lost)"),
        ("fp", None, "broken", "GPU 0 has bad memory that could not be remapped"),
        ("gl", "GPU-abcd0,GPU-abcd1", "broken", "names GPU-abcd1, which is not here"),
        ("?", None, "broken", "error 18"),
    ],
)
def test_doctor_as_a_nodes_check(lab, with_gpus, gpus, visible, health, detail):
    doctor = lab.heeler("doctor", "--json", env={**with_gpus(gpus, visible), "HEELER_CHECKING_NODE": 1})
    findings = {finding["check"]: finding for finding in json.loads(doctor.stdout)}
    assert (findings["gpus"]["health"], doctor.code) == (health, health == "broken"), doctor
    assert detail in findings["gpus"]["detail"]
    assert "torch" not in findings


def test_a_job_does_not_start_on_a_gpu_that_doctor_finds_broken(lab, with_gpus):
    arguments = ["--node-check", "heeler doctor", "--no-python", "echo", "started"]
    sound, broken = (lab.run(*arguments, env=with_gpus(gpus)) for gpus in ("gg", "gl"))
    assert (sound.code, sound.stdout) == (0, "started\n") and " torch " not in sound.stderr, sound
    assert broken.code != 0 and broken.stdout == "" and "GPU is lost" in broken.stderr, broken
    assert "left out" in lab.heeler("report", broken.report_path).stdout
