"""Looks now and then whether an optimizer's parameters have become NaN or infinite.

A look takes some pieces of them, and the next one takes others. That is enough, since one such value spreads
through the loss to all that is trained. Pieces on a GPU are copied, and read on the host. That needs none of
the GPU's memory, and no kernel, whose first launch could wait for the device.
"""

from __future__ import annotations

import sys
import time

from . import _native, readback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Place = tuple[int, int]  # A parameter's position in its optimizer, and a piece's in that parameter.

_INTERVAL = 1.0
_PIECE_BYTES = 256 << 10
_SPOT_BYTES = 16
_LOOK_BYTES = 2 << 20
_LOOK_PIECES = 32
_MOST_UNDER_WAY = 4
_EXIT_PATIENCE = 0.25
# Looks may use this share of the time, and save up this much. The first on a GPU also sets things up.
_SHARE, _MOST_SAVED, _MOST_CHARGED = 0.0005, 0.02, 0.002

_under_way: list[_Look] = []
_spare_landings: list[Any] = []
_spoilt: set[Watch] = set()
_paid_until = 0.0


class _Piece:
    def __init__(self, parameter: Any, local: Any, floats: int, index: int) -> None:
        self.key, self.bit, self.floats = (id(parameter), floats), 1 << index, floats
        self.is_trained = parameter.is_leaf and parameter.grad is not None
        self.start = index * _PIECE_BYTES
        self.size = min(local.nbytes - self.start, _PIECE_BYTES)
        self.address = local.data_ptr() + self.start


def _floats_of(local: Any) -> int | None:
    """None unless its values lie side by side, in memory that has not been given back as FSDP does."""
    floats = _native.FLOATS.get(str(local.dtype).removeprefix("torch."))
    if floats is None or not local.numel():
        return None
    if not local.is_contiguous():
        local = local.detach().permute(sorted(range(local.dim()), key=local.stride, reverse=True))
    if not local.is_contiguous():
        return None
    end = local.storage_offset() * local.element_size() + local.nbytes
    return floats if local.data_ptr() and end <= local.untyped_storage().nbytes() else None


def _bytes_of(local: Any, piece: _Piece) -> Any:
    whole = readback.torch().empty(0, dtype=readback.torch().uint8, device=local.device)
    start = local.storage_offset() * local.element_size() + piece.start
    return whole.set_(local.untyped_storage(), start, (piece.size,))


class _Look:
    def __init__(self, watch: Watch, is_last: bool) -> None:
        self.watch, self.is_last = watch, is_last
        self.grades: list[tuple[_Piece, int]] = []
        self.events: list[Any] = []
        self._coming: list[_Piece] = []
        self._landing: Any = None

    def take(self, parameters: list[Any], turn: int) -> int:
        """Go round the parameters from `turn` on, a piece at a time. Return the turn for the next look."""
        taken: set[Place] = set()
        on_gpu, room = [], _LOOK_BYTES
        known: dict[int, tuple[Any, int | None]] = {}
        for turn in range(turn, turn + _LOOK_PIECES):  # noqa: B020
            lap, position = divmod(turn, len(parameters))
            if position not in known:
                local = readback.plain(parameters[position])
                known[position] = local, None if local is None else _floats_of(local)
            local, floats = known[position]
            if floats is None:
                continue
            index = lap % -(-local.nbytes // _PIECE_BYTES)
            if (position, index) in taken:
                continue
            piece = _Piece(parameters[position], local, floats, index)
            if piece.size > room:
                turn -= 1
                break
            taken.add((position, index))
            room -= piece.size
            if local.is_cuda:
                on_gpu.append((piece, local))
            else:
                self._grade(piece)
        if on_gpu:
            self._send(on_gpu)
        return turn + 1

    def _send(self, pieces: list[tuple[_Piece, Any]]) -> None:
        if not readback.may_call_cuda() or (self.is_last and hasattr(sys, "last_value")):
            raise RuntimeError("the GPU is capturing, or may be why the script has failed")
        if not _spare_landings:
            _spare_landings.append(readback.pinned(_LOOK_BYTES, readback.torch().uint8))
        self._landing = _spare_landings[-1]
        copies, start = [], 0
        for piece, local in pieces:
            copies.append((self._landing[start : start + piece.size], _bytes_of(local, piece)))
            piece.address = self._landing.data_ptr() + start
            start += piece.size
            self._coming.append(piece)
        self.events = readback.fetch(copies)
        _spare_landings.pop()

    def _grade(self, piece: _Piece) -> None:
        grade = _native.grade_floats(piece.address, piece.size, piece.floats)
        # NaN from training fills a piece. The padding that DeepSpeed never initialises may hold a few.
        if grade == _native.GRADE_NAN and piece.size >= 2 * _SPOT_BYTES:
            spots = (piece.address, piece.address + piece.size // 2 // _SPOT_BYTES * _SPOT_BYTES)
            piece.is_trained &= all(
                _native.grade_floats(at, _SPOT_BYTES, piece.floats) == grade for at in spots
            )
        self.grades.append((piece, grade))

    def finish(self) -> None:
        for piece in self._coming:
            self._grade(piece)
        if self._coming:
            _spare_landings.append(self._landing)
        self.watch.judge(self)


class Watch:
    def __init__(self) -> None:
        self.due = 0.0
        self._next_look = 0.0
        self._turn = self._next_turn = 0
        # By parameter, with a bit for each piece: those that have been finite, or been found spoilt.
        self._counting: dict[tuple[int, int], int] = {}

    def attend(self, optimizer: Any, now: float) -> None:
        """Call it after a step, once it is due."""
        if _under_way:
            _collect()
        is_waiting = any(look.watch is self for look in _under_way)
        if now >= max(self._next_look, _paid_until) and not is_waiting:
            # Only the same pieces can show that they are finite again.
            self._turn = self._turn if self in _spoilt else self._next_turn
            self._next_look = now + _INTERVAL
            self._look(optimizer, is_last=False)
        self.due = now if _under_way else max(self._next_look, _paid_until)

    def close(self, optimizer: Any) -> None:
        """Look once more at the pieces of the last look, if there was one."""
        can_afford = _paid_until < time.monotonic() + _MOST_SAVED / _SHARE
        if self._next_look and self not in _spoilt and can_afford:
            self._look(optimizer, is_last=True)
        _spoilt.discard(self)

    def _look(self, optimizer: Any, is_last: bool) -> None:
        if readback.is_traced() or len(_under_way) >= _MOST_UNDER_WAY:
            return
        began, look = time.thread_time(), _Look(self, is_last)
        with readback.torch()._C.DisableTorchFunction():
            every = (each for group in optimizer.param_groups for each in group["params"])
            trained = [each for each in every if getattr(each, "requires_grad", False)]
            try:
                self._next_turn = look.take(trained, self._turn) if trained else 0
            except RuntimeError:  # The script will meet a GPU's error by itself.
                return
        if look.events:
            _under_way.append(look)
        else:
            look.finish()
        _charge(began)

    def judge(self, look: _Look) -> None:
        """A mask may be infinite on purpose, and a parameter that is never used may hold anything."""
        is_spoilt = False
        for piece, grade in look.grades:
            counting = self._counting.get(piece.key, 0)
            if grade == _native.GRADE_FINITE or (grade == _native.GRADE_NAN and piece.is_trained):
                counting = self._counting[piece.key] = counting | piece.bit
            is_spoilt |= grade != _native.GRADE_FINITE and bool(counting & piece.bit)
        if is_spoilt:
            _native.mark_nonfinite(True)
        if look.grades and not look.is_last:
            (_spoilt.add if is_spoilt else _spoilt.discard)(self)
            _native.mark_nonfinite(bool(_spoilt))


def _charge(began: float) -> None:
    global _paid_until
    cost = min(time.thread_time() - began, _MOST_CHARGED)
    _paid_until = max(_paid_until, time.monotonic() - _MOST_SAVED / _SHARE) + cost / _SHARE


def _collect() -> None:
    try:
        while _under_way and readback.may_call_cuda() and all(each.query() for each in _under_way[0].events):
            began = time.thread_time()
            _under_way.pop(0).finish()
            _charge(began)
    except RuntimeError:
        _under_way.clear()


def forget_in_child() -> None:
    _under_way.clear()
    _spare_landings.clear()


def await_last_looks() -> None:
    deadline = time.monotonic() + (0 if hasattr(sys, "last_value") else _EXIT_PATIENCE)
    _collect()
    while _under_way and time.monotonic() < deadline:
        time.sleep(0.001)
        _collect()
