import re
from pathlib import Path

import pytest

CHECKS = Path(__file__).with_name("wrapper_checks.py")


@pytest.mark.torch
def test_timeout_wrapper(lab):
    done = lab.python(CHECKS)
    assert done.code == 0, done
    assert done.stdout.split() == re.findall(r"^def (check_\w+)", CHECKS.read_text(), re.MULTILINE)
    for words in ("sending SIGUSR1", "saw no forward pass", "stop_timeout()", "HEELER_WATCHDOG_TIMEOUT=0"):
        assert words in done.stderr
