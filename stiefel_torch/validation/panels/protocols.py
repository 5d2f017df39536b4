"""The three protocols of a panel: in sample, other stocks and later dates."""

import math

import numpy as np

from stiefel_torch.config.model import GOALS
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.layouts.quotes import show_date
from stiefel_torch.data.market.periods import period_starts, rows_in
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.panels.twins import twin_groups
from stiefel_torch.validation.splits import (
    IN_SAMPLE,
    LATER_DATES,
    OTHER_STOCKS,
    Protocol,
    Split,
    forward_splits,
    hold_out_stocks,
)

FOLD_STOCKS = 3  # the fewest in a held-out fold: two centred stocks can only score 1 or -1
BLOCK_DAYS = 40  # the fewest days to fit on, and to score between refits
FIRST_FIT_DAYS = 504  # two years
_MOST_REFITS = 1000

# What `auto` means, without and with channels. A fit on channels costs far more, and is made for later dates.
_FOLDS, _REFITS = (5, 0), (8, 4)
# Where other stocks are not the goal, `auto` stops once it has held out this many. Each further fold would be another
# fit on nearly all the data, for an interval that the days, and no longer the stocks, keep wide.
_ENOUGH_STOCKS = 250


def in_sample(panel: Panel, config: TrainConfig) -> Protocol:
    days = len(panel.returns)
    meaning = "nothing held out: how well each model fits the data that it saw, which is no evidence of skill."
    return Protocol(IN_SAMPLE, meaning, [Split(range(days), range(config.depth, days))], required=True)


def stock_folds(panel: Panel, config: TrainConfig) -> Protocol:
    """Repeated folds of held-out stocks, over all dates. A stock and its twins stay in one fold."""
    (days, stocks), settings = panel.returns.shape, config.validation
    wanted = _FOLDS[config.uses_channels(panel.fields)] if settings.folds == "auto" else settings.folds
    if not wanted:
        return Protocol(OTHER_STOCKS, "not run: set validation.folds to 2 or more to hold stocks out.")
    twins = np.unique(twin_groups(panel), return_inverse=True)[1]
    distinct = int(twins.max()) + 1
    folds = min(wanted, distinct // FOLD_STOCKS)
    if folds < 2:
        return Protocol(OTHER_STOCKS, f"not run: it needs {2 * FOLD_STOCKS} stocks, and the data have {distinct}.")
    generator = np.random.default_rng(config.seed)
    scored = folds
    if settings.folds == "auto" and GOALS[config.goal].protocol != OTHER_STOCKS:
        scored = min(folds, math.ceil(_ENOUGH_STOCKS * folds / distinct))
    splits = [
        hold_out_stocks(np.flatnonzero(np.isin(twins, fold)), stocks, range(config.depth, days))
        for _ in range(settings.repeats)
        for fold in np.array_split(generator.permutation(distinct), folds)[:scored]
    ]
    how = f"{folds} folds" if scored == folds else f"{scored} of {folds} folds"
    how += f", {settings.repeats} repeats" if settings.repeats > 1 else ""
    if distinct < stocks:
        how += f"; {stocks - distinct} near copies of a stock stay in its fold"
    meaning = f"stocks held out ({how}), on the training dates: what carries across stocks, which is not a forecast."
    return Protocol(OTHER_STOCKS, meaning, splits)


def walk_forward(panel: Panel, config: TrainConfig, score_from: int = 0) -> Protocol:
    """Refits, each scored up to the next: from `test_from`, or else after the first fit's days and `score_from`.

    A fit builds its targets from its own rows, so its last one ends before the scored block, whatever the delay.
    """
    days, settings = len(panel.returns), config.validation
    most = _REFITS[config.uses_channels(panel.fields)] if settings.refits == "auto" else settings.refits
    if not most:
        return Protocol(LATER_DATES, "not run: validation.refits is 0.")
    begin = int((panel.returns.notna().to_numpy().sum(1) > 1).argmax())  # a lone early stock teaches nothing
    overhead = config.depth + config.delay + max(config.horizons) - 1  # a fit's rows that have no target
    usable = days - begin - overhead - settings.gap - (config.delay + config.horizons[0] - 1)
    fit_days = settings.train_days
    if fit_days == "auto":
        fit_days = max(BLOCK_DAYS, min(FIRST_FIT_DAYS, usable // 2))
    length = overhead + fit_days
    if settings.test_from is not None:
        first = first_tested_row(panel, config)
    elif (lacking := fit_days + BLOCK_DAYS - usable) > 0:
        return Protocol(LATER_DATES, f"not run: the data are too short; it needs {days + lacking} days, not {days}.")
    else:
        first = max(begin + length + settings.gap, score_from)

    dates = panel.returns.index[first:]
    if settings.refit_every is None:
        refits = max(1, min(most, (days - first) // BLOCK_DAYS))
        edges = np.linspace(first, days, refits + 1).round().astype(int).tolist()
    else:
        edges = [*(first + period_starts(dates, settings.refit_every)).tolist(), days]
    if len(edges) - 1 > _MOST_REFITS:
        raise StiefelError(
            f"validation.refit_every asks for {len(edges) - 1:,} refits, and the limit is {_MOST_REFITS:,}"
        )
    splits = forward_splits(edges, settings.gap, length if settings.window == "rolling" else None, begin)
    how = f"{len(splits)} {settings.window} {'refits' if len(splits) > 1 else 'refit'}, {len(dates)} periods scored"
    meaning = (
        f"dates held out, {show_date(dates[0])} to {show_date(dates[-1])} ({how}): "
        "each prediction comes from earlier data alone."
    )
    return Protocol(LATER_DATES, meaning, splits)


def first_tested_row(panel: Panel, config: TrainConfig) -> int:
    """That of `validation.test_from`, if it leaves enough rows on both sides."""
    dates, test_from = panel.returns.index, config.validation.test_from
    assert test_from is not None
    first = rows_in(dates, test_from, "validation.test_from").start
    earliest = config.depth + config.delay + max(config.horizons) - 1 + config.validation.gap + BLOCK_DAYS
    latest = len(dates) - config.delay - config.horizons[0] - 2
    if not earliest <= first <= latest:
        allowed = f"lie from {show_date(dates[earliest])} to {show_date(dates[latest])}" if earliest <= latest else ""
        raise StiefelError(
            f"validation.test_from cannot be {test_from!r}: to leave rows to fit on and rows to score, "
            + (f"it must {allowed}" if allowed else "the data must be longer")
        )
    return first
