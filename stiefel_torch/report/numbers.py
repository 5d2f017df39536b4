"""How numbers are written, and where they stand on an axis inside a table."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from stiefel_torch.validation.significance import Estimate

_LARGEST = 1e6  # past which a figure can only come from a corrupt price, and its digits would not fit


class Scale(NamedTuple):
    """An axis for intervals drawn inside a table. It always holds zero."""

    low: float
    high: float

    def place(self, value: float) -> str:
        return f"{100 * (value - self.low) / (self.high - self.low or 1):.2f}%"


def scale_of(values: Iterable[float | None]) -> Scale:
    known = [0.0, *(value for value in values if value is not None)]
    return Scale(min(known), max(known))


def interval_scale(estimates: Iterable[Estimate]) -> Scale:
    return scale_of(value for score in estimates for value in (score.low, score.mean, score.high))


def number(value: float | None, form: str = ".4f") -> str:
    """`value` in the format `form`, with a true minus sign; a dash if it is undefined."""
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    if form.endswith("%") and abs(value) >= _LARGEST:
        return number(100 * value, ".1e") + "%"
    return format(value, f"z{form}").replace("-", "\N{MINUS SIGN}")
