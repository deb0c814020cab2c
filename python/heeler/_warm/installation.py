"""What the installed packages do at each start of Python, and whether they are still the same."""

from __future__ import annotations

import os
import sys

# By a part of the file's name: these only show Python where modules are.
_FINDERS = ("distutils-precedence", "editable", "easy-install", "-nspkg", "_redirector", "_virtualenv")
_COVERAGE_SWITCHES = ("COVERAGE_PROCESS_START", "COVERAGE_PROCESS_CONFIG", "COV_CORE_SOURCE")


def list_installed(folders: list[str]) -> list[str]:
    found = []
    for folder in filter(os.path.isdir, folders):
        if folder.endswith(("/site-packages", "/dist-packages")):
            names = [name for name in os.listdir(folder) if name.endswith((".pth", "-info"))]
            found += [os.path.join(folder, name) for name in names]
    return sorted(found)


def find_start_up_code() -> str | None:
    """A .pth file whose code has to run in each worker. It would run once, in the server."""
    harmless = list(_FINDERS)
    if not any(name in os.environ for name in _COVERAGE_SWITCHES):
        harmless += ["coverage", "pytest-cov"]
    for file in list_installed([str(entry) for entry in sys.path]):
        if file.endswith(".pth") and not any(part in os.path.basename(file) for part in harmless):
            with open(file, "rb") as lines:
                if any(line.startswith((b"import ", b"import\t")) for line in lines):
                    return file
    return None
