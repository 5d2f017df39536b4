"""What a result's model learnt, and whether its refits agree."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from stiefel_torch.engine.canonical import NEGLIGIBLE, canonical_form
from stiefel_torch.maths.cross_section import unit
from stiefel_torch.validation.result import FACTORS, Result
from stiefel_torch.validation.significance import Estimate
from stiefel_torch.validation.views.timeline import table_timeline


class LagWeights(NamedTuple):
    """`weights` (depth,) from the fit on all the data, and the same of any `refits` (splits, depth), of length one."""

    weights: np.ndarray
    refits: np.ndarray | None = None

    @property
    def agreement(self) -> tuple[float, float] | None:
        """The median and the lowest of the refits' cosines with the weights."""
        if self.refits is None:
            return None
        cosines = self.refits @ self.weights
        return float(np.median(cosines)), float(cosines.min())


class LagFactor(NamedTuple):
    """A column of a filter's A, its `beta` for each horizon, and its `share` of the squared betas."""

    lags: LagWeights
    beta: list[float]
    share: float


class TableFactor(NamedTuple):
    """A column of a ranker's A.

    Attributes:
        loadings: By feature, the largest in size first.
        beta: Its mean in each `unit` of the past periods.
        share: Its share of the squared betas.
        positive: The share of the periods in which its beta is above zero.
    """

    loadings: pd.Series
    beta: dict[str, Estimate]
    unit: str
    share: float
    positive: float


class ShownFactor(NamedTuple):
    """A leading factor of a model of channels or features. All that follows `loadings` is of held-out data, if any.

    Attributes:
        loadings: By input, the largest in size first.
        refits: Its cosine with its counterpart in each refit.
        bend: The mean z-score in each tenth of the stocks, by the factor.
        by_horizon: Its IC.
        by_time: The same at the first horizon, in each `unit` of time.
    """

    number: int
    importance: float
    steadiness: float
    steady: bool
    loadings: pd.Series
    refits: list[float]
    bend: dict[str, Estimate]
    by_horizon: dict[str, Estimate]
    by_time: dict[str, Estimate]
    unit: str

    @property
    def title(self) -> str:
        return f"Factor {self.number}" + ("" if self.steady else " (noise)")


def shown_factors(result: Result) -> list[ShownFactor]:
    """The steady ones among the leading factors, and the first of the others."""
    if FACTORS not in result.tables:
        return []
    shown: list[ShownFactor] = []
    for number, rows in result.tables[FACTORS].dropna(subset="mean").groupby("factor"):
        views: dict[str, dict[str, Estimate]] = defaultdict(dict)
        for row in rows.to_dict("records"):
            low, high = (None if pd.isna(row[end]) else row[end] for end in ("low", "high"))
            views[row["view"]][row["label"]] = Estimate(row["mean"], low=low, high=high)
        means = {view: part.set_index("label")["mean"] for view, part in rows.groupby("view")}
        by_time = next((view for view in views if view.startswith("by ")), "")
        importance, steadiness, steady = means["summary"]
        if steady or all(factor.steady for factor in shown):
            loadings = means["loading"].sort_values(key=np.abs, ascending=False, kind="stable")
            held_out = list(means.get("refit", [])), views["bend"], views["horizon"], views[by_time], by_time[3:]
            shown.append(ShownFactor(number, importance, steadiness, bool(steady), loadings, *held_out))
    return shown


def is_filter(result: Result) -> bool:
    """Whether the model's forecast is a weighted sum of past returns, whose weights the result holds."""
    return "determined" in result.arrays


def filter_weights(result: Result, protocol: str | None = None) -> LagWeights:
    """A·beta for the first horizon, beside that of each of the protocol's refits."""
    refits = result.refits.get(protocol or "")
    weights = unit(result.arrays["A"] @ result.arrays["beta"][:, 0])
    return LagWeights(weights, None if refits is None else unit(refits[:, 0]))


def lag_factors(result: Result, protocol: str | None = None) -> list[LagFactor]:
    """The columns of A that the data determine. With one horizon that is only the filter, so there are none."""
    a, beta, refits = result.arrays["A"], result.arrays["beta"], result.refits.get(protocol or "")
    if beta.shape[1] == 1:
        return []
    columns = None if refits is None else refitted_columns(a, refits)
    shares = (beta**2).sum(1) / (beta**2).sum()
    return [
        LagFactor(LagWeights(a[:, k], None if columns is None else columns[:, k]), beta[k].tolist(), shares[k])
        for k in np.flatnonzero(result.arrays["determined"])
    ]


def table_factors(loadings: pd.DataFrame, betas: pd.DataFrame) -> list[TableFactor]:
    """The factors that the data determine, from `loadings` (features, factors) and `betas` (periods, factors)."""
    sizes, time = (betas**2).sum(), table_timeline(betas.index)
    return [
        TableFactor(
            loadings[name].sort_values(key=np.abs, ascending=False, kind="stable"),
            {group: Estimate(beta.mean) for group, beta in time.estimates(betas[name].to_numpy()).items()},
            time.unit,
            sizes[name] / sizes.sum(),
            (betas[name] > 0).mean(),
        )
        for name in sizes.index[np.sqrt(sizes) > NEGLIGIBLE * np.sqrt(sizes.max())]
    ]


def refitted_columns(a: np.ndarray, refits: np.ndarray) -> np.ndarray:
    """Each refit's own version of the columns of `a` (depth, factors), as (splits, factors, depth).

    `refits` holds filters (splits, horizons, depth). Columns are paired by their order of contribution, and signed to
    agree with `a`. One that a refit does not determine is zero.
    """
    forms = [canonical_form(torch.tensor(filters), a.shape[1]) for filters in refits]
    columns = np.stack([(form.a * form.determined).T.numpy() for form in forms])
    return columns * np.where((columns * a.T).sum(-1, keepdims=True) < 0, -1, 1)
