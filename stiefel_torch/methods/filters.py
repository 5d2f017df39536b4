"""Methods whose score is a weighted sum of a stock's past returns."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.engine.canonical import CanonicalForm
from stiefel_torch.inputs.panel import LARGEST_RISE, PanelInputs, group_codes
from stiefel_torch.inputs.shared import shared
from stiefel_torch.maths.cross_section import neutralise
from stiefel_torch.maths.lags import apply_filter
from stiefel_torch.maths.time_series import has_history, past_betas
from stiefel_torch.methods.panel import PanelMethod


class FilterMethod(PanelMethod):
    """S_t = Σ_k w_k R_(t-k), with w = A·beta. A subclass's `fit` sets `factors`, or returns `with_filter(w)`."""

    reads_doubts = False
    factors: CanonicalForm

    @property
    def filters(self) -> Tensor:
        """A·beta for each horizon: (horizons, depth)."""
        return (self.factors.a @ self.factors.beta).T

    def with_filter(self, weights: Tensor | np.ndarray) -> Self:
        """Take `weights` (depth,) as the one factor. Entry k weighs the return k + 1 periods back."""
        a = torch.as_tensor(weights).to("cpu", torch.float64)[:, None]
        self.factors = CanonicalForm(a, beta=a.new_ones(1, 1), determined=torch.tensor([True]))
        return self

    @property
    def lookback(self) -> int:
        return self.settings.depth

    @property
    def least_history(self) -> int:
        return self.settings.depth

    def predict(self, data: PanelInputs, output: int = 0) -> np.ndarray:
        """The filter of raw returns. Removing the day's mean would change no rank, but betas and groups do."""
        settings, (dates, stocks) = self.settings, data.panel.returns.shape
        scores = torch.empty(dates + 1, stocks, dtype=torch.float64)
        scores[: settings.depth] = torch.nan
        if dates < settings.depth:
            return scores.numpy()
        returns, too_new, betas = _filter_inputs(data, settings.depth, settings.min_history, settings.market_removal)
        groups = group_codes(data.panel, settings)
        predicted = apply_filter(returns, self.filters[output], out=scores[settings.depth :])
        if too_new is not None:
            predicted.masked_fill_(too_new, torch.nan)
        if betas is not None or groups is not None:
            predicted.copy_(neutralise(predicted, betas, groups))
        return scores.numpy()

    def lag_shapes(self) -> dict[str, np.ndarray]:
        """The columns of A that the data determine. The others only complete an orthonormal set."""
        columns = self.factors.a.T[self.factors.determined].numpy()
        return {f"column {number} of A": column for number, column in enumerate(columns, start=1)}

    def arrays(self) -> dict[str, np.ndarray]:
        a, beta, determined = self.factors
        return {"A": a.numpy(), "beta": beta.numpy(), "determined": determined.numpy()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        self.factors = CanonicalForm(*(torch.tensor(arrays[name]) for name in ("A", "beta", "determined")))
        return self


class _FilterInputs(NamedTuple):
    """The returns with zero for missing; who has too little history; and the betas to be neutral to."""

    returns: Tensor
    too_new: Tensor | None
    betas: Tensor | None


@shared
def _filter_inputs(data: PanelInputs, depth: int, min_history: float, market: str) -> _FilterInputs:
    returns = data.returns
    largest = float(returns.amax())  # NaN if any is missing
    gaps = math.isnan(largest)
    too_new = ~has_history(returns, depth, min_history) if gaps else None
    if data.panel.summary.layout != "challenge" and (gaps or largest > LARGEST_RISE):
        returns = returns.clamp_max(LARGEST_RISE)
    # Laid out as the scores are, betas are summed in one order, whether or not a later row has a gap.
    betas = past_betas(returns, depth)[depth:].contiguous() if market == "beta" else None
    return _FilterInputs(returns.nan_to_num() if gaps else returns, too_new, betas)
