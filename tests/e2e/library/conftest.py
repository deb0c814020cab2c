import sys
from pathlib import Path

import pytest
from harness import ROOT

import heeler


@pytest.fixture(params=["own", "3.9", "3.13", "3.14"])
def python(request, lab):
    """An interpreter that can import heeler. These versions differ most in how exceptions reach a thread."""
    if request.param == "own":
        return sys.executable
    executable = ROOT / ".pythons" / request.param / "bin/python"
    if not executable.exists():
        pytest.skip("tools/install-pythons has not installed this interpreter")
    packages = lab.folder / "packages"
    packages.mkdir()
    (packages / "heeler").symlink_to(Path(heeler.__file__).parent)
    lab.environment["PYTHONPATH"] = str(packages)
    return executable
