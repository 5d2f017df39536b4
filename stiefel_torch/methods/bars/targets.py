"""What the channel models are trained to predict."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.goals import ForecastSettings
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.inputs.panel import PanelInputs, group_codes
from stiefel_torch.maths.components import shared_components
from stiefel_torch.maths.cross_section import count, mean, neutralise, unit
from stiefel_torch.maths.time_series import past_betas
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.start import block_ridge

SLOWER = 5  # each horizon may borrow from one this many times as long: for a day, a week
_SLOWER_WEIGHTS = (0.0, 0.25, 0.5, 1.0)
_RANK_SCALE = 1.3  # tanh(y / (this · mean |y|)) is close to the centred rank of a fat-tailed y
_WHITENING_PERIODS = 500  # about two years: what stocks share changes, and takes about that long to measure


class Exposures(NamedTuple):
    """What targets and scores are neutral to beside the mean: `betas` (dates, stocks), and the codes of `groups`."""

    betas: Tensor | None
    groups: np.ndarray | None


def exposures_of(data: PanelInputs, settings: ModelSettings) -> Exposures | None:
    """Those that the settings ask for, with betas for one more date than `data` have; None leaves the market in."""
    groups = group_codes(data.panel, settings)
    if settings.market_removal == "none" and groups is None:
        return None
    return Exposures(past_betas(data.returns, settings.depth) if settings.market_removal == "beta" else None, groups)


class TargetTransform:
    """Turns returns (periods, stocks) into targets with a mean square of one in each period, and zero where missing.

    Half of a target is the return, and half a smooth rank of it, which serves both IC and rank IC. What stocks share is
    then cut towards the size of the noise: it takes few independent values, so a fit would mostly learn its luck.

    Args:
        one_period: The returns of single periods, in which the shared components are found.
        exposures: What to be neutral to.
        settings: `whitening` and `noise_edge` are read.
    """

    def __init__(self, one_period: Tensor, exposures: Exposures | None, settings: ForecastSettings) -> None:
        periods, stocks = one_period.shape
        self._exposures = exposures
        # Where stocks outnumber periods, a return that persists is itself a component, and must not be cut.
        self._share_cut = min(1.0, periods / stocks) if isinstance(settings.whitening, str) else settings.whitening
        spans = self._half_ranked(one_period).tensor_split(max(1, round(periods / _WHITENING_PERIODS)))
        self._components = [shared_components(span, settings.noise_edge) for span in spans]

    def __call__(self, returns: Tensor) -> Tensor:
        values, missing = self._half_ranked(returns), returns.isnan()
        for span, components in zip(values.tensor_split(len(self._components)), self._components, strict=True):
            components.remove(span, self._share_cut * components.strength)
        return self._neutral_unit(values.masked_fill_(missing, torch.nan)) * count(~missing).sqrt()

    def _half_ranked(self, returns: Tensor) -> Tensor:
        values = self._neutral_unit(returns)
        mean_size = mean(values.abs(), ~returns.isnan())
        smooth_ranks = (values / (_RANK_SCALE * mean_size)).tanh_().nan_to_num_()
        return values + unit(smooth_ranks)

    def _neutral_unit(self, values: Tensor) -> Tensor:
        neutral = values if self._exposures is None else neutralise(values, *self._exposures)
        return unit(neutral.nan_to_num())


def slower_weight(examples: Examples, slower: Tensor) -> float:
    """How much of the `slower` target to add to that of `examples`; each has one output.

    A slow effect shows more clearly in a longer return, but a fast one is blurred. The weight is the one whose ridge
    best predicts the examples' own target, on blocks of periods that it was not fitted on.
    """
    mixed = examples.targets + slower * slower.new_tensor(_SLOWER_WEIGHTS)[:, None]
    ridge = block_ridge(replace(examples, targets=mixed, mask=examples.mask.expand_as(mixed)))
    return _SLOWER_WEIGHTS[int(ridge.held_out[:, 0].argmax())]
