"""In a worker: hands over each preloaded module when the script imports it, if a real import would give the
same, and tells the server of the heavy imports that it has not made."""

from __future__ import annotations

import _thread
import gc
import importlib.util
import sys
from collections.abc import Callable

from .loggers import set_loggers
from .lookout import Lookout
from .preload import Preloader
from .step import Step
from .surroundings import Surroundings, Witness, package_of
from .variables import set_variables


class Gate(Lookout):
    def __init__(
        self,
        preloader: Preloader,
        tell: Callable[[str, Surroundings], None],
        start_cold: Callable[[str], None],
        tells_first: bool = False,
    ) -> None:
        self._preloader = preloader
        self._start_cold = start_cold
        self.tells_first = tells_first
        self._handing_over = _thread.RLock()
        preloader.hide_all()
        super().__init__(preloader.packages, Witness(preloader.namespaces), tell)

    def _begin(self, name: str) -> Callable[[], None] | None:
        step = self._preloader.owners.get(name) or self._preloader.owners.get(package_of(name))
        if step and step.is_hidden:
            with self._handing_over:
                self._reach(step, self._importing.get(_thread.get_ident()) or self._witness.look(name))
        return super()._begin(name)

    def _reach(self, step: Step, now: Surroundings) -> None:
        for earlier in step.needs:
            self._reach(earlier, now)
        if not step.is_hidden or step.name not in self._preloader.owners:
            return
        reason = step.find_difference(now) or step.find_edit()
        if reason:
            self._tell(step.name, now)
            if self._import_again(step):
                return
            self._start_cold(f"the preloaded {step.name} does not fit: {reason}")
        step.show()
        self._preloader.namespaces.forget_changes()
        set_variables(step.variables_set)
        set_loggers(step.loggers)
        sys.path += step.paths_added
        self._account_for(set(step.modules), step.paths_added, step.variables_set)

    def _import_again(self, step: Step) -> bool:
        """Return False if the package cannot run a second time."""
        package = package_of(step.name)
        steps = [other for other in self._preloader.steps if other is step or step in other.needs]
        if not step.is_alone or any(package_of(other.name) != package for other in steps):
            return False
        for other in steps:
            for name in other.modules:
                del self._preloader.owners[name]
        # Python may already hold the package's object, so it is filled anew.
        module = sys.modules.pop(package, None) or step.modules[package]
        spec = importlib.util.find_spec(package)
        if spec is None:
            raise ModuleNotFoundError(f"No module named {package!r}", name=package)
        vars(module).clear()
        sys.modules[package] = module
        try:
            sys.modules["_frozen_importlib"]._exec(spec, module)
        except BaseException:
            sys.modules.pop(package, None)
            raise
        return True

    def _surround(self, name: str) -> Callable[[], None]:
        was_collecting = gc.isenabled()
        gc.disable()  # It would find nothing, and take a good part of the time.
        return gc.enable if was_collecting else lambda: None
