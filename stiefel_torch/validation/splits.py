"""Which stocks and days each refit sees, and which it is scored on."""

import hashlib
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.run import ValidationSettings
from stiefel_torch.engine.targets import Task
from stiefel_torch.validation.scoring import Scorer

IN_SAMPLE, OTHER_STOCKS, LATER_DATES = "in_sample", "other_stocks", "later_dates"
FOLD_STOCKS = 3  # the fewest in a held-out fold: two centred stocks can only score 1 or -1
BLOCK_DAYS = 40  # the fewest days to fit on, and to score between refits
FIRST_FIT_DAYS = 504


@dataclass(frozen=True)
class Split:
    """Fit on the returns of `fit_days`; score the predictions made for `score_days`. No stock list means all stocks."""

    fit_days: range
    score_days: range
    fit_stocks: tuple[int, ...] | None = None
    score_stocks: tuple[int, ...] | None = None

    def training(self, returns: Tensor) -> Tensor:
        """All that a fit may see. Targets are built from this cut, so none reaches past its end."""
        return _rows(returns, self.fit_stocks)[:, self.fit_days.start : self.fit_days.stop]

    def scorer(self, returns: Tensor, task: Task, market: str) -> Scorer:
        days = slice(self.score_days.start - task.depth, self.score_days.stop + task.horizons[0] - 1)
        return Scorer(_rows(returns, self.score_stocks)[:, days], task, market, len(self.score_days))


@dataclass(frozen=True)
class Protocol:
    """A way to hold data out. With no splits, `meaning` says why it could not be run."""

    name: str
    meaning: str
    splits: list[Split] = field(default_factory=list)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(self.splits).encode()).hexdigest()[:16]


def in_sample(returns: Tensor, task: Task) -> Protocol:
    days = returns.shape[1]
    meaning = "nothing held out: how well each model fits the data that it saw, which is no evidence of skill."
    return Protocol(IN_SAMPLE, meaning, [Split(range(days), range(task.depth, days))])


def stock_folds(returns: Tensor, task: Task, settings: ValidationSettings, seed: int) -> Protocol:
    """Repeated folds of held-out stocks, over all dates."""
    stocks, days = returns.shape
    if not settings.folds:
        return Protocol(OTHER_STOCKS, "not run: validation.folds is 0.")
    folds = min(settings.folds, stocks // FOLD_STOCKS)
    if folds < 2:
        return Protocol(OTHER_STOCKS, f"not run: it needs {2 * FOLD_STOCKS} stocks, and the data have {stocks}.")
    generator = np.random.default_rng(seed)
    splits = [
        hold_out_stocks(fold, stocks, range(task.depth, days))
        for _ in range(settings.repeats)
        for fold in np.array_split(generator.permutation(stocks), folds)
    ]
    how = f"{folds} folds" + (f", {settings.repeats} repeats" if settings.repeats > 1 else "")
    meaning = f"stocks held out ({how}), on the training dates: what carries across stocks, which is not a forecast."
    return Protocol(OTHER_STOCKS, meaning, splits)


def hold_out_stocks(held_out: np.ndarray, stocks: int, days: range) -> Split:
    kept = np.setdiff1d(np.arange(stocks), held_out)
    return Split(range(days.stop), days, tuple(kept.tolist()), tuple(sorted(held_out.tolist())))


def walk_forward(returns: Tensor, task: Task, settings: ValidationSettings, score_from: int | None = None) -> Protocol:
    """Refits at even intervals, each scored up to the next; by default, from the end of the first fit's days."""
    if not settings.refits:
        return Protocol(LATER_DATES, "not run: validation.refits is 0.")
    days, overlap = returns.shape[1], max(task.horizons) - 1
    begin = int(((~returns.isnan()).sum(0) > 1).to(torch.uint8).argmax())  # a lone early stock teaches nothing
    overhead = task.depth + overlap + settings.gap
    usable = days - begin - overhead - (task.horizons[0] - 1)
    fit_days = settings.train_days
    if fit_days == "auto":
        fit_days = max(BLOCK_DAYS, min(FIRST_FIT_DAYS, usable // 2))
    if (lacking := fit_days + BLOCK_DAYS - usable) > 0:
        return Protocol(LATER_DATES, f"not run: the data are too short; it needs {days + lacking} days, not {days}.")
    span = task.depth + overlap + fit_days
    first = max(begin + span + settings.gap, score_from or 0)
    refits = max(1, min(settings.refits, (days - first) // BLOCK_DAYS))
    edges = np.linspace(first, days, refits + 1).round().astype(int).tolist()
    splits = [
        Split(range(begin if settings.window == "expanding" else end - span, end), range(start, stop))
        for start, stop in pairwise(edges)
        for end in [start - settings.gap]
    ]
    how = f"{refits} {settings.window} {'refits' if refits > 1 else 'refit'}"
    meaning = f"dates held out ({how}, {days - first} periods scored): each prediction comes from earlier data alone."
    return Protocol(LATER_DATES, meaning, splits)


def _rows(returns: Tensor, stocks: tuple[int, ...] | None) -> Tensor:
    return returns if stocks is None else returns[list(stocks)]
