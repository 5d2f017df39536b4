"""Predictions for some periods of a panel, scored against what followed.

Every method is scored on the same cells: those of members with enough history and a target. A missing prediction there
counts as neutral, so abstaining earns nothing. With p the predictions and y the targets of one period:

- cosine: cosine(p, y), after both are made neutral as `market` and `neutral` say.
- ic: cosine(demean(p), demean(y)), which is Pearson's correlation.
- rank_ic: cosine(centred_rank(p), centred_rank(y)), which is Spearman's.
- factor_return: the slope of y on the standardised p (Fama and MacBeth, 1973). Unlike a correlation, it counts a crash
  in full, even one that halts the stock, so its mean is zero in any fair game.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.doubts import as_bits, treatments_of
from stiefel_torch.data.panel import Panel
from stiefel_torch.inputs.panel import as_tensor, group_codes
from stiefel_torch.maths.cross_section import has_gaps
from stiefel_torch.maths.time_series import forward_sum, has_history, past_betas
from stiefel_torch.validation.panels.halts import Halts, find_halts
from stiefel_torch.validation.panels.metrics import METRICS, Neutraliser, ScoredPeriods
from stiefel_torch.validation.scores import PeriodScores, Scores, least_favourable

_CELLS = 2**17  # scored at a time: few enough to stay in the processor's cache


class Scorer:
    """Scores predictions for the rows `periods` of `panel`.

    Args:
        horizon: By default, the settings' first.
        treatments: Of doubtful values; by default, those that differ on `panel`.
        with_history: (periods, stocks): who has enough history, where `panel` starts too late to tell.
        every: Score only the first of every so many periods. Predictions are then for those alone, and `factor_return`
            cannot be asked for.
    """

    def __init__(
        self,
        panel: Panel,
        periods: range,
        settings: ModelSettings,
        horizon: int | None = None,
        treatments: Sequence[str] | None = None,
        with_history: np.ndarray | None = None,
        every: int = 1,
    ) -> None:
        self._horizon, self._delay = horizon or settings.horizons[0], settings.delay
        self._lags, self._periods = min(settings.depth, periods.start), len(periods)
        # These rows hold the periods' lags, the periods, and their targets.
        rows = slice(periods.start - self._lags, periods.stop + self._delay + self._horizon - 1)
        self._returns = as_tensor(panel.returns.to_numpy()[rows])
        self._doubts = None if panel.doubts is None else panel.doubts[rows]
        past = self._returns[: self._lags + len(periods) - 1]

        targets = self._targets_of(self._returns).numpy()
        self._allowed = np.ones_like(targets, bool)
        if with_history is not None:
            self._allowed &= with_history
        elif has_gaps(past):
            self._allowed &= has_history(past, self._lags, settings.min_history).numpy()
        if (eligible := panel.eligible) is not None:
            self._allowed &= eligible[periods.start : periods.stop]

        betas = past_betas(past, settings.depth)[self._lags :].numpy() if settings.market_removal == "beta" else None
        doubts, groups = self._doubts_of_targets(targets), group_codes(panel, settings)
        treatments = treatments or treatments_of(panel.doubts)
        step = max(1, _CELLS // targets.shape[1])
        self._parts: list[tuple[slice, ScoredPeriods]] = []
        for first in range(0, len(periods), step * every):
            part = slice(first, first + step * every, every)
            scored = ScoredPeriods(
                targets[part],
                self._allowed[part],
                doubts[part],
                treatments,
                removes_mean=settings.market_removal != "none",
                neutral=Neutraliser(None if betas is None else betas[part], groups),
            )
            self._parts.append((slice(first // every, first // every + step), scored))

    def score(self, predicted: np.ndarray, metrics: Sequence[str] = METRICS, by_stock: bool = False) -> Scores:
        """`predicted` is (periods, stocks). `by_stock` also finds each stock's influence, for held-out stocks."""

        def score_part(part: tuple[slice, ScoredPeriods]) -> Scores:
            rows, scored = part
            return scored.score(predicted[rows], metrics, by_stock)

        with ThreadPoolExecutor(torch.get_num_threads()) as threads:  # NumPy itself keeps to one core
            mapped: Callable = threads.map if len(self._parts) > 2 else map
            parts = list(mapped(score_part, self._parts))
        scores = {
            treatment: {metric: _joined([part[treatment][metric] for part in parts]) for metric in metrics}
            for treatment in parts[0]
        }
        if "factor_return" in metrics and self._halts is not None:
            on_halts = self._halts.factor_return(predicted)
            for by_metric in scores.values():
                by_metric["factor_return"] = PeriodScores(by_metric["factor_return"].values + on_halts)
        return scores

    def mean_cosine(self, predicted: np.ndarray) -> float:
        """Under the least favourable treatment; NaN if no period can be scored."""
        return least_favourable([self.score(predicted, ["cosine"])], "cosine")

    def _targets_of(self, returns: Tensor) -> Tensor:
        """Each scored period's forward sum of `returns`, which cover the scorer's rows."""
        return forward_sum(returns[self._lags :], self._horizon, self._delay)[: self._periods]

    def _doubts_of_targets(self, targets: np.ndarray) -> np.ndarray:
        """The doubts of all the returns that each target spans, as bits."""
        bits = np.zeros(targets.shape, np.uint8)
        if self._doubts is not None:
            start = self._lags + self._delay
            for first in range(start, start + self._horizon):
                spanned = self._doubts[first : first + self._periods]
                bits[: len(spanned)] |= as_bits(spanned)
        return bits

    @cached_property
    def _halts(self) -> Halts | None:
        return find_halts(self._returns.numpy(), self._doubts, self._targets_of, self._allowed)


def _joined(parts: Sequence[PeriodScores]) -> PeriodScores:
    influences = [part.by_stock for part in parts if part.by_stock is not None]
    return PeriodScores(np.concatenate([part.values for part in parts]), np.sum(influences, 0) if influences else None)
