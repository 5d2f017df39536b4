"""What the channel models are trained to predict."""

from dataclasses import replace

import torch
from torch import Tensor

from stiefel_torch.config.goals import ForecastSettings
from stiefel_torch.engine.market import neutralise
from stiefel_torch.engine.model import unit
from stiefel_torch.methods.goals.components import shared_components
from stiefel_torch.methods.network_examples import Examples
from stiefel_torch.methods.network_ridge import fit_ridge

SLOWER = 5  # each horizon may borrow from one this many times as long: for a day, a week
_SLOWER_WEIGHTS = (0.0, 0.25, 0.5, 1.0)
_RANK_SCALE = 1.3  # tanh(y / (this · mean |y|)) is close to the centred rank of a fat-tailed y
_WHITENING_PERIODS = 500  # about two years: what stocks share changes, and takes about that long to measure


class Shaper:
    """Turns returns (stocks, periods) into targets with a mean square of one in each period, and zero where missing.

    Half of a target is the return, and half a smooth rank of it, which serves both IC and rank IC. What stocks share is
    then cut towards the size of the noise: it takes few independent values, so a fit would mostly learn its luck.

    Args:
        single: The returns of single periods, in which the shared components are found.
        exposures: The betas and groups to be neutral to, as `neutralise` takes them; None leaves the market in.
        settings: `whitening` and `noise_edge` are read.
    """

    def __init__(
        self, single: Tensor, exposures: tuple[Tensor | None, Tensor | None] | None, settings: ForecastSettings
    ) -> None:
        stocks, periods = single.shape
        self._exposures, self._blocks = exposures, max(1, round(periods / _WHITENING_PERIODS))
        # Where stocks outnumber periods, a return that persists is itself a component, and must not be cut.
        self._share = min(1.0, periods / stocks) if isinstance(settings.whitening, str) else settings.whitening
        blocks = self._tamed(single).tensor_split(self._blocks, 1)
        self._components = [shared_components(block, settings.noise_edge) for block in blocks]

    def __call__(self, returns: Tensor) -> Tensor:
        values, missing = self._tamed(returns), returns.isnan()
        for block, components in zip(values.tensor_split(self._blocks, 1), self._components, strict=True):
            components.remove(block, self._share * components.strength)
        return self._neutral(values.masked_fill_(missing, torch.nan)) * (len(returns) - missing.sum(0)).sqrt()

    def _tamed(self, returns: Tensor) -> Tensor:
        values = self._neutral(returns)
        mean_size = values.abs().sum(0) / returns.isnan().logical_not_().sum(0)
        return values + unit((values / (_RANK_SCALE * mean_size)).tanh_().nan_to_num_(), 0)

    def _neutral(self, values: Tensor) -> Tensor:
        return unit((values if self._exposures is None else neutralise(values, *self._exposures)).nan_to_num(), 0)


def slower_weight(examples: Examples, slower: Tensor) -> float:
    """How much of the `slower` target to add to that of `examples`; each has one head.

    A slow effect shows more clearly in a longer return, but a fast one is blurred. The weight is the one whose ridge
    best predicts the examples' own target, on blocks of periods that it was not fitted on.
    """
    mixed = examples.targets + slower * slower.new_tensor(_SLOWER_WEIGHTS)[:, None]
    ridge = fit_ridge(replace(examples, targets=mixed, mask=examples.mask.expand_as(mixed)))
    return _SLOWER_WEIGHTS[int(ridge.held_out[:, 0].argmax())]
