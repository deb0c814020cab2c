"""Numbers the steps by an optimizer's own count, which its checkpoints carry from one attempt to the next."""

from __future__ import annotations

from . import _native, readback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_READ_EVERY = 1.0  # In between, steps are only counted.
_FIRST_STEPS = 3  # Each is read, to learn whether counting will do.
_STATES_READ = 8
_WORDS = 64
_FLOAT_STOPS_AT = 2**24
_IDLE_STEPS = 16  # Of another optimizer, after which the leading one is taken to be done.

_leader: Count | None = None
_has_had_successor = False
_words: list[Any] = []  # In pinned memory, and used in turn.


def _counts_in(states: Any, groups: Any) -> list[Any]:
    """A parameter that is seldom used lags behind, so several are asked. Apex counts in the group."""
    every = [*states.values()]
    holders = [*every[:: len(every) // _STATES_READ + 1], *groups[:1]]
    counts = [holder.get("step") for holder in holders if isinstance(holder, dict)]
    found = [count if type(count) in (int, float) else readback.plain(count) for count in counts]
    return [each for each in found if each is not None and (type(each) in (int, float) or each.numel() == 1)]


def _next_word() -> Any:
    if not _words:
        _words.extend(readback.pinned(_WORDS, readback.torch().float32).split(1))
    _words.append(_words.pop(0))
    return _words[-1]


class Count:
    def __init__(self, optimizer: Callable[[], object]) -> None:
        self._optimizer = optimizer
        self._value: int | None = None
        self._steps = 0  # That this process has seen.
        self.due = 0.0
        self._is_loaded = False
        self._is_unruly = False  # It has skipped a step, or run the hooks twice for one.
        self._leader_seen = (0, 0)  # The leader's steps, and this one's own when they last changed.
        self._word: Any = None  # Where a count from the GPU lands, and the steps at which it set out.
        self._word_steps = 0

    def load(self, saved: Any) -> None:
        self._value = self._word = None
        if isinstance(saved, dict) and isinstance(saved.get("state"), dict):
            self._read(saved["state"], list(saved.get("param_groups", ())), asks_gpu=True)
        self._is_loaded = bool(self._value) or self._word is not None
        if self._is_loaded and (_leader in (None, self) or not _leader._is_loaded or self._is_ahead()):
            self._lead()

    def advance(self, steps: int) -> None:
        self._steps += steps
        if self._value is not None:
            self._value += steps

    def steady_number(self) -> int | None:
        """The job's number, or -1, if more steps of this optimizer can only add to it until it is due."""
        if self._word is not None:
            return None
        return self._value if _leader is self else -1 if _leader is None else None

    def step(self, optimizer: Any, now: float) -> None:
        self.advance(1)
        if self._word is not None:
            self._take_word()
        if now >= self.due:
            self._review(optimizer, now)
        if _leader is self and self._value is not None:
            self._lead()
        else:
            self._contend()

    def _review(self, optimizer: Any, now: float) -> None:
        counted = self._value
        # A fused optimizer is called even for a step that the scaler skips.
        may_skip = getattr(optimizer, "found_inf", None) is not None
        is_on_host = self._read(optimizer.state, optimizer.param_groups, may_skip or counted is None)
        self._is_loaded |= counted is None and (self._value or 0) > self._steps
        self._is_unruly |= is_on_host and (may_skip or counted not in (None, self._value))
        self.due = now if self._is_unruly or self._steps < _FIRST_STEPS else now + _READ_EVERY

    def _read(self, states: Any, groups: Any, asks_gpu: bool) -> bool:
        """Return whether the count was on the host."""
        if readback.is_traced() or not hasattr(states, "values"):
            return False
        with readback.torch()._C.DisableTorchFunction():
            counts = _counts_in(states, groups)
            try:
                known = [float(each) for each in counts if not getattr(each, "is_cuda", False)]
                if counts and not known and asks_gpu and self._word is None:
                    self._ask_gpu(counts[0])
            except RuntimeError:  # The script will meet a GPU's error by itself.
                return False
        most = max(known, default=-1)
        if not 0 <= most < 2**53 or most == _FLOAT_STOPS_AT:
            return False
        self._value = int(most)
        return True

    def _ask_gpu(self, count: Any) -> None:
        if count.dtype is readback.torch().float32 and readback.may_call_cuda():
            word = _next_word().fill_(-1)
            word.copy_(count.detach().view(1), non_blocking=True)
            self._word, self._word_steps = word, self._steps

    def _take_word(self) -> None:
        if readback.is_traced():
            return
        count = float(self._word)
        if count < 0:
            return
        self._word = None
        if count < _FLOAT_STOPS_AT or (self._value is None and count < 2**53):
            self._is_loaded |= self._value is None and count > self._word_steps
            self._value = int(count) + self._steps - self._word_steps

    def _is_ahead(self) -> bool:
        return self._value is not None and (_leader is None or self._value > (_leader._value or 0))

    def _lead(self) -> None:
        global _leader
        _leader = self
        if self._value is not None:
            _native.number_step(_native.NUMBERER_OPTIMIZER, self._value)
        elif self._word is not None:
            _native.await_number(self._word.data_ptr())

    def _contend(self) -> None:
        """Of optimizers that take turns, the highest count leads.

        One that starts from nothing where another has ended, as in each round of some jobs, does not count
        the job's steps.
        """
        global _leader, _has_had_successor
        if _leader is not None and _leader is not self:
            if self._leader_seen[0] != _leader._steps:
                self._leader_seen = _leader._steps, self._steps
            if _leader._optimizer() is None or self._steps - self._leader_seen[1] > _IDLE_STEPS:
                _has_had_successor |= _leader._steps > 0
                _leader = None
        if self._is_ahead() and (self._is_loaded or not _has_had_successor):
            self._lead()
        elif _leader is None:
            _native.number_step(_native.NUMBERER_OPTIMIZER, -1)
