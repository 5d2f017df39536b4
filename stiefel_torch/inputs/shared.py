"""Work that several methods need, done once and kept by the object that it is made from.

The owner is always an object that one fit or one run has made, such as a `PanelInputs`, and never one of a user's. So
nothing outlives that work, and a user who edits their data and fits again gets a new fit.
"""

import functools
from collections.abc import Callable
from typing import Any, cast


def shared[Function: Callable[..., Any]](function: Function) -> Function:
    """Keep `function(owner, *arguments)` in the dict `owner.cache`, as `functools.cached_property` would.

    An owner whose cache is None keeps nothing. Callers must not change a result.
    """

    @functools.wraps(function)
    def kept(owner: Any, *arguments: Any) -> Any:
        if owner.cache is None:
            return function(owner, *arguments)
        key = (kept, *arguments)
        if key not in owner.cache:
            owner.cache[key] = function(owner, *arguments)
        return owner.cache[key]

    return cast(Function, kept)
