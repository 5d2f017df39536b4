"""Work on one period that many predictions share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(function: Function) -> Function:
    """Cache a pure `function(owner, *arguments)` for as long as `owner` lives. Callers must not change the result."""
    results: WeakKeyDictionary[Any, dict[tuple, Any]] = WeakKeyDictionary()

    @functools.wraps(function)
    def recall(owner: Any, *arguments: Any) -> Any:
        known = results.setdefault(owner, {})
        if arguments not in known:
            known[arguments] = function(owner, *arguments)
        return known[arguments]

    return cast(Function, recall)
