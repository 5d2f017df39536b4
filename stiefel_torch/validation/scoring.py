"""Predictions for some periods of a panel, scored against what followed."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.doubts import as_bits, treatments_of
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.market import past_betas
from stiefel_torch.engine.targets import Task, enough_history, forward_sum, has_gaps
from stiefel_torch.inputs.returns import group_codes, returns_tensor
from stiefel_torch.validation.block import Block, Scores
from stiefel_torch.validation.halts import Halts, find_halts
from stiefel_torch.validation.metrics import PeriodScores, finite_mean

METRICS = ("cosine", "ic", "rank_ic", "factor_return")
_BLOCK_VALUES = 2**17  # scored at a time: few enough to stay in the processor's cache


class Scorer:
    """Scores predictions for the rows `periods` of `data`.

    Every method is scored on the same cells: those of members with enough history and a target. A missing prediction
    there is neutral, so abstaining earns nothing. With p the predictions and y the targets of one period:

    - cosine: <p, y> / (|p| |y|), after both are made neutral as `market` and `neutral` say;
    - ic and rank_ic: Pearson's and Spearman's correlations of the same;
    - factor_return: the slope of y on the standardised p (Fama and MacBeth, 1973). Unlike a correlation, it counts a
      crash in full, even one that halts the stock, so its mean is zero in any fair game.

    `horizon` is by default the settings' first, and `treatments` those that differ on `data`. `scored` (periods,
    stocks) says which cells have enough history, where `data` start too late to tell.
    """

    def __init__(
        self,
        data: Panel,
        periods: range,
        settings: ModelSettings,
        horizon: int | None = None,
        treatments: Sequence[str] | None = None,
        scored: np.ndarray | None = None,
    ) -> None:
        horizon, count = horizon or settings.horizons[0], len(periods)
        lags = min(settings.depth, periods.start)
        rows = slice(periods.start - lags, periods.stop + settings.delay + horizon - 1)
        returns = returns_tensor(data)[:, rows]
        past = returns[:, : lags + count - 1]

        def ahead(values: Tensor) -> Tensor:
            return forward_sum(values[:, lags:], horizon, settings.delay)[:, :count]

        target = ahead(returns).numpy().T
        allowed = np.ones_like(target, bool)
        if scored is not None:
            allowed &= scored
        elif has_gaps(past):
            allowed &= enough_history(past, Task(lags, min_history=settings.min_history)).numpy().T
        if (eligible := data.eligible) is not None:
            allowed &= eligible[periods.start : periods.stop]
        doubts = None if data.doubts is None else data.doubts[rows]
        self._find_halts = partial(find_halts, returns.numpy().T, doubts, ahead, allowed)

        doubted = np.zeros(target.shape, np.uint8)  # the doubts of all the returns that a target spans
        if doubts is not None:
            for first in range(lags + settings.delay, lags + settings.delay + horizon):
                spanned = doubts[first : first + count]
                doubted[: len(spanned)] |= as_bits(spanned)

        betas = past_betas(past, settings.depth)[:, lags:] if settings.market_removal == "beta" else None
        treatments, groups = treatments or treatments_of(data.doubts), group_codes(data, settings)
        centred, self._step = settings.market_removal != "none", max(1, _BLOCK_VALUES // len(returns))
        self._blocks = {
            first: Block(
                target[own],
                allowed[own],
                doubted[own],
                treatments,
                centred,
                None if betas is None else betas[:, own],
                groups,
            )
            for first in range(0, count, self._step)
            for own in [slice(first, first + self._step)]
        }

    def score(self, predicted: np.ndarray, metrics: Sequence[str] = METRICS, by_stock: bool = False) -> Scores:
        """`predicted` is (periods, stocks). `by_stock` also finds each stock's influence, for held-out stocks."""

        def block(first: int) -> Scores:
            return self._blocks[first].score(predicted[first : first + self._step], metrics, by_stock)

        with ThreadPoolExecutor(torch.get_num_threads()) as threads:  # NumPy itself keeps to one core
            parts = list((threads.map if len(self._blocks) > 2 else map)(block, self._blocks))
        scores = {key: _joined([part[key] for part in parts]) for key in parts[0]}
        if "factor_return" in metrics and self._halts is not None:
            halted = self._halts.factor_return(predicted)
            scores |= {
                key: PeriodScores(each.values + halted) for key, each in scores.items() if "factor_return" in key
            }
        return scores

    @cached_property
    def _halts(self) -> Halts | None:
        return self._find_halts()

    def mean_cosine(self, predicted: np.ndarray) -> float:
        """Under the least favourable treatment; NaN if no period can be scored."""
        return least_favourable([each.values for each in self.score(predicted, ["cosine"]).values()])


def least_favourable(series: Sequence[np.ndarray]) -> float:
    """The lowest of the treatments' means; NaN if none has one."""
    return float(np.fmin.reduce([finite_mean(each) for each in series]))


def _joined(parts: Sequence[PeriodScores]) -> PeriodScores:
    influences = [part.by_stock for part in parts if part.by_stock is not None]
    return PeriodScores(np.concatenate([part.values for part in parts]), np.sum(influences, 0) if influences else None)
