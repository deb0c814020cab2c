"""Starts heeler's hooks, and then steps aside for the sitecustomize that Python would have run.

Any Python that a worker starts runs this, so it keeps to what 2.7 can parse.
"""

import os
import sys

_NAME = "_heeler_hooks"
_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _start_hooks():  # noqa: ANN202
    # type: () -> None
    # importlib.util would cost more than all the rest.
    importer = sys.modules["_frozen_importlib_external"]
    source = os.path.join(os.path.dirname(_FOLDER), "_hooks", "__init__.py")
    spec = importer.spec_from_file_location(_NAME, source)
    hooks = sys.modules[_NAME] = sys.modules["_frozen_importlib"].module_from_spec(spec)
    spec.loader.exec_module(hooks)
    hooks.start()


for _entry in [entry for entry in sys.path if os.path.abspath(entry) == _FOLDER]:
    sys.path.remove(_entry)
    sys.path_importer_cache.pop(_entry, None)

if sys.hexversion >= 0x03090000 and _NAME not in sys.modules:
    try:
        _start_hooks()
    except Exception as error:
        sys.stderr.write("heeler: the hooks are off in this process: " + repr(error) + "\n")

# With no other sitecustomize this raises the ImportError that `site` expects. Python 2 would clear the
# globals of a module that nothing refers to.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
