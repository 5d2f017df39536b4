"""The four metrics of `scoring.py` on a few periods, under each treatment of doubtful values.

Arrays are (periods, stocks) in float64. The targets are prepared once, for all the methods.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stiefel_torch.data.doubts import TREATMENTS, Doubt, bits_of
from stiefel_torch.inputs.panel import LARGEST_RISE
from stiefel_torch.inputs.targets import MIN_STOCKS
from stiefel_torch.maths.cross_section import centred_rank, count, demean, inner, length, neutralise, reciprocal
from stiefel_torch.validation.scores import PeriodScores, Scores

METRICS = ("cosine", "ic", "rank_ic", "factor_return")

_LARGEST = 1e100  # past this a square would overflow, and a value already sets its period's direction alone


@dataclass(frozen=True)
class Neutraliser:
    """Takes out what `betas` (periods, stocks) and `groups` explain, if there are any."""

    betas: np.ndarray | None
    groups: np.ndarray | None

    def __call__(self, values: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """A copy of `values` that is neutral among the `counted` cells, and NaN in the others."""
        values = np.clip(values, -_LARGEST, _LARGEST, dtype=float, order="C")
        values[~counted] = np.nan
        return values if self.betas is None and self.groups is None else neutralise(values, self.betas, self.groups)


@dataclass
class ScoredPeriods:
    """A few periods' targets, and who is scored in them.

    Attributes:
        targets: The forward returns, NaN for missing.
        allowed: Who may be scored, given a target.
        doubts: Each target's doubts, as bits.
        treatments: The names of those to score under.
        removes_mean: Whether the cosine is taken without each period's mean, which makes it the IC.
        neutral: Takes out of both sides what else they are to be neutral to.
    """

    targets: np.ndarray
    allowed: np.ndarray
    doubts: np.ndarray
    treatments: Sequence[str]
    removes_mean: bool
    neutral: Neutraliser

    def score(self, predicted: np.ndarray, metrics: Sequence[str], by_stock: bool) -> Scores:
        """Predictions and their ranks are the same under every treatment. Only the targets that count differ."""
        predicted = self.neutral(predicted, self._scored)
        needs_ic = self.removes_mean or "ic" in metrics or "factor_return" in metrics
        deviations = demean(predicted) if needs_ic else predicted  # a missing prediction becomes the mean
        ranks = centred_rank(predicted) if "rank_ic" in metrics else predicted

        def under(targets: _Targets) -> dict[str, PeriodScores]:
            scores = {}
            if needs_ic:
                scores["ic"] = targets.deviations.cosines(targets.demeaned(deviations), by_stock)
            if self.removes_mean:
                scores["cosine"] = scores["ic"]
            else:
                counted = targets.counted & ~np.isnan(predicted)
                scores["cosine"] = targets.returns.cosines(np.where(counted, predicted, 0), by_stock)
            if "rank_ic" in metrics:
                scores["rank_ic"] = targets.ranks.cosines(targets.demeaned(ranks), by_stock)
            if "factor_return" in metrics:
                scores["factor_return"] = targets.factor_return(deviations, scores["ic"])
            return {metric: scores[metric] for metric in metrics}

        distinct = {targets: under(targets) for targets in set(self._by_treatment.values())}
        return {treatment: distinct[targets] for treatment, targets in self._by_treatment.items()}

    @cached_property
    def _scored(self) -> np.ndarray:
        return np.ascontiguousarray(self.allowed & ~np.isnan(self.targets))

    @cached_property
    def _by_treatment(self) -> dict[str, "_Targets"]:
        """Treatments that leave out the same cells of these periods share their targets."""
        present = np.bitwise_or.reduce(self.doubts, None)
        by_bits: dict[int, _Targets] = {}
        by_treatment = {}
        for treatment in self.treatments:
            left_out = present & bits_of(TREATMENTS[treatment])
            if left_out not in by_bits:
                counted = self._scored & (self.doubts & left_out == 0)
                counted &= count(counted) >= MIN_STOCKS
                by_bits[left_out] = _Targets(self.targets, self.doubts, counted, not left_out, self.neutral)
            by_treatment[treatment] = by_bits[left_out]
        return by_treatment


class Target:
    """What predictions are compared with: `values` that are zero where a stock does not count, and their `lengths`."""

    def __init__(self, values: np.ndarray, dtype: type = float) -> None:
        self.lengths = length(values)[:, 0]
        self._values: np.ndarray = values.astype(dtype, copy=False)

    def cosines(self, predicted: np.ndarray, by_stock: bool = False) -> PeriodScores:
        """`predicted` is zero in the same cells. A period with no target is NaN, and one with no prediction zero."""
        target = self._values.astype(float, copy=False)
        over_predicted, over_target = reciprocal(length(predicted)[:, 0]), reciprocal(self.lengths)
        cosines = inner(predicted, target) * over_predicted * over_target
        values = np.where(self.lengths > 0, cosines, np.nan)
        if not by_stock:
            return PeriodScores(values)
        # A stock's influence is the derivative of Σ w p y / √(Σ w p² · Σ w y²) in its weight w, at w = 1.
        overlaps = (over_predicted * over_target) @ (predicted * target)
        shares = (cosines * over_predicted**2) @ predicted**2 + (cosines * over_target**2) @ target**2
        return PeriodScores(values, overlaps - shares / 2)


@dataclass(eq=False)
class _Targets:
    """The forward returns under one treatment, in each form that a metric needs.

    Attributes:
        counted: The cells that count.
        counts_all: Whether the treatment leaves out none of the scored cells.
    """

    forward_returns: np.ndarray
    doubts: np.ndarray
    counted: np.ndarray
    counts_all: bool
    neutral: Neutraliser

    def demeaned(self, deviations: np.ndarray) -> np.ndarray:
        """Values that have a mean of zero over the scored cells, demeaned again over those that count."""
        return deviations if self.counts_all else demean(deviations, self.counted)

    @cached_property
    def returns(self) -> Target:
        return Target(np.where(self.counted, self.neutral(self.forward_returns, self.counted), 0))

    @cached_property
    def deviations(self) -> Target:
        return Target(demean(self.neutral(self.forward_returns, self.counted)))

    @cached_property
    def ranks(self) -> Target:
        """float32 holds ranks exactly, in half the memory."""
        return Target(centred_rank(self.neutral(self.forward_returns, self.counted)), np.float32)

    def factor_return(self, deviations: np.ndarray, ic: PeriodScores) -> PeriodScores:
        """The IC of the predictions' `deviations`, times the standard deviation of the returns."""
        target, counted = self._tamed
        if target is not self.deviations:
            ic = target.cosines(demean(deviations, counted))
        return PeriodScores(ic.values * target.lengths / np.sqrt(count(counted)[:, 0].clip(min=1), dtype=float))

    @cached_property
    def _tamed(self) -> tuple[Target, np.ndarray]:
        """One absurd price would set the factor return's whole interval, so undone spikes go, and rises are capped."""
        is_undone = self.doubts & bits_of((Doubt.SPIKE, Doubt.REBOUND)) != 0
        if not (self.counted & (is_undone | (self.forward_returns > LARGEST_RISE))).any():
            return self.deviations, self.counted
        counted = self.counted & ~is_undone
        return Target(demean(self.neutral(np.minimum(self.forward_returns, LARGEST_RISE), counted))), counted
