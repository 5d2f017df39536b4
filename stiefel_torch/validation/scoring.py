"""Predictions for some periods of a panel, scored against what followed."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.market import neutralise, past_betas
from stiefel_torch.engine.targets import Task, enough_history, forward_sum, has_gaps
from stiefel_torch.inputs.returns import LARGEST_RISE, group_codes, returns_tensor
from stiefel_torch.validation.halts import Halts, find_halts
from stiefel_torch.validation.metrics import PeriodScores, Target, centred_ranks, finite_mean
from stiefel_torch.validation.treatments import TREATMENTS, treatments_of

METRICS = ("cosine", "ic", "rank_ic", "factor_return")
_BLOCK_VALUES = 2**16  # scored at a time: few enough to stay in the processor's cache

Scores = dict[tuple[str, str], PeriodScores]  # by treatment and metric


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

        target = ahead(returns)
        allowed = torch.ones_like(target, dtype=torch.bool)
        if scored is not None:
            allowed &= torch.from_numpy(scored.T.copy())
        elif has_gaps(past):
            allowed &= enough_history(past, Task(lags, min_history=settings.min_history))
        if (eligible := data.eligible) is not None:
            allowed &= torch.from_numpy(eligible[periods.start : periods.stop].T.copy())
        marked = replace(data, doubts=None if data.doubts is None else data.doubts[rows])
        counted = allowed & ~target.isnan()
        self._find_halts = partial(find_halts, returns.numpy().T, marked.doubts, ahead, allowed.numpy().T)

        def without(causes: Collection[Doubt]) -> Tensor:
            doubted = marked.doubted(causes)
            return counted if doubted is None else counted & (ahead(torch.from_numpy(doubted.T).float()) == 0)

        kept = {name: without(TREATMENTS[name]) for name in treatments or treatments_of(data)}
        lasting = without((Doubt.SPIKE, Doubt.REBOUND))

        betas = past_betas(past, settings.depth)[:, lags:] if settings.market_removal == "beta" else None
        groups, step = group_codes(data, settings), max(1, _BLOCK_VALUES // len(returns))
        self._blocks = {
            first: _Block(
                target[:, own].numpy().T,
                _by_period(counted[:, own]),
                {name: _by_period(each[:, own]) for name, each in kept.items()},
                _by_period(lasting[:, own]),
                settings.market_removal != "none",
                None if betas is None else betas[:, own],
                groups,
            )
            for first in range(0, count, step)
            for own in [slice(first, first + step)]
        }
        self._step = step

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


class _Block:
    """A few periods' targets, prepared once for all the methods. Arrays are (periods, stocks)."""

    def __init__(
        self,
        target: np.ndarray,
        scored: np.ndarray,
        kept: dict[str, np.ndarray],
        lasting: np.ndarray,
        centred: bool,
        betas: Tensor | None,
        groups: Tensor | None,
    ) -> None:
        self._target, self._scored, self._centred, self._betas, self._groups = target, scored, centred, betas, groups
        self._lasting = lasting
        # One stock's cosine is only a sign.
        self._kept = {name: each & (each.sum(1, keepdims=True) > 1) for name, each in kept.items()}

    def score(self, predicted: np.ndarray, metrics: Sequence[str], by_stock: bool) -> Scores:
        values = self._neutral(predicted, self._scored)
        filled, scores = self._filled(values), {}
        ranks = centred_ranks(values) if "rank_ic" in metrics else values
        for name in self._kept:
            cosine = self._cosine_targets[name].cosines(filled, by_stock)
            scores[name, "cosine"] = cosine
            if "ic" in metrics or "factor_return" in metrics:
                plain, capped = self._centred_targets[name]
                ic = cosine if self._centred else plain.cosines(self._filled(values, centred=True), by_stock)
                slope = (ic if capped is plain else capped.cosines(filled)).values * capped.spread
                scores[name, "ic"], scores[name, "factor_return"] = ic, PeriodScores(slope)
            if "rank_ic" in metrics:
                scores[name, "rank_ic"] = self._rank_targets[name].cosines(ranks, by_stock)
        return {(name, metric): scores[name, metric] for name in self._kept for metric in metrics}

    @cached_property
    def _cosine_targets(self) -> dict[str, Target]:
        return {
            name: Target(self._neutral(self._target, kept), kept, self._centred) for name, kept in self._kept.items()
        }

    @cached_property
    def _centred_targets(self) -> dict[str, tuple[Target, Target]]:
        """For the IC, and for the factor return. One absurd price would set the latter's whole interval, so it leaves
        out spikes that are undone, and caps rises."""
        targets = {}
        for name, kept in self._kept.items():
            plain = self._cosine_targets[name]
            if not self._centred:
                plain = Target(self._neutral(self._target, kept), kept, centred=True)
            capped = plain
            if np.any((self._target > LARGEST_RISE) | ~self._lasting, where=kept):
                kept = kept & self._lasting
                capped = Target(self._neutral(np.minimum(self._target, LARGEST_RISE), kept), kept, centred=True)
            targets[name] = plain, capped
        return targets

    @cached_property
    def _rank_targets(self) -> dict[str, Target]:
        return {
            name: Target(centred_ranks(self._neutral(self._target, kept)), kept, centred=True, dtype=np.float32)
            for name, kept in self._kept.items()
        }

    def _neutral(self, values: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """`values` less what betas and groups explain, and NaN where not `kept`."""
        # Past this size a square would overflow, and a value already sets its period's direction alone.
        values = np.array(values, float, order="C")
        values.clip(-1e100, 1e100, out=values)[~kept] = np.nan
        if self._betas is None and self._groups is None:
            return values
        return _by_period(neutralise(torch.from_numpy(values).T, self._betas, self._groups))

    def _filled(self, values: np.ndarray, centred: bool = False) -> np.ndarray:
        """With the neutral value for NaN: the period's mean, or zero where nothing is centred."""
        missing = np.isnan(values)
        filled = np.where(missing, 0.0, values)
        if (centred or self._centred) and (missing & self._scored).any():
            return np.where(missing, filled.sum(1, keepdims=True) / (~missing).sum(1, keepdims=True).clip(1), values)
        return filled


def _by_period(values: Tensor) -> np.ndarray:
    """The engine's (stocks, periods) as (periods, stocks)."""
    return np.ascontiguousarray(values.numpy().T)


def _joined(parts: Sequence[PeriodScores]) -> PeriodScores:
    influences = [part.by_stock for part in parts if part.by_stock is not None]
    return PeriodScores(np.concatenate([part.values for part in parts]), np.sum(influences, 0) if influences else None)
