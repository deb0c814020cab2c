"""Follows torch's side of a job: its steps, the writes to its parameters, and its gradients."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import torch
from torch.nn.parameter import is_lazy
from torch.optim.optimizer import register_optimizer_step_pre_hook

from . import torch_things
from .image import Manner
from .rebuild import Rebuild
from .replicas import Replica, find_wrappers
from .tensors import is_ordinary
from .things import Names, Stateful, Thing
from .walk import Walk

_version_of = attrgetter("_version")
_graph_size = torch._C._autograd._get_sequence_nr


def _uncompiled(function: Callable[..., Any]) -> Any:
    return torch._compile._disable_dynamo(function)


def count_steps(optimizers: list[Any], count: Callable[[Any], None]) -> None:
    """A step that calls that of its base class runs the hooks twice."""
    stepping: set[int] = set()

    def before(optimizer: object, args: object, kwargs: object) -> None:
        stepping.add(id(optimizer))

    def after(optimizer: object, args: object, kwargs: object) -> None:
        if id(optimizer) in stepping:
            stepping.remove(id(optimizer))
            count(optimizer)

    for optimizer in optimizers:
        optimizer.register_step_pre_hook(_uncompiled(before))
        optimizer.register_step_post_hook(_uncompiled(after))


class _Leftover:
    """Sees whether a gradient that a step has used is still there when the next backward pass adds to it."""

    def __init__(self, optimizer: Any) -> None:
        self.is_carried = False
        used = (each for each in _parameters_of(optimizer) if each.requires_grad and is_ordinary(each.grad))
        parameter = next(used, None)
        self._hook: Any = None
        if parameter is not None:
            self._watch(parameter)

    def _watch(self, parameter: Any) -> None:
        gradient, version = weakref.ref(parameter.grad), parameter.grad._version

        def look(_: object) -> None:
            if (left := parameter.grad) is not None:
                self.is_carried |= left._version == version and left is gradient()

        hooks: Any = torch.utils.hooks  # torch.save would warn of an unmarked one.
        self._hook = parameter.register_hook(hooks.unserializable_hook(look))

    def stop_watching(self) -> None:
        if self._hook is not None:
            self._hook.remove()
        self._hook = None


class Training:
    def __init__(self, modules: list[Any], optimizers: list[Any], names: Names) -> None:
        self.things: list[Thing] = []
        self._optimizers = optimizers
        self._named: dict[str, Any] = {}
        for module in modules:
            thing = torch_things.Module(torch_things.unwrap_module(module), names.new("model"), self)
            self._named.update({f"{thing.name}.{key}": each for key, each in thing.parameters.items()})
            self.things.append(thing)
        for optimizer in optimizers:
            name = names.new("optimizer")
            if torch_things.has_usual_state(optimizer):
                self.things.append(torch_things.Optimizer(optimizer, name, self, dict(self._named)))
            else:
                self.things.append(Stateful(optimizer, name, Manner(is_weight=True)))
        known = set(map(id, self._named.values()))
        strays = [
            each for optimizer in optimizers for each in _parameters_of(optimizer) if id(each) not in known
        ]
        self._named.update({f"parameters.{index}": each for index, each in enumerate(strays)})
        # One that was made for inference has no version, and cannot be written.
        self._parameters = [each for each in self._named.values() if is_lazy(each) or not each.is_inference()]
        self._replicas: dict[str, Replica] = {}
        self._alike: set[int] = set()
        self._touched: set[int] = set()  # Something besides the optimizers writes them, so ranks may differ.
        self.restless: set[int] = set()  # It does so while a copy in the background would read them.
        self._versions: list[int] = []
        self._graph_sizes: dict[int, int] = {}  # As each optimizer ended its last step.
        self._leftovers: dict[int, _Leftover] = {}
        self._carries_gradients = False
        self._stepping: object = None
        self._hook: Any = None

    def manner_of(self, parameter: Any) -> Manner:
        key, has_steps = id(parameter), bool(self._optimizers)
        is_replica = key in self._alike
        is_shared = is_replica and has_steps and key not in self._touched
        is_steady = has_steps and isinstance(parameter, torch.nn.Parameter)
        return Manner(True, is_replica, is_shared, is_steady)

    def edition(self) -> object:
        return len(self._touched), self._alike

    def watch(self, settle: Callable[[], None]) -> None:
        """Have `settle` called before any optimizer of the process changes anything."""

        def make_way(optimizer: object) -> None:
            settle()
            if self._stepping is None and optimizer in self._optimizers:
                self._stepping = optimizer
                self._note_writes()

        def before(optimizer: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            closure = args[1] if len(args) > 1 else kwargs.get("closure")
            if not callable(closure) or not torch_things.is_torchs_own(optimizer):
                return make_way(optimizer)

            # The forward and backward passes are in the closure, and the copy may go on beside them.
            def closure_and_wait() -> Any:
                try:
                    return closure()
                finally:
                    make_way_uncompiled(optimizer)

            return args[:1], {**kwargs, "closure": closure_and_wait}

        if self._optimizers:
            make_way_uncompiled = _uncompiled(make_way)
            self._hook = register_optimizer_step_pre_hook(_uncompiled(before))

    def stop_watching(self) -> None:
        if self._hook is not None:
            self._hook.remove()
        for leftover in self._leftovers.values():
            leftover.stop_watching()

    def _note_writes(self) -> None:
        versions = list(map(_version_of, self._parameters))
        if self._versions and versions != self._versions:
            written = {id(each) for each, a, b in zip(self._parameters, versions, self._versions) if a != b}
            self._touched |= written
            if not self._graph_sizes:
                self.restless |= written
        self._versions = versions

    def note_step(self, optimizer: object) -> None:
        self._stepping = None
        self._graph_sizes[id(optimizer)] = _graph_size()
        self._versions = list(map(_version_of, self._parameters))
        for replica in self._replicas.values():
            replica.stop_watching()
        if leftover := self._leftovers.get(id(optimizer)):
            leftover.stop_watching()
            self._carries_gradients |= leftover.is_carried
        else:
            self._leftovers[id(optimizer)] = _Leftover(optimizer)

    def note_loop(self) -> None:
        """For each loop that begins before the first step, by which time the script has wrapped its model."""
        self._versions = list(map(_version_of, self._parameters))
        names = {id(parameter): name for name, parameter in self._named.items()}
        for wrapper in find_wrappers(set(names)):
            name = next(names[id(each)] for each in wrapper._module_parameters if id(each) in names)
            if name not in self._replicas or self._replicas[name].wrapper is not wrapper:
                self._replicas[name] = Replica(wrapper)
        alike = (replica for replica in self._replicas.values() if replica.is_alike)
        self._alike = {id(parameter) for replica in alike for parameter in replica.parameters}

    def doubts(self) -> list[str]:
        return [doubt for replica in self._replicas.values() for doubt in replica.doubts()]

    def prepare_copy(self) -> None:
        self._stepping = None
        self._note_writes()

    def take(self, walk: Walk) -> dict[str, Any]:
        # No forward pass since its optimizer's step means that a gradient is spent. The rest may yet be used.
        done = (each for each in self._optimizers if self._graph_sizes.get(id(each)) == _graph_size())
        spent = {id(parameter) for optimizer in done for parameter in _parameters_of(optimizer)}
        if self._carries_gradients:
            spent -= {
                id(each) for each in self._named.values() if id(each) in spent and is_ordinary(each.grad)
            }
        pending = {
            name: each.grad for name, each in self._named.items() if id(each) not in spent and each.is_leaf
        }
        return {
            "gradients": walk.node(
                {name: grad for name, grad in pending.items() if grad is not None}, "gradients"
            ),
            "carries_gradients": self._carries_gradients,
            "frozen": [name for name, each in self._named.items() if not each.requires_grad],
            "replicas": {name: replica.state() for name, replica in self._replicas.items()},
        }

    def restore_replicas(self, state: dict[str, Any]) -> None:
        for name in sorted(self._replicas.keys() & state["replicas"].keys()):
            self._replicas[name].restore(state["replicas"][name])

    def restore(self, rebuild: Rebuild, state: dict[str, Any], with_gradients: bool) -> None:
        frozen = set(state["frozen"])
        self._carries_gradients = state.get("carries_gradients", False)
        gradients = rebuild.value(state["gradients"]) if with_gradients else {}
        for name, parameter in self._named.items():
            if parameter.requires_grad == (name in frozen):
                parameter.requires_grad_(name not in frozen)
            parameter.grad = gradients[name].to(parameter.device) if name in gradients else None
        self._versions = list(map(_version_of, self._parameters))


def _parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]
