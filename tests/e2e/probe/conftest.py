import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def permission_to_read():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if os.geteuid() != 0 and scope.exists() and scope.read_text().strip() != "0":
        pytest.skip("Yama forbids reading a sibling process")
