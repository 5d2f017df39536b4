"""A panel of returns, with an account of where it came from."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Summary:
    """What was read and what was set aside. Every field is plain JSON."""

    source: str
    layout: str
    periods_per_year: float
    set_aside: dict[str, int] = field(default_factory=dict)

    def lines(self) -> list[str]:
        """The summary as `stiefel inspect` prints it."""
        return [f"Source: {self.source}", f"Layout: {self.layout}"]


@dataclass(frozen=True)
class Panel:
    """`returns` is float64: dates down and ascending, stocks across as text, NaN where missing."""

    returns: pd.DataFrame
    summary: Summary


def panel_from_returns(frame: pd.DataFrame, source: str, layout: str) -> Panel:
    """Wrap returns that need no cleaning."""
    return Panel(frame.astype(np.float64).rename(columns=str), Summary(source, layout, 252.0))
