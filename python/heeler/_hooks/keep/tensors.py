"""What walk.py and rebuild.py know of torch's tensors."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from . import _native
from .image import Leaf, Manner, Piece
from .problems import CannotKeepError, RefusedError, type_of

_NAMES = {
    **{"float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16", "bool": "BOOL"},
    **{"float8_e5m2": "F8_E5M2", "float8_e4m3fn": "F8_E4M3"},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}
_DTYPE_NAMES = {getattr(torch, name): text for name, text in _NAMES.items() if hasattr(torch, name)}
_DTYPES = {text: dtype for dtype, text in _DTYPE_NAMES.items()}


def is_sharded(tensor: object) -> bool:
    return type(tensor).__name__ == "DTensor"


def local_of(tensor: Any) -> Any:
    return tensor._local_tensor if is_sharded(tensor) else tensor


def summarize(tensor: Any) -> str:
    if is_lazy(tensor):
        return "a lazy tensor"
    text = f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"
    return f"{text} as {tensor.placements} over {tensor.device_mesh.shape}" if is_sharded(tensor) else text


def _mesh_name(mesh: Any) -> str:
    return f"{mesh.mesh_dim_names} {mesh.shape}"


def _guard_data(tensor: Any) -> None:
    kind = torch.nn.Parameter if issubclass(type(tensor), torch.nn.Parameter) else type(tensor)
    descriptor = inspect.getattr_static(kind, "data")
    if kind is not torch.Tensor and type(descriptor).__name__ != "Tripwire":
        kind.data = _native.Tripwire(descriptor)


def _obstacle(local: Any) -> str | None:
    if type(local).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return type_of(local)
    if local.layout != torch.strided or local.is_nested:
        return "a sparse or nested tensor"
    if local.is_meta:
        return "a tensor on the meta device"
    if (local.dtype.to_real() if local.is_complex() else local.dtype) not in _DTYPE_NAMES:
        return f"a tensor of {local.dtype}"
    return None


def is_ordinary(tensor: Any) -> bool:
    """Whether it can be kept, and restored in place."""
    if tensor is None or is_lazy(tensor):
        return False
    return not (_obstacle(local_of(tensor)) or local_of(tensor).is_inference())


def marks_of(tensors: list[Any]) -> list[object]:
    """They change when a tensor is replaced, or moves to other memory."""
    if any(map(is_lazy, tensors)):
        return [object()]
    return [
        (id(tensor), local.data_ptr(), local.shape, local.stride())
        for tensor, local in zip(tensors, map(local_of, tensors))
    ]


def describe(tensor: Any, name: str, manner: Manner) -> tuple[dict[str, Any], Leaf | None]:
    if is_lazy(tensor):
        return {"$": "code", "name": name}, None
    local = local_of(tensor)
    if obstacle := _obstacle(local):
        raise CannotKeepError(name, obstacle)
    # The alias keeps the memory alive, whatever becomes of the tensor.
    data = local.detach().resolve_conj().resolve_neg()
    data = torch.view_as_real(data) if data.is_complex() else data
    data = data if data.is_cuda else data.cpu().contiguous()
    is_live = data.data_ptr() == local.data_ptr()
    if not is_live or local.is_inference():
        manner = manner._replace(is_steady=False)
    leaf = Leaf(name, _DTYPE_NAMES[data.dtype], tuple(data.shape), data.data_ptr(), data, manner)
    leaf.is_on_gpu, leaf.is_shard, leaf.is_live = data.is_cuda, local is not tensor, is_live
    if manner.is_steady:
        leaf.watched = (tensor,) if local is tensor else (tensor, local)
        leaf.storage = local.untyped_storage()
        leaf.users = tuple(each._cdata for each in (local, local._base, data, data._base) if each is not None)
        _guard_data(tensor)
    return _node_of(tensor, name), leaf


def with_aliases(leaves: list[Leaf]) -> set[Leaf]:
    """Those of these steady leaves that the script could write with no change to their versions.

    NumPy leaves a storage that it has seen unable to resize. FSDP has aliases of its own for a shard.
    """
    known: dict[int, set[int]] = {}
    for leaf in leaves:
        known.setdefault(leaf.storage._cdata, set()).update(leaf.users)
    # The storage's Python object is one more user.
    shared = {key for key, users in known.items() if torch._C._storage_Use_Count(key) > len(users) + 1}
    return {
        leaf
        for leaf in leaves
        if not leaf.storage.resizable() or (leaf.storage._cdata in shared and not leaf.is_shard)
    }


def _node_of(tensor: Any, name: str) -> dict[str, Any]:
    local = local_of(tensor)
    node: dict[str, Any] = {"$": "tensor", "name": name}
    if not local.is_cpu:
        node["device"] = local.device.type
    if local.is_complex():
        node["is_complex"] = True
    if not local.is_contiguous():
        node["order"] = sorted(range(local.dim()), key=lambda dim: -local.stride(dim))
    if local is not tensor:
        node["shards"] = {
            "mesh": _mesh_name(tensor.device_mesh),
            "placements": list(map(repr, tensor.placements)),
            "shape": list(tensor.shape),
            "stride": list(tensor.stride()),
        }
    return node


class TensorRebuild:
    def __init__(self, piece_of: Callable[[str], Piece]) -> None:
        self._piece_of = piece_of
        self._built: dict[str, Any] = {}
        self._filled: dict[tuple[object, int], str] = {}
        self._layouts: dict[str, Any] = {}  # The meshes and placements that the script's tensors have.

    def attribute(self, kind: str, value: Any) -> Any:
        if kind == "torch.dtype":
            return {str(each): each for each in vars(torch).values() if type(each) is torch.dtype}[value]
        return {"torch.device": torch.device, "torch.Size": torch.Size}[kind](value)

    def tensor(self, node: Any, live: Any, in_place: bool) -> Any:
        name = node["name"]
        piece = self._piece_of(name)
        dtype, shape = _DTYPES[piece.entries[name].dtype], piece.entries[name].shape
        if node.get("is_complex"):
            dtype, shape = dtype.to_complex(), shape[:-1]
        if is_sharded(live):
            self._layouts[_mesh_name(live.device_mesh)] = live.device_mesh
            self._layouts.update({repr(placement): placement for placement in live.placements})
        if in_place and _can_hold(live, dtype, shape, "shards" in node):
            local = local_of(live)
            if self._filled.setdefault((local.device, local.data_ptr()), name) == name or not local.numel():
                _fill(local, piece, name)
                self._built.setdefault(name, live)
                return live
        if name not in self._built:
            order = node.get("order", range(len(shape)))
            local = torch.empty_permuted(shape, list(order), dtype=dtype, device=node.get("device", "cpu"))
            _fill(local, piece, name)
            self._built[name] = self._shard(local, name, node["shards"]) if "shards" in node else local
        return self._built[name]

    def _shard(self, local: Any, name: str, shards: Any) -> Any:
        module = sys.modules.get("torch.distributed.tensor") or sys.modules["torch.distributed._tensor"]
        usual = [module.Replicate(), module.Partial(), *map(module.Shard, range(local.dim()))]
        layouts = {**{repr(placement): placement for placement in usual}, **self._layouts}
        if not layouts.keys() >= {shards["mesh"], *shards["placements"]}:
            raise RefusedError(f"{name} is sharded in a way that no tensor of this job is")
        placements = [layouts[placement] for placement in shards["placements"]]
        shape, stride = torch.Size(shards["shape"]), tuple(shards["stride"])
        return module.DTensor.from_local(
            local, layouts[shards["mesh"]], placements, shape=shape, stride=stride
        )


def _can_hold(live: Any, dtype: Any, shape: tuple[int, ...], has_shards: bool) -> bool:
    if not isinstance(live, torch.Tensor) or is_lazy(live):
        return False
    local = local_of(live)
    if is_sharded(live) != has_shards or _obstacle(local) or local.is_inference() or not live.is_leaf:
        return False
    is_expanded = any(size > 1 and not stride for size, stride in zip(local.shape, local.stride()))
    return (local.dtype, local.shape) == (dtype, shape) and not is_expanded


def _fill(local: Any, piece: Piece, name: str) -> None:
    is_direct = local.is_cpu and local.is_contiguous() and not (local.is_conj() or local.is_neg())
    target = local if is_direct else torch.empty(local.shape, dtype=local.dtype, device="cpu")
    piece.read_into(name, target.data_ptr(), target.numel() * target.element_size())
    if not is_direct:
        local.detach().copy_(target)
