"""Which stocks and periods each refit sees, and which it is scored on. Panels and feature tables share these."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

IN_SAMPLE, OTHER_STOCKS, LATER_DATES = "in_sample", "other_stocks", "later_dates"


@dataclass(frozen=True)
class Split:
    """Fit on `fit_periods`, and score the predictions for `score_periods`. No list of stocks means all of them."""

    fit_periods: range
    score_periods: range
    fit_stocks: tuple[int, ...] | None = None
    score_stocks: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Protocol:
    """A way to hold data out.

    Attributes:
        meaning: What is held out or, if there are no splits, why it cannot be run.
        required: Whether an error in one of its splits ends the run. Otherwise the protocol is reported as not run.
    """

    name: str
    meaning: str
    splits: list[Split] = field(default_factory=list)
    required: bool = False

    @property
    def periods(self) -> range:
        """From the first period that is scored to the last."""
        return range(self.splits[0].score_periods.start, self.splits[-1].score_periods.stop)

    @property
    def fingerprint(self) -> str:
        """Equal for equal splits. Saved runs hold it, so the text that is hashed must stay as it is."""
        splits = ", ".join(
            f"Split(fit_days={split.fit_periods}, score_days={split.score_periods}, "
            f"fit_stocks={split.fit_stocks}, score_stocks={split.score_stocks})"
            for split in self.splits
        )
        return hashlib.sha256(f"[{splits}]".encode()).hexdigest()[:16]


def forward_splits(edges: Iterable[int], gap: int = 0, length: int | None = None, begin: int = 0) -> list[Split]:
    """Score the periods between each two `edges`, from a fit that ends `gap` periods before them.

    A fit starts at `begin`, or takes only its last `length` periods.
    """
    splits = []
    for start, stop in pairwise(edges):
        fit_stop = start - gap
        fit_start = begin if length is None else max(begin, fit_stop - length)
        splits.append(Split(range(fit_start, fit_stop), range(start, stop)))
    return splits


def hold_out_stocks(held_out: np.ndarray, stocks: int, periods: range) -> Split:
    """Fit on the other stocks, up to the end of `periods`, and score the stocks at the positions `held_out`."""
    kept = np.setdiff1d(np.arange(stocks), held_out)
    return Split(range(periods.stop), periods, tuple(kept.tolist()), tuple(sorted(held_out.tolist())))
