"""Modules and optimizers as things."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, Protocol

import torch

from .image import Manner
from .problems import CannotKeepError
from .rebuild import Rebuild
from .tensors import is_ordinary, summarize
from .things import Thing
from .walk import PLAIN, Walk

_WRAPPERS = {"DistributedDataParallel": "module", "DataParallel": "module", "OptimizedModule": "_orig_mod"}
_EXTRA_STATE = "_extra_state"
_SMALL_BUFFER = 64 * 1024


class Manners(Protocol):
    def manner_of(self, parameter: Any) -> Manner: ...
    def edition(self) -> object:
        """It changes when the manner of any parameter does."""


def _is_a(value: object, name: str) -> bool:
    """Needs no import of the class's module."""
    return any(kind.__name__ == name for kind in type(value).__mro__)


def unwrap_module(module: Any) -> Any:
    for name, inner in _WRAPPERS.items():
        if _is_a(module, name):
            return unwrap_module(getattr(module, inner))
    return module


def unwrap_optimizer(optimizer: Any) -> Any:
    if _is_a(optimizer, "AcceleratedOptimizer") or _is_a(optimizer, "LightningOptimizer"):
        return unwrap_optimizer(optimizer.optimizer)
    return optimizer


def is_torchs_own(optimizer: object) -> bool:
    """Another's may mix the ranks' work, or change parameters before it calls its closure."""
    return type(optimizer).__module__.startswith("torch.optim.")


def has_usual_state(optimizer: object) -> bool:
    names = ("state_dict", "load_state_dict")
    return all(getattr(type(optimizer), name) is getattr(torch.optim.Optimizer, name) for name in names)


class _UnlistedBuffer:
    """One that is not persistent, and so in no state_dict. Most are tables that never change."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name
        first = owner._buffers[name]
        self._first, self._version, self._summary = weakref.ref(first), first._version, summarize(first)
        # A write through `.data` leaves no trace, so a small one is kept in any case.
        self.is_state: bool = first.numel() * first.element_size() <= _SMALL_BUFFER

    def live(self) -> Any:
        """None if it has changed its shape, as a cache does that the module fills by itself."""
        tensor = self.owner._buffers.get(self.name)
        if tensor is None or not is_ordinary(tensor) or summarize(tensor) != self._summary:
            return None
        self.is_state |= tensor._version != self._version or tensor is not self._first()
        return tensor


class Module(Thing):
    def __init__(self, module: Any, name: str, manners: Manners) -> None:
        super().__init__(module, name, PLAIN)
        self._manners = manners
        if any(_is_a(part, "FullyShardedDataParallel") for part in module.modules()):
            raise CannotKeepError(
                name, "under the first FSDP, whose state_dict needs all ranks; use fully_shard"
            )
        self.is_sharded = any(_is_a(part, "FSDPModule") for part in module.modules())
        if self.is_sharded:
            module.state_dict()  # A forward pass may have left whole parameters in the place of the shards.
        self.parameters = dict(module.named_parameters())
        self._unlisted = {
            f"{prefix}.{key}".lstrip("."): _UnlistedBuffer(part, key)
            for prefix, part in (() if self.is_sharded else module.named_modules())
            for key, tensor in part._buffers.items()
            if key in part._non_persistent_buffers_set and is_ordinary(tensor)
        }

    def _state(self) -> Any:
        if not self.is_sharded:
            return self.value.state_dict(keep_vars=True)
        # FSDP's state_dict changes which collectives come next, and not every rank takes every copy.
        state = {**self.parameters, **dict(self.value.named_buffers())}
        for prefix, part in self.value.named_modules():
            if type(part).get_extra_state is not torch.nn.Module.get_extra_state:
                state[f"{prefix}.{_EXTRA_STATE}".lstrip(".")] = part.get_extra_state()
        return state

    def facts(self) -> dict[str, str]:
        tensors = {key: value for key, value in self._state().items() if isinstance(value, torch.Tensor)}
        return {
            self.name: "a Module",
            **{f"{self.name}.{key}": summarize(each) for key, each in tensors.items()},
        }

    def take(self, walk: Walk) -> Any:
        state = self._state()
        tensors = {key: value for key, value in state.items() if isinstance(value, torch.Tensor)}

        def describe() -> Any:
            return {
                key: walk.node(each, f"{self.name}.{key}", self._manner(each))
                for key, each in tensors.items()
            }

        layout = list(tensors), self._manners.edition()
        return {
            "tensors": walk.part(self.name, list(tensors.values()), layout, describe),
            "rest": {
                key: walk.node(each, f"{self.name}.{key}")
                for key, each in state.items()
                if key not in tensors
            },
            "unlisted": {
                key: [summarize(tensor), walk.node(tensor, f"buffers.{self.name}.{key}")]
                for key, buffer in self._unlisted.items()
                if (tensor := buffer.live()) is not None and buffer.is_state
            },
        }

    def _manner(self, tensor: Any) -> Manner:
        return self._manners.manner_of(tensor) if isinstance(tensor, torch.nn.Parameter) else PLAIN

    def restore(self, rebuild: Rebuild, node: Any, is_final: bool) -> None:
        state = self._state()
        for key, item in {**node["tensors"], **node["rest"]}.items():
            live = state.get(key)
            state[key] = rebuild.value(item, live, in_place=isinstance(live, torch.Tensor))
            if state[key] is not live:
                self._replace(key, state[key])
        if not self.is_sharded:
            self.value.load_state_dict(state, strict=False)
        for key, (summary, item) in node.get("unlisted", {}).items():
            buffer = self._unlisted.get(key)
            if buffer and (live := buffer.live()) is not None and summarize(live) == summary:
                buffer.is_state = True
                buffer.owner._buffers[buffer.name] = rebuild.value(item, live, in_place=True)

    def _replace(self, key: str, value: Any) -> None:
        """For a buffer that has grown, and for what only load_state_dict would have set."""
        prefix, _, name = key.rpartition(".")
        owner = None
        with contextlib.suppress(AttributeError):  # A hook has renamed the key.
            owner = self.value.get_submodule(prefix)
        if owner is not None and name in owner._buffers:
            owner._buffers[name] = value
        elif owner is not None and name == _EXTRA_STATE and self.is_sharded:
            owner.set_extra_state(value)


class Optimizer(Thing):
    """Its own load_state_dict would round the state to the parameters' dtype, and hold it twice."""

    def __init__(self, optimizer: Any, name: str, manners: Manners, known: dict[str, Any]) -> None:
        super().__init__(optimizer, name, Manner(is_weight=True))
        self._manners, self._known = manners, known
        self._names = {id(parameter): name for name, parameter in known.items()}
        self._is_torchs_own = is_torchs_own(optimizer)

    def _parameters(self) -> dict[str, Any]:
        every = (parameter for group in self.value.param_groups for parameter in group["params"])
        return {self._names.get(id(each), str(index)): each for index, each in enumerate(every)}

    def _strays(self) -> dict[str, Any]:
        """The parameters that belong to none of the modules."""
        return {name: each for name, each in self._parameters().items() if id(each) not in self._names}

    def facts(self) -> dict[str, str]:
        sizes = [len(group["params"]) for group in self.value.param_groups]
        strays = {f"{self.name}.parameters.{name}": summarize(each) for name, each in self._strays().items()}
        return {self.name: f"{type(self.value).__name__} with groups of {sizes} parameters", **strays}

    def take(self, walk: Walk) -> Any:
        parameters, state = self._parameters(), self.value.state
        names = {id(parameter): name for name, parameter in parameters.items()}
        groups = [
            {**group, "params": [names[id(each)] for each in group["params"]]}
            for group in self.value.param_groups
        ]
        others = {key: value for key, value in state.items() if id(key) not in names}
        entries = [
            (names[id(owner)], *item)
            for owner, own in state.items()
            if id(owner) in names
            for item in own.items()
        ]
        tensors = [entry for entry in entries if isinstance(entry[2], torch.Tensor)]
        layout = [entry[:2] for entry in tensors], self._manners.edition()

        def describe(some: list[tuple[Any, ...]]) -> Any:
            return [
                [
                    name,
                    walk.node(key, name),
                    walk.node(value, f"{self.name}.{name}.{key}", self._manner_of_state(parameters[name])),
                ]
                for name, key, value in some
            ]

        return {
            "parameters": {
                name: walk.node(each, f"{self.name}.parameters.{name}", self._manners.manner_of(each))
                for name, each in self._strays().items()
            },
            "groups": walk.node(groups, f"{self.name}.groups"),
            "tensors": walk.part(
                self.name, [entry[2] for entry in tensors], layout, lambda: describe(tensors)
            ),
            "rest": describe([entry for entry in entries if not isinstance(entry[2], torch.Tensor)]),
            "others": walk.node(others, f"{self.name}.others"),
        }

    def _manner_of_state(self, parameter: Any) -> Manner:
        manner = self._manners.manner_of(parameter)
        if self._is_torchs_own:
            return Manner(True, manner.is_replica, manner.is_shared, True)
        return Manner(is_weight=True, is_steady=True)

    def restore(self, rebuild: Rebuild, node: Any, is_final: bool) -> None:
        optimizer = self.value
        groups = rebuild.value(
            node["groups"], [{**group, "params": None} for group in optimizer.param_groups], in_place=True
        )
        for live, kept in zip(optimizer.param_groups, groups):
            live.update(kept, params=live["params"])
        # Until then, the script may yet add a group itself.
        if is_final and len(groups) > len(optimizer.param_groups):
            self._add_groups(groups[len(optimizer.param_groups) :])
        parameters = self._parameters()
        for name in parameters.keys() & node["parameters"].keys():
            rebuild.value(node["parameters"][name], parameters[name], in_place=True)
        state: dict[Any, dict[Any, Any]] = {}
        for name, key_node, item in node["tensors"] + node["rest"]:
            if name in parameters:
                parameter, key = parameters[name], rebuild.value(key_node)
                value = rebuild.value(item, optimizer.state.get(parameter, {}).get(key), in_place=True)
                state.setdefault(parameter, {})[key] = _beside(value, parameter)
        optimizer.state.clear()
        optimizer.state.update({**state, **rebuild.value(node["others"])})

    def _add_groups(self, groups: list[dict[str, Any]]) -> None:
        for group in groups:
            parameters = [self._known[name] for name in group["params"]]
            self.value.param_groups.append({**group, "params": parameters})


def _beside(value: Any, parameter: Any) -> Any:
    is_on_device = isinstance(value, torch.Tensor) and value.device.type != "cpu"
    return value.to(parameter.device) if is_on_device else value
