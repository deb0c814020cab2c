import fcntl
import os
import shutil
import subprocess

import pytest
from harness import ROOT

DIST_TOOLS = ROOT / "build/dist-tools"


def check(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Fills a folder once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def make(name, fill):
        with (shared / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (shared / f"{name}.done").exists():
                shutil.rmtree(shared / name, ignore_errors=True)
                fill(shared / name)
                (shared / f"{name}.done").touch()
        return shared / name

    return make


@pytest.fixture(scope="session")
def clone(once):
    """A repository whose one commit is the working tree, since packages are built from commits."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git clone")

    def fill(folder):
        listed = check("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
        for name in listed.split("\0"):
            if (ROOT / name).is_file():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, folder / name)
        alone = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in (["init"], ["add", "."], [*author, "commit", "-m", "The working tree"]):
            check("git", *command, cwd=folder, env=alone)

    return once("clone", fill)


@pytest.fixture(scope="session")
def dist_tools():
    if not (DIST_TOOLS / "installed").exists():
        pytest.skip("tools/install-dist-tools has not been run, or found no conda")
    return DIST_TOOLS


@pytest.fixture(scope="session")
def dist(once, clone, dist_tools):
    def fill(folder):
        check(clone / "tools/make-dist", env={**os.environ, "DIST_TOOLS": str(dist_tools)})
        shutil.move(clone / "dist", folder)

    return once("dist", fill)
