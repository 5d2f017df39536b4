"""The scores of a few periods, which are small enough to stay in the processor's cache."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.data.doubts import TREATMENTS, Doubt, bits_of
from stiefel_torch.data.market.calendars import count_rows
from stiefel_torch.engine.market import neutralise
from stiefel_torch.inputs.returns import LARGEST_RISE
from stiefel_torch.validation.metrics import PeriodScores, Target, centred_ranks

Scores = dict[tuple[str, str], PeriodScores]  # by treatment and metric

_LARGEST = 1e100  # past this a square would overflow, and a value already sets its period's direction alone


@dataclass
class Block:
    """A few periods' targets, prepared once for all the methods. Arrays are (periods, stocks).

    Attributes:
        target: The forward returns, NaN for missing.
        allowed: Who may be scored, given a target.
        doubted: Each target's doubts, as bits.
        treatments: The names of those to score under.
        centred: Whether the cosine is taken without each period's mean.
        betas: (stocks, periods), if both sides are to be neutral to them.
        groups: The same for the stocks' group codes.
    """

    target: np.ndarray
    allowed: np.ndarray
    doubted: np.ndarray
    treatments: Sequence[str]
    centred: bool
    betas: Tensor | None
    groups: Tensor | None

    def score(self, predicted: np.ndarray, metrics: Sequence[str], by_stock: bool) -> Scores:
        values = self._neutral(predicted, self._scored)
        ranks = centred_ranks(values) if "rank_ic" in metrics else values
        filled, scores = self._filled(values, self.centred), {}
        for name in self._kept:
            cosine = self._cosine_targets[name].cosines(filled, by_stock)
            scores[name, "cosine"] = cosine
            if "ic" in metrics or "factor_return" in metrics:
                plain, capped = self._centred_targets[name]
                ic = cosine if self.centred else plain.cosines(self._filled(values, centred=True), by_stock)
                slope = (ic if capped is plain else capped.cosines(filled)).values * capped.spread
                scores[name, "ic"], scores[name, "factor_return"] = ic, PeriodScores(slope)
            if "rank_ic" in metrics:
                scores[name, "rank_ic"] = self._rank_targets[name].cosines(ranks, by_stock)
        return {(name, metric): scores[self._alike[name], metric] for name in self.treatments for metric in metrics}

    @cached_property
    def _scored(self) -> np.ndarray:
        return np.ascontiguousarray(self.allowed & ~np.isnan(self.target))

    @cached_property
    def _returns(self) -> np.ndarray:
        """The targets, with zero for missing."""
        values = np.clip(self.target, -_LARGEST, _LARGEST, order="C")
        values[np.isnan(values)] = 0
        return values

    @cached_property
    def _alike(self) -> dict[str, str]:
        """For each treatment, the first that leaves out the same cells of this block. Only those are scored."""
        present, first = np.bitwise_or.reduce(self.doubted, None), dict[int, str]()
        return {name: first.setdefault(present & bits_of(TREATMENTS[name]), name) for name in self.treatments}

    @cached_property
    def _kept(self) -> dict[str, np.ndarray]:
        """The cells that count under each treatment. One stock's cosine is only a sign, so a period needs two."""
        kept = {name: self._scored & self._free_of(TREATMENTS[name]) for name in set(self._alike.values())}
        for cells in kept.values():
            cells[count_rows(cells) < 2] = False
        return kept

    @cached_property
    def _cosine_targets(self) -> dict[str, Target]:
        return {name: self._target(self._returns, kept, self.centred) for name, kept in self._kept.items()}

    @cached_property
    def _centred_targets(self) -> dict[str, tuple[Target, Target]]:
        """For the IC, and for the factor return. One absurd price would set the latter's whole interval, so it leaves
        out spikes that are undone, and caps rises."""
        targets, lasting = {}, self._free_of((Doubt.SPIKE, Doubt.REBOUND))
        for name, kept in self._kept.items():
            plain = self._cosine_targets[name] if self.centred else self._target(self._returns, kept, centred=True)
            capped = plain
            if (kept & ((self._returns > LARGEST_RISE) | ~lasting)).any():
                capped = self._target(np.minimum(self._returns, LARGEST_RISE), kept & lasting, centred=True)
            targets[name] = plain, capped
        return targets

    @cached_property
    def _rank_targets(self) -> dict[str, Target]:
        """float32 holds ranks exactly."""
        return {
            name: Target(centred_ranks(self._neutral(self._returns, kept)).astype(np.float32), kept, centred=True)
            for name, kept in self._kept.items()
        }

    def _free_of(self, causes: Iterable[Doubt]) -> np.ndarray:
        return self.doubted & bits_of(causes) == 0

    def _target(self, values: np.ndarray, kept: np.ndarray, centred: bool) -> Target:
        if self.betas is not None or self.groups is not None:
            values = np.nan_to_num(self._neutral(values, kept), copy=False)
        return Target(values, kept, centred)

    def _neutral(self, values: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """`values` less what betas and groups explain, and NaN where not `kept`."""
        values = np.clip(values, -_LARGEST, _LARGEST, dtype=float, order="C")
        values[~kept] = np.nan
        if self.betas is None and self.groups is None:
            return values
        return np.ascontiguousarray(neutralise(torch.from_numpy(values).T, self.betas, self.groups).numpy().T)

    def _filled(self, values: np.ndarray, centred: bool) -> np.ndarray:
        """With the neutral value for NaN: the period's mean, or zero where nothing is centred."""
        if not (missing := np.isnan(values)).any():
            return values
        filled = np.where(missing, 0.0, values)
        if centred and (missing & self._scored).any():
            return np.where(missing, (filled.sum(1) / count_rows(~missing).clip(1))[:, None], values)
        return filled
