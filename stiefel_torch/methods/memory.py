"""What a user's object may remember. Python cannot unfit it, but can look inside it, and often make a new one."""

import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import Any

_MOST_SETTINGS = 10  # loose numbers; more are unlikely to have been typed


def holds_numbers(model: Any) -> bool:
    """Whether it holds, at any depth, an array or the like, another model, or more floats than settings explain."""
    waiting, seen, floats = [model], set(), 0
    while waiting:
        part = waiting.pop()
        if isinstance(part, float):
            floats += 1
        elif id(part) not in seen and not isinstance(part, type | ModuleType):
            seen.add(id(part))
            if getattr(part, "ndim", 0) or (part is not model and hasattr(part, "fit")):
                return True
            if isinstance(part, Mapping | list | tuple):
                waiting += part.values() if isinstance(part, Mapping) else part
            waiting += getattr(part, "__dict__", {}).values()
    return floats > _MOST_SETTINGS


def new_instance(model: Any) -> Any:
    """One of the same class, made from its attributes that are named as the constructor's parameters.

    A model or a network among those is made anew too. A constructor may refuse them, with any error.
    """

    def anew(part: Any) -> Any:
        can_learn = hasattr(part, "fit") or hasattr(part, "parameters")
        return new_instance(part) if can_learn and not isinstance(part, type) else part

    names = inspect.signature(type(model)).parameters
    return type(model)(**{name: anew(getattr(model, name)) for name in names if hasattr(model, name)})
