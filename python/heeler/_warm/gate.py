"""In a worker: hands over each preloaded module when the script imports it, if a real import would give the
same, and tells the server of the heavy imports that it has not made."""

from __future__ import annotations

import _thread
import gc
import importlib.util
import sys
from collections.abc import Callable

from . import standby
from .loggers import set_loggers
from .lookout import Lookout
from .preload import Preloader
from .readings import is_among
from .step import Step
from .surroundings import Surroundings, Witness, package_of
from .variables import set_variables


class Gate(Lookout):
    """If a step does not fit, it calls `drop` where the script can import it anew, and else `start_cold`."""

    def __init__(
        self,
        preloader: Preloader,
        tell: Callable[[str, Surroundings], None],
        start_cold: Callable[[str], None],
        drop: Callable[[str, str], None] = lambda step, reason: None,
        tells_first: bool = False,
    ) -> None:
        self._preloader = preloader
        self._start_cold = start_cold
        self._drop = drop
        self.tells_first = tells_first
        self.is_unasked = preloader.is_unasked
        self._handing_over = _thread.RLock()
        self._modules = sys.modules.copy() if self.is_unasked else {}
        preloader.hide_all()
        if self.is_unasked:
            preloader.namespaces.follows_own_code = False
            for step in reversed(preloader.steps):
                self._modules.update(step.modules)
                step.conceal()
            preloader.objects.excuse_all()
            gc.unfreeze()
        super().__init__(preloader.packages, Witness(preloader.namespaces), tell)

    def _begin(self, name: str) -> Callable[[], None] | None:
        step = self._preloader.owners.get(name) or self._preloader.owners.get(package_of(name))
        if step and step.is_hidden:
            with self._handing_over:
                now = self._importing.get(_thread.get_ident()) or self._witness.look(name)
                self._reach(step, now, name)
        if self._preloader.kept:
            standby.note_imported(self._preloader.give_kept(name))
        return super()._begin(name)

    def _reach(self, step: Step, now: Surroundings, name: str) -> None:
        for earlier in step.needs:
            self._reach(earlier, now, earlier.name)
        if not step.is_hidden or step.name not in self._preloader.owners:
            return
        if reason := self._find_misfit(step, now, name):
            if self._take_back(step, now):
                self._drop(step.name, reason)
                return
            self._tell(step.name, now)
            if not self.is_unasked and self._import_again(step):
                return
            self._start_cold(f"the preloaded {step.name} does not fit: {reason}")
        step.show()
        if step.undoing:
            with self._preloader.objects.excusing():
                standby.note_imported(step.modules)
        self._preloader.namespaces.forget_changes()
        step.register_exit_handlers()
        set_variables(step.variables_set)
        set_loggers(step.loggers)
        sys.path += step.paths_added
        self._account_for(set(step.modules), step.paths_added, step.variables_set)

    def _find_misfit(self, step: Step, now: Surroundings, name: str) -> str | None:
        if self.is_unasked and name != step.name:
            return f"the script imports {name} before it"
        for module, own in self._modules.items():
            if sys.modules.get(module, own) is not own and module in step.at_hand:
                return f"the script has put another {module} in place"
        return (
            step.find_difference(now) or step.find_edit() or self._preloader.objects.find_change(step.objects)
        )

    def _take_back(self, step: Step, now: Surroundings) -> bool:
        """Return False if a part that cannot run a second time would have to."""
        is_changed = any(is_among(name, step.kept_variables) for name in step.list_other_variables(now))
        if not step.undoing or is_changed:
            return False
        self._preloader.take_back(step)
        self._preloader.namespaces.forget_changes()
        return True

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
