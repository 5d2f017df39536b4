"""Keeping work that many predictions share, and giving back the memory of what is done with."""

import ctypes
import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(function: Function, most: int | None = None) -> Function:
    """Cache a pure `function(owner, *arguments)` for as long as `owner` lives. Callers must not change the result.

    Beyond `most` owners, the oldest is forgotten.
    """
    results: WeakKeyDictionary[Any, dict[tuple, Any]] = WeakKeyDictionary()

    @functools.wraps(function)
    def recall(owner: Any, *arguments: Any) -> Any:
        known = results.setdefault(owner, {})
        if most is not None and len(results) > most:
            del results[next(iter(results))]
        if arguments not in known:
            known[arguments] = function(owner, *arguments)
        return known[arguments]

    return cast(Function, recall)


def remembered_lately(function: Function) -> Function:
    """`remembered` for a table's periods, of which there may be thousands: memory does not grow with their number."""
    return remembered(function, 128)


def release_freed_memory() -> None:
    """glibc keeps the memory that small arrays have freed, although large ones cannot use it. Elsewhere, do nothing."""
    with suppress(OSError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
