"""What every group of settings shares: strict types, and errors of one line."""

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from stiefel_torch.errors import StiefelError

_NEAR = 0.75  # as difflib measures likeness: one wrong letter in four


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
            return f"unknown setting {where!r}; {suggestion(where, known)}"
        if first["type"] == "value_error":
            return str(first["ctx"]["error"])
        if first["type"] == "missing":
            return f"{where} is missing"
        example = next((key for key in known if key.startswith(f"{where}.")), None)
        if first["type"] == "model_type" and example:
            return f"{where} is a table, and cannot be {first['input']!r}: set one of its keys, such as {example}"
        # A union reports one problem for each of its members, under a longer location.
        key = next((key for key in known if f"{where}.".startswith(f"{key}.")), where)
        wanted = dict.fromkeys(
            problem["msg"].removeprefix("Input should be ").removeprefix("Assertion failed, ")
            for problem in problems
            if f"{'.'.join(map(str, problem['loc']))}.".startswith(f"{key}.")
        )
        return f"{key} cannot be {first['input']!r}: expected {' or '.join(wanted)}"


def suggestion(wrong: str, known: Sequence[str]) -> str:
    """The key that `wrong` misspells, shortens or puts in the wrong table; failing that, what its table does have."""
    table, _, name = wrong.lower().rpartition(".")
    near = []
    for key in known:
        key_table, _, key_name = key.rpartition(".")
        shares_words = f"_{name}_" in f"_{key_name}_" or f"_{key_name}_" in f"_{name}_"
        likeness = max(_likeness(name, key_name), _NEAR * shares_words)
        if likeness >= _NEAR:
            # The very name comes first, wherever it is, and then the keys of the table that was named.
            near.append((name == key_name, table == key_table, likeness, _likeness(wrong, key), key))
    if near:
        return f"the nearest is {max(near)[-1]!r}"
    if siblings := [key.removeprefix(f"{table}.") for key in known if key.startswith(f"{table}.")]:
        return f"[{table}] has {', '.join(siblings)}"
    return f"the top level has {', '.join(dict.fromkeys(key.partition('.')[0] for key in known))}"


def _likeness(first: str, second: str) -> float:
    return difflib.SequenceMatcher(None, first, second).ratio()


def flatten(tables: Mapping[str, Any], is_leaf: Callable[[Mapping[str, Any]], bool] | None = None) -> dict[str, Any]:
    """Nested tables as dotted keys. A table that satisfies `is_leaf` stays a value."""
    flat = {}
    for key, value in tables.items():
        if isinstance(value, Mapping) and not (is_leaf and is_leaf(value)):
            flat.update({f"{key}.{inner}": leaf for inner, leaf in flatten(value, is_leaf).items()})
        else:
            flat[key] = value
    return flat
