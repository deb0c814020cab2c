import os

import pytest
from harness import Lab


def pytest_runtest_setup(item):
    if os.environ.get("SANITIZED") and item.get_closest_marker("unsanitized"):
        pytest.skip("a sanitizer would get in its way")


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()
