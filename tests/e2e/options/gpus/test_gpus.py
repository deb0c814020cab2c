"""Counting GPUs and binding workers near them, against a stand-in NVML and a stand-in /sys."""

import os

import pytest

CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture
def machine(lab, nvml):
    """Run a shell command as each worker, on a machine with these NVIDIA GPUs."""
    inherited = {f"{vendor}_VISIBLE_DEVICES": None for vendor in ("CUDA", "HIP", "ROCR")}

    def run(gpus, *options, command="echo", **variables):
        environment = {"LD_LIBRARY_PATH": nvml, "STAND_IN_GPUS": gpus, "HEELER_SYSROOT": lab.folder}
        return lab.run(*options, "--no-python", "sh", "-c", command, env=inherited | environment | variables)

    return run


def add_amd_gpus(lab):
    """A CPU, then four GPUs, of which the container was given all but the third."""
    topology = "sys/class/kfd/kfd/topology/nodes"
    lab.write(f"{topology}/0/properties", "cpu_cores_count 8\nsimd_count 0\ndrm_render_minor 0\n")
    for gpu in range(4):
        lab.write(
            f"{topology}/{gpu + 1}/properties",
            f"cpu_cores_count 0\nsimd_count 416\nlocation_id {(0xA0 + gpu) << 8}\ndomain 0\n"
            f"drm_render_minor {128 + gpu}\nunique_id {0xF00D00000000AB00 + gpu}\n",
        )
        if gpu != 2:
            lab.write(f"dev/dri/renderD{128 + gpu}", "")


def assert_workers(job, count):
    assert (job.code, job.stdout) == (0 if count else 2, "\n" * count), job


@pytest.mark.parametrize(
    ("gpus", "visible", "count"),
    [
        ("gggg", None, 4),
        ("gggg", "", 0),
        ("gggg", "3, 1", 2),
        ("gggg", "0,2,-1,1", 2),
        ("gggg", "0,4,1", 1),
        ("gggg", "1,2,1", 0),
        ("gggg", "1gpu2,2ampere", 2),
        ("gggg", "NoDevFiles", 0),
        ("gggg", "GPU-abcd2000-0000-0000-0000-000000000000,GPU-abcd0", 2),
        ("gggg", "GPU-abcd1,GPU-abcd,GPU-abcd2", 1),
        ("gxxg", None, 2),
        ("gxxg", "0,1,2", 2),
        ("mg", "MIG-abcd0300-0000-0000-0000-000000000000", 1),
        ("mm", "MIG-abcd00,MIG-abcd03,MIG-abcd10", 3),
        ("m", "MIG-GPU-abcd0000-0000-0000-0000-000000000000/1/0", 1),
        ("", "0", 0),
    ],
)
def test_nvidia_gpus_are_counted_as_cuda_would(machine, gpus, visible, count):
    assert_workers(machine(gpus, "--nproc-per-node", "gpu", CUDA_VISIBLE_DEVICES=visible), count)


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({}, 3),
        ({"ROCR_VISIBLE_DEVICES": ""}, 0),
        ({"ROCR_VISIBLE_DEVICES": "2,GPU-F00D00000000AB00"}, 2),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1,2"}, 1),
        ({"HIP_VISIBLE_DEVICES": "0,1", "CUDA_VISIBLE_DEVICES": "0"}, 2),
        ({"CUDA_VISIBLE_DEVICES": "2"}, 1),
    ],
)
def test_amd_gpus_are_counted_as_hip_would(lab, machine, variables, count):
    add_amd_gpus(lab)
    assert_workers(machine("!", "--nproc-per-node", "gpu", **variables), count)


def test_a_virtual_local_rank_narrows_hips_list_too(machine):
    command = "echo $LOCAL_RANK $HIP_VISIBLE_DEVICES"
    job = machine(
        "!", "--nproc-per-node=2", "--virtual-local-rank", command=command, HIP_VISIBLE_DEVICES="3,1"
    )
    assert sorted(job.stdout.splitlines()) == ["0 1", "0 3"], job
    assert_workers(machine("!", "--nproc-per-node=2", "--virtual-local-rank", HIP_VISIBLE_DEVICES="3"), 0)


def test_auto_prefers_gpus_to_cpus(machine):
    assert_workers(machine("ggggg", "--nproc-per-node", "auto"), 5)
    assert_workers(machine("ggggg", "--nproc-per-node", "auto", CUDA_VISIBLE_DEVICES=""), len(CPUS))
    assert_workers(machine("!", "--nproc-per-node", "auto"), len(CPUS))


def test_auto_does_not_take_gpus_that_it_cannot_count_for_none(lab, machine):
    def assert_refused(gpus, cause, **variables):
        job = machine(gpus, "--nproc-per-node", "auto", **variables)
        assert_workers(job, 0)
        assert "cannot count this machine's GPUs" in job.stderr and cause in job.stderr

    assert_refused("?", "error 18")
    assert_workers(machine("?", "--nproc-per-node", "auto", CUDA_VISIBLE_DEVICES=""), len(CPUS))
    assert_workers(machine("?", "--nproc-per-node", "cpu"), len(CPUS))

    alias = "pci:v0000{}d00002330sv000010DEsd000016C1bc03sc02i00\n"
    lab.write("sys/bus/pci/devices/0000:03:00.0/modalias", alias.format("1A03"))
    assert_workers(machine("!", "--nproc-per-node", "auto"), len(CPUS))
    lab.write("sys/bus/pci/devices/0000:a0:00.0/modalias", alias.format("10DE"))
    assert_refused("!", "Driver Not Loaded")

    # A container shows its host's bus, whether or not it was given GPUs.
    no_library = {"LD_LIBRARY_PATH": lab.write("lib/libnvidia-ml.so.1", "").parent}
    assert_workers(machine("", "--nproc-per-node", "auto", **no_library), len(CPUS))
    lab.write("dev/nvidia3", "")
    assert_refused("", "not installed", **no_library)


def test_finding_no_gpu_is_explained(machine):
    assert "Driver Not Loaded" in machine("!", "--nproc-per-node", "gpu").stderr
    assert "a worker for each CPU" in machine("!", "--nproc-per-node", "auto").stderr
    hidden = machine("gg", "--nproc-per-node", "gpu", CUDA_VISIBLE_DEVICES="7")
    assert "CUDA_VISIBLE_DEVICES='7' selects none of the 2 here" in hidden.stderr


def test_nvml_is_loaded_only_when_needed(machine):
    command = "grep -c libnvidia-ml /proc/$PPID/maps; true"
    assert machine("g", command=command).stdout == "0\n"
    assert machine("g", "--nproc-per-node", "gpu", command=command).stdout != "0\n"


@pytest.mark.parametrize(("gpus", "visible"), [("gg", "1,0"), ("mm", "MIG-abcd13,MIG-abcd00"), ("!", "1,0")])
def test_each_worker_runs_near_its_gpu(lab, machine, gpus, visible):
    add_amd_gpus(lab)
    for node, cpu in enumerate([CPUS[0], CPUS[-1]]):
        lab.write(f"sys/bus/pci/devices/0000:a{node}:00.0/numa_node", f"{node}\n")
        lab.write(f"sys/devices/system/node/node{node}/cpulist", f"{cpu},8000-8003\n")
    command = "echo $RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)"
    job = machine(
        gpus, "--nproc-per-node=2", "--numa-binding=node", command=command, CUDA_VISIBLE_DEVICES=visible
    )
    assert sorted(job.stdout.splitlines()) == [f"0 {CPUS[-1]}", f"1 {CPUS[0]}"], job


@pytest.mark.parametrize(
    ("gpus", "reason"),
    [("!", "needs GPUs"), ("g", "a GPU for each of 2 workers"), ("gg", "which CPUs are near GPU 0")],
)
def test_a_binding_that_cannot_be_made_starts_nothing(machine, gpus, reason):
    job = machine(gpus, "--nproc-per-node=2", "--numa-binding=node")
    assert_workers(job, 0)
    assert reason in job.stderr
