"""Where the wheel keeps the C library."""

import os


def pkg_config_path() -> str:
    """The folder of the wheel's heeler.pc, for PKG_CONFIG_PATH."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "lib", "pkgconfig")
