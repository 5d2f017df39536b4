"""What every group of settings shares: strict types, and errors of one line."""

import difflib
import importlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from stiefel_torch.errors import StiefelError


class Section(BaseModel):
    """An immutable group of settings that refuses unknown keys and wrong types."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, or raise a StiefelError that names the first bad key."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise StiefelError(cls._explain(error)) from None

    @classmethod
    def settings(cls, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """Every dotted key below this section, with its pydantic field."""
        for name, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
                yield from field.annotation.settings(f"{prefix}{name}.")
            else:
                yield prefix + name, field

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        problems = error.errors()
        first = problems[0]
        where = ".".join(str(part) for part in first["loc"])
        known = [key for key, _ in cls.settings()]
        if first["type"] == "extra_forbidden":
            if isinstance(first["input"], dict) and first["input"]:
                where += f".{next(iter(first['input']))}"
            return f"unknown setting {where!r}; the nearest is {nearest_key(where, known)!r}"
        if first["type"] == "value_error":
            return str(first["ctx"]["error"])
        if first["type"] == "model_type":
            example = next(key for key in known if key.startswith(f"{where}."))
            return f"{where} is a table, and cannot be {first['input']!r}: set one of its keys, such as {example}"
        # A union reports one problem for each of its members, under a longer location.
        key = next((key for key in known if f"{where}.".startswith(f"{key}.")), where)
        wanted = dict.fromkeys(
            problem["msg"].removeprefix("Input should be ")
            for problem in problems
            if f"{'.'.join(map(str, problem['loc']))}.".startswith(f"{key}.")
        )
        return f"{key} cannot be {first['input']!r}: expected {' or '.join(wanted)}"


def nearest_key(wrong: str, known: list[str]) -> str:
    """The closest key, whether the slip is in the spelling or in the section."""

    def likeness(key: str) -> float:
        pairs = [(wrong, key), (wrong.rpartition(".")[2], key.rpartition(".")[2])]
        whole, last = (difflib.SequenceMatcher(None, a.lower(), b).ratio() for a, b in pairs)
        return whole + 2 * last

    return max(known, key=likeness)


def flatten(tables: Mapping[str, Any], is_leaf: Callable[[Mapping[str, Any]], bool] | None = None) -> dict[str, Any]:
    """Nested tables as dotted keys. A table that satisfies `is_leaf` stays a value."""
    flat = {}
    for key, value in tables.items():
        if isinstance(value, Mapping) and not (is_leaf and is_leaf(value)):
            flat.update({f"{key}.{inner}": each for inner, each in flatten(value, is_leaf).items()})
        else:
            flat[key] = value
    return flat


def resolve(home: str) -> Any:
    """What a registry names as "module:name", below this package. It is imported now, and no sooner."""
    module, _, name = home.partition(":")
    return getattr(importlib.import_module(f"stiefel_torch.{module}"), name)
