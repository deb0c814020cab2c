"""What a measurement gives, and how it is judged."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

HEELER = "heeler"
Samples = dict[str, list[float]]


class PeerFailed(Exception):
    """A program that is being measured did not do its job."""


@dataclass
class Row:
    """One measure. heeler's samples are under HEELER, and the first other name is the peer to beat."""

    title: str
    unit: str
    samples: Samples
    times_better: float | None = None  # the goal is one of these two
    bound: float | None = None
    higher_is_better: bool = False
    chart_label: str = ""
    beside: dict[str, float] = field(default_factory=dict)  # related figures, in the same unit
    notes: list[str] = field(default_factory=list)

    def median(self, name: str = HEELER) -> float:
        return statistics.median(self.samples[name])

    @property
    def peers(self) -> list[str]:
        return [name for name, values in self.samples.items() if name != HEELER and values]

    def advantage(self, peer: str) -> float:
        ours, theirs = self.median(), self.median(peer)
        return ours / theirs if self.higher_is_better else theirs / ours

    @property
    def met(self) -> bool | None:
        """None where there is no goal, or no peer to compare with."""
        if self.bound is not None:
            return self.median() >= self.bound if self.higher_is_better else self.median() <= self.bound
        if self.times_better is None or not self.peers:
            return None
        return self.advantage(self.peers[0]) >= self.times_better


@dataclass
class Trials:
    """Runs the contenders in turn, so that a change in the machine's speed falls on all alike."""

    notes: list[str] = field(default_factory=list)
    _values: dict[str, Samples] = field(default_factory=dict)
    _names: list[str] = field(default_factory=list)

    def run(self, rounds: int, contenders: Mapping[str, Callable[[], Mapping[str, list[float]]]]) -> Trials:
        remaining = dict(contenders)
        self._names = list(contenders)
        for number in range(rounds):
            for name, trial in list(remaining.items())[:: -1 if number % 2 else 1]:
                try:
                    measured = trial()
                except PeerFailed as failure:
                    if name.startswith(HEELER):
                        raise
                    self.notes.append(f"{name} does not run here: {failure}")
                    del remaining[name]
                    continue
                for quantity, values in measured.items():
                    self._values.setdefault(quantity, {}).setdefault(name, []).extend(values)
        return self

    def samples(self, quantity: str, ours: str = HEELER) -> Samples:
        """The contender `ours` as heeler, and every peer."""
        found = self._values[quantity]
        peers = [name for name in self._names if name in found and not name.startswith(HEELER)]
        return {HEELER: found[ours], **{name: found[name] for name in peers}}
