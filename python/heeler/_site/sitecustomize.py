"""Starts heeler's hooks, and then steps aside for the sitecustomize that Python would have run.

Any Python that a worker starts runs this, so it keeps to what 2.7 can parse.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_NAME = "_heeler_hooks"
_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _load(name, folder):  # noqa: ANN001, ANN202
    # type: (str, str) -> Any
    # importlib.util would cost more than all the rest.
    importer = sys.modules["_frozen_importlib_external"]
    source = os.path.join(os.path.dirname(_FOLDER), folder, "__init__.py")
    spec = importer.spec_from_file_location(name, source)
    package = sys.modules[name] = sys.modules["_frozen_importlib"].module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


for _entry in [entry for entry in sys.path if os.path.abspath(entry) == _FOLDER]:
    sys.path.remove(_entry)
    sys.path_importer_cache.pop(_entry, None)

_lookout = os.environ.pop("HEELER_LOOKOUT", None)
if sys.hexversion >= 0x03090000 and _NAME not in sys.modules:
    try:
        _load(_NAME, "_hooks").start()
        if _lookout:
            _load("_heeler_warm", "_warm")
            __import__("_heeler_warm.lookout", fromlist=["*"]).ColdLookout(_lookout)
    except Exception as error:
        sys.stderr.write("heeler: the hooks are off in this process: " + repr(error) + "\n")

# With no other sitecustomize this raises the ImportError that `site` expects. Python 2 would clear the
# globals of a module that nothing refers to.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
