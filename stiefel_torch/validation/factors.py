"""What a model's leading factors did on held-out data, as one table for the report and for TensorBoard.

Each refit finds its own factors, and each is scored where that refit was. They are then matched to the final fit's,
which give them their numbers and their signs.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from stiefel_torch.engine.canonical import NEGLIGIBLE
from stiefel_torch.maths.cross_section import percentile, z_score
from stiefel_torch.methods.factors import Basis, matched
from stiefel_torch.validation.significance import Estimate, estimate
from stiefel_torch.validation.views.timeline import Timeline

SHOWN = 4
MEASURED = 6  # in each refit, since factors of like importance change places
_BINS = 10
_MOST_CELLS = 50_000  # that a refit's bends are measured on


def measurements(values: np.ndarray, scores: np.ndarray, ics: np.ndarray) -> dict[str, np.ndarray]:
    """What a refit records, beside its model's arrays.

    Args:
        values: (factors, periods, stocks), NaN for none.
        scores: (periods, stocks).
        ics: (factors, horizons, periods).
    """
    step = min(1 + scores.size // _MOST_CELLS, len(scores))
    is_known = ~np.isnan(values[0, ::step]) & ~np.isnan(scores[::step])
    standard = z_score(scores[::step], is_known)[is_known]
    places = percentile(np.where(is_known, values[:, ::step], np.nan))[:, is_known]
    bins = ((places + 0.5) * _BINS).astype(int)
    bends = [(np.bincount(own, standard, _BINS), np.bincount(own, minlength=_BINS)) for own in bins]
    return {"factor_ics": ics, "factor_bends": np.array(bends, float)}


def factor_table(
    final: Basis,
    inputs: Sequence[str],
    refits: Sequence[Mapping[str, np.ndarray]],
    horizons: Sequence[int],
    time: Timeline | None,
    span: int = 1,
) -> pd.DataFrame:
    """Rows of `factor`, `view`, `label`, `mean`, `low` and `high`. docs/details/runs.md lists the views.

    Args:
        final: The factors of the last fit.
        inputs: The names of what they load on.
        refits: Each refit's arrays, with its `measurements`, in order of time.
        horizons: Those of the ICs.
        time: The refits' periods, if there are any.
        span: How many periods the shortest target spans.
    """
    rows = []
    counterparts = [matched(final.loadings, _measured_loadings(Basis.from_arrays(own))) for own in refits]
    for position in np.flatnonzero(final.importance[:SHOWN] > NEGLIGIBLE**2).tolist():
        views: dict[str, Mapping[str, Estimate]] = {
            "summary": _plain(final.summary().iloc[position].astype(float)),
            "loading": _plain(pd.Series(final.loadings[:, position], inputs)),
        }
        if time is not None:
            own = [(order[position], cosines[position]) for order, cosines in counterparts]
            views |= _held_out_views(refits, own, horizons, time, span)
        rows += [
            (position + 1, view, label, figure.mean, figure.low, figure.high)
            for view, figures in views.items()
            for label, figure in figures.items()
        ]
    table = pd.DataFrame(rows, columns=["factor", "view", "label", "mean", "low", "high"])
    return table.astype({"factor": int, "view": str, "label": str, "mean": float, "low": float, "high": float})


def _measured_loadings(basis: Basis) -> np.ndarray:
    """Zero for the factors that only complete the basis."""
    return (basis.loadings * (basis.importance > NEGLIGIBLE**2))[:, :MEASURED]


def _held_out_views(
    refits: Sequence[Mapping[str, np.ndarray]],
    counterparts: Sequence[tuple[int, float]],
    horizons: Sequence[int],
    time: Timeline,
    span: int,
) -> dict[str, Mapping[str, Estimate]]:
    """Those of one factor. `counterparts` has its position in each refit, and its cosine with the factor there."""
    ics, bends = [], []
    for refit, (position, cosine) in zip(refits, counterparts, strict=True):
        sign = -1 if cosine < 0 else 1
        has_counterpart = cosine != 0
        ics.append(refit["factor_ics"][position] * (sign if has_counterpart else np.nan))
        bends.append(refit["factor_bends"][position, :, ::sign] * has_counterpart)
    by_horizon, (totals, counts) = np.hstack(ics), np.sum(bends, axis=0)
    return {
        "refit": _plain(pd.Series([abs(cosine) for _, cosine in counterparts], range(1, len(refits) + 1))),
        "bend": _plain(pd.Series(totals / counts.clip(min=1), range(1, _BINS + 1))[counts > 0]),
        "horizon": {
            str(horizon): estimate(series, max(horizon, span))
            for horizon, series in zip(horizons, by_horizon, strict=True)
        },
        f"by {time.unit}": time.estimates(by_horizon[0], span),
    }


def _plain(values: pd.Series) -> dict[str, Estimate]:
    return {str(label): Estimate(float(value)) for label, value in values.items()}
