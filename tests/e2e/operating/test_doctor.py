"""`heeler doctor`, on a host that the test has spoiled in one way or another. It runs with no network."""

import errno
import json
import platform
import shutil
import sys

import pytest
from harness import HEELER
from operating.common import COLOUR, Terminal, needs_unshare

SYSTEM_CALLS = {
    "x86_64": {"pidfd_send_signal": 424, "process_vm_readv": 310},
    "aarch64": {"pidfd_send_signal": 424, "process_vm_readv": 270},
}
# Runs a command under a seccomp filter that gives one system call the given result.
FILTERED = """
    import ctypes, os, struct, sys
    number, result = map(int, sys.argv[1:3])
    code = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (0x06, 0, 0, result), (0x06, 0, 0, 0x7FFF0000)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in code))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(38, 1, 0, 0, 0) == 0
    assert prctl(22, 2, struct.pack("HP", len(code), ctypes.addressof(program))) == 0
    os.execv(sys.argv[3], sys.argv[3:])
    """
RETURN_ERRNO, KILL_PROCESS = 0x00050000, 0x80000000


def on_own_host(setup):
    return [*needs_unshare("--net", "--uts", "--mount"), "bash", "-ec", f'{setup}\nexec "$@"', "bash"]


def examine(lab, setup="", before=(), heeler=HEELER, env=None):
    doctor = lab.spawn(*on_own_host(setup), *before, heeler, "doctor", "--json", env=env).wait()
    findings = json.loads(doctor.stdout)
    assert doctor.code == any(finding["health"] == "broken" for finding in findings), doctor
    assert lab.processes() == []
    return {finding["check"]: finding for finding in findings}


def assert_found(finding, health, detail, fix=""):
    assert finding["health"] == health, finding
    assert detail in finding["detail"], finding
    assert fix in (finding["fix"] or ""), finding


def test_a_sound_host(lab):
    setup = "mount -t tmpfs -o size=2G shm /dev/shm; hostname localhost"
    findings = examine(lab, setup)
    for check in ("memory", "native frames", "signals", "children", "host name", "/dev/shm", "state folder"):
        assert (findings[check]["health"], findings[check]["fix"]) == ("ok", None), findings[check]
    assert_found(findings["python"], "ok", f"({platform.python_version()})")
    assert list((lab.folder / "state/heeler/reports").iterdir()) == []


def test_a_cramped_container(lab):
    setup = "mount -t tmpfs -o size=64M shm /dev/shm; hostname nowhere.invalid; ulimit -n 256 -Su 4000"
    findings = examine(lab, setup, env={"XDG_STATE_HOME": lab.write("file", ""), "PYTHON_EXEC": "/bin/false"})
    assert_found(findings["/dev/shm"], "degraded", "only 64 MiB", "--shm-size")
    assert_found(findings["host name"], "degraded", "does not resolve", "/etc/hosts")
    assert_found(findings["open files"], "degraded", "256")
    assert_found(findings["processes"], "degraded", "4000", "ulimit -u")
    assert_found(findings["state folder"], "degraded", "Not a directory", "XDG_STATE_HOME")
    assert_found(findings["python"], "broken", "cannot run a script", "PYTHON_EXEC")


def test_missing_parts(lab):
    lab.write("lib/libdw.so.1", "")
    lab.write("bare/bin/keep", "")
    bare = shutil.copy(HEELER, lab.folder / "bare/bin")
    environment = {"LD_LIBRARY_PATH": lab.folder / "lib", "GLOO_SOCKET_IFNAME": None}
    findings = examine(lab, "hostname localhost", heeler=bare, env=environment)
    assert_found(findings["native frames"], "degraded", "libdw.so.1", "apt-get install libdw1")
    assert_found(findings["python"], "degraded", "without its hooks", "pip install")
    assert_found(findings["host name"], "degraded", "other nodes cannot reach", "GLOO_SOCKET_IFNAME")


def test_a_python_that_the_hooks_do_not_reach(lab):
    wrapper = lab.write("python", f'#!/bin/sh\nexec {sys.executable} -I "$@"\n')
    wrapper.chmod(0o755)
    assert_found(examine(lab, env={"PYTHON_EXEC": wrapper})["python"], "degraded", "hooks did not start")


def test_another_namespaces_proc(lab):
    findings = examine(lab, before=["unshare", "--pid", "--fork"])
    assert_found(findings["children"], "broken", "another pid namespace", "mount -t proc")


@pytest.mark.parametrize(
    ("call", "result", "check", "health", "detail"),
    [
        ("pidfd_send_signal", RETURN_ERRNO | errno.ENOSYS, "signals", "degraded", "not implemented"),
        ("process_vm_readv", RETURN_ERRNO | errno.ENOSYS, "memory", "ok", "read a child's memory"),
        ("process_vm_readv", KILL_PROCESS, "memory", "degraded", "SIGSYS"),
    ],
)
def test_a_seccomp_filter(lab, call, result, check, health, detail):
    numbers = SYSTEM_CALLS.get(platform.machine()) or pytest.skip("its system calls are not listed")
    before = [sys.executable, lab.write("filtered.py", FILTERED), numbers[call], result]
    findings = examine(lab, "ulimit -c 0", before)
    assert_found(findings[check], health, detail)
    assert findings["children"]["health"] == "ok"


def test_as_text(lab):
    environment = {"XDG_STATE_HOME": lab.write("\x1b[2J", "")}
    with Terminal(lab, *on_own_host(""), HEELER, "doctor", env=environment) as terminal:
        text = terminal.finish()
    assert COLOUR.search(text)
    *_, finding, fix = COLOUR.sub("", text).splitlines()
    assert finding.startswith("degraded  state folder   reports cannot be written to ")
    assert "\\x1b[2J" in finding
    assert fix.split()[:2] == ["fix:", "export"]
