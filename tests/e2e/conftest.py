import os

import pytest
from harness import Lab


@pytest.fixture(scope="session")
def unsanitized():
    if os.environ.get("SANITIZED"):
        pytest.skip("ASan needs its own allocator, system calls and address space")


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()
