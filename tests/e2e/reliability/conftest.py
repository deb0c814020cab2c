import functools
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Compile one of programs/, as a library to preload if the name ends in .so."""
    folder = tmp_path_factory.mktemp("programs")

    @functools.cache
    def compile_one(name):
        shared = ["-shared", "-fPIC"] if name.endswith(".so") else []
        source = PROGRAMS / Path(name).with_suffix(".c")
        flags = ["-O1", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-pthread", *shared]
        subprocess.run(["cc", *flags, "-o", folder / name, source], check=True)
        return folder / name

    return compile_one


@pytest.fixture
def preload(build, unsanitized):
    return lambda name: {"LD_PRELOAD": build(name)}
