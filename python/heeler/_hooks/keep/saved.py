"""The state that an earlier attempt left, and whether it fits this job."""

from __future__ import annotations

import json
from typing import Any

from .image import PART, Piece
from .problems import RefusedError
from .rebuild import Rebuild
from .things import Container, Thing, summarize

# What differs by rank and is smaller is taken for a statistic, which another rank's can stand for.
_LARGE = 64 * 1024


class Saved:
    def __init__(self, own: int, shared: int, witness: int) -> None:
        self._own = Piece(own)
        self._witness = Piece(witness) if witness >= 0 else None
        self.state: dict[str, Any] = json.loads(self._own.metadata["state"], object_hook=self._put_in_part)
        self.job_step = int(self._own.metadata["step"])
        self._pieces = [self._own]
        if self.state["has_shared"]:
            if shared < 0:
                raise RefusedError("it is damaged: the part that all ranks share is missing")
            self._pieces.append(Piece(shared))
            if int(self._pieces[1].metadata["step"]) != self.job_step:
                raise RefusedError("it is damaged: its parts are of different steps")

    def _put_in_part(self, node: dict[str, Any]) -> Any:
        return json.loads(self._own.metadata[PART + node["name"]]) if node.get("$") == "part" else node

    def rebuild(self) -> Rebuild:
        return Rebuild(self._pieces)

    def marks(self) -> list[dict[str, Any]]:
        """Those of Loop.mark, from the outermost loop in."""
        return list(self.rebuild().value(self.state["loops"]))

    def check_things(self, things: list[Thing], facts: dict[str, Any]) -> None:
        kept = json.loads(self._own.metadata["facts"])
        for name in {**facts["things"], **kept["things"]}:
            _compare(name, kept["things"].get(name), facts["things"].get(name))
        # A tensor in a dict may come and go, or grow.
        for name, here in facts["tensors"].items():
            there, entry = kept["tensors"].get(name, here), self._own.entries.get(name)
            if entry is not None and str(list(entry.shape)) not in here:
                _compare(name, there, here)
        for thing in things:
            if isinstance(thing, Container):
                thing.new_keys = set(thing.keys) - set(kept["keys"][thing.name])

    def check_resize(self, world_size: int) -> None:
        change = f"it was kept by {self.state['world_size']} ranks, and there are {world_size} now"
        roles = json.loads(self._own.metadata["roles"])
        if roles["shard"]:
            raise RefusedError(f"{change}, but {roles['shard']} is in shards, one for each rank")
        weights, replicas = set(roles["weights"]), set(roles["replicas"])
        for name, entry in self._own.entries.items():
            matters = name in weights or (
                entry.size > _LARGE and not name.startswith(("gradients.", "loops.", "buffers."))
            )
            if matters and name not in replicas and not self._is_alike(name):
                raise RefusedError(f"{change}, but {name} differs from rank to rank")

    def drop_unlisted_buffers(self) -> None:
        """Those that are not persistent are often computed from the rank, or from the number of ranks."""
        for node in self.state["things"].values():
            if isinstance(node, dict):
                node.pop("unlisted", None)

    def _is_alike(self, name: str) -> bool:
        return self._witness is None or self._own.agrees_with(self._witness, name)

    def has_generators_alike(self) -> bool:
        return self._is_alike(
            "generators.torch" if "generators.torch" in self._own.entries else "generators.random.1"
        )


def facts_of(things: list[Thing]) -> dict[str, Any]:
    containers = [thing for thing in things if isinstance(thing, Container)]
    return {
        "things": {name: fact for thing in things for name, fact in thing.facts().items()},
        "tensors": {name: summarize(tensor) for thing in containers for name, tensor in thing.tensors()},
        "keys": {thing.name: thing.keys for thing in containers},
    }


def _compare(name: str, there: str | None, here: str | None) -> None:
    if there != here:
        raise RefusedError(
            "it is of another model or script: "
            f"{name} is {there or 'missing'} in it, and {here or 'missing'} here"
        )
