"""Well-known filters, in which entry k weighs the return k + 1 days back."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.baselines.regression import LagRegression, lag_regression
from stiefel_torch.methods.filters import FilterMethod

_PENALTIES = np.logspace(-3, 3, 25)  # that the ridge chooses among, over a lag's mean sum of squares


class FilterBaseline(FilterMethod):
    """A `FilterMethod` for the first horizon, whose settings are typed as a whole run's, with `[baseline]`."""

    settings: TrainConfig


class Reversal(FilterBaseline):
    """Minus the last return."""

    learns = False

    def fit(self, data: PanelInputs) -> Self:
        weights = np.zeros(self.settings.depth)
        weights[0] = -1
        return self.with_filter(weights)


class FadingReversal(FilterBaseline):
    """w_k = -1 / k."""

    learns = False

    def fit(self, data: PanelInputs) -> Self:
        return self.with_filter(-1 / np.arange(1, self.settings.depth + 1))


class Autoregression(FilterBaseline):
    """Least squares on the ten nearest lags."""

    def fit(self, data: PanelInputs) -> Self:
        nearest = torch.eye(self.settings.depth, min(10, self.settings.depth))
        return self.with_filter(_best_combination(lag_regression(data, self.settings), nearest))


class MeanAndMomentum(FilterBaseline):
    """The challenge's example: least squares on the mean of the last 5 returns, and of those over 20 days back."""

    def fit(self, data: PanelInputs) -> Self:
        lag = torch.arange(self.settings.depth)
        factors = torch.stack([lag < 5, lag >= 20], 1)
        return self.with_filter(_best_combination(lag_regression(data, self.settings), factors[:, factors.any(0)]))


class LagRidge(FilterBaseline):
    """Ridge on all lags. `baseline.ridge` is in units of the mean of XᵀX's diagonal."""

    def fit(self, data: PanelInputs) -> Self:
        regression = lag_regression(data, self.settings)
        path = regression.equations().path()
        unit, setting = path.variances.mean(), self.settings.baseline.ridge
        if isinstance(setting, str):
            alpha = path.likeliest(unit * _PENALTIES, float(regression.target_squares.sum()))
        else:
            alpha = unit * setting
        return self.with_filter(path.weights(np.array([alpha]))[0])


def _best_combination(regression: LagRegression, factors: Tensor) -> Tensor:
    """The least-squares filter among the combinations of the columns of `factors` (depth, factors)."""
    factors = factors.to(regression.cross)
    return factors @ regression.least_squares(factors)
