"""Sections as context managers and decorators."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, cast

# Loaded now, so that no Timeout can arrive in the middle of its import.
from heeler import _delivery, _native  # noqa: F401
from heeler._limits import Duration, to_seconds

Function = TypeVar("Function", bound=Callable[..., Any])
NewBlock = Callable[[], _native.Section]


def _wrap_function(function: Callable[..., Any], block: NewBlock) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with block():
            return function(*args, **kwargs)

    return wrapper


def _wrap_coroutine(function: Callable[..., Any], block: NewBlock) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with block():
            return await function(*args, **kwargs)

    return wrapper


def _wrap_generator(function: Callable[..., Any], block: NewBlock) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        resume, value = generator.send, None
        while True:
            with block():
                try:
                    value = resume(value)
                except StopIteration as end:
                    return end.value
            try:
                resume, value = generator.send, (yield value)
            except BaseException as error:
                resume, value = generator.throw, error

    return wrapper


def _wrap_async_generator(function: Callable[..., Any], block: NewBlock) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        resume, value = generator.asend, None
        while True:
            with block():
                try:
                    value = await resume(value)
                except StopAsyncIteration:
                    return
            try:
                resume, value = generator.asend, (yield value)
            except BaseException as error:
                resume, value = generator.athrow, error

    return wrapper


class Section(_native.Section):
    """A context manager and decorator. __enter__ and __exit__ are C, so no Timeout arrives inside them."""

    def __init__(self, name: str | None, seconds: float) -> None:
        super().__init__(name, seconds)
        self._arguments = (name, seconds)

    def __reduce__(self) -> tuple[Any, ...]:
        return Section, self._arguments

    def __call__(self, function: Function) -> Function:
        if isinstance(function, (staticmethod, classmethod)):
            return cast(Function, type(function)(self(function.__func__)))
        if not callable(function) or inspect.isclass(function):
            raise TypeError(f"a section decorates a function, not {function!r}")
        wrap = _wrap_function
        if inspect.iscoroutinefunction(function):
            wrap = _wrap_coroutine
        elif inspect.isgeneratorfunction(function):
            wrap = _wrap_generator
        elif inspect.isasyncgenfunction(function):
            wrap = _wrap_async_generator
        name, seconds = self._arguments
        return cast(Function, functools.wraps(function)(wrap(function, lambda: Section(name, seconds))))


def section(name: str, timeout: Duration = None) -> Section:
    """A named phase. Past its limit, which a table may set or change, it raises Timeout."""
    if not isinstance(name, str):
        raise TypeError(f"a section needs a name, as in section('load_batch'), not {name!r}")
    return Section(name, to_seconds(timeout))


def timeout(seconds: Duration) -> Section:
    """A section with no name."""
    return Section(None, to_seconds(seconds))
