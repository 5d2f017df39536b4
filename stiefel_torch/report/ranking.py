"""The page of a `rank` run."""

from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.engine.canonical import NEGLIGIBLE
from stiefel_torch.report import charts
from stiefel_torch.report.page import data_name, render
from stiefel_torch.validation.significance import Estimate
from stiefel_torch.workflows.runs.folder import SavedRun

_METRICS = {"spearman": "Spearman", "ndcg": "NDCG"}
_LOADINGS_SHOWN = 8


def ranking_page(
    run: SavedRun, scores: pd.DataFrame, loadings: pd.DataFrame | None = None, betas: pd.DataFrame | None = None
) -> str:
    """The tables are the run's own. There are `loadings` and `betas` only if `stiefel` ran."""
    metrics, config = run.metrics, run.config
    source, *summary = metrics["data"]["lines"]
    methods = [entry["method"] for entry in metrics["leaderboard"]]
    factors = []
    if loadings is not None and betas is not None:
        loadings = loadings.drop(columns="feature").set_axis(metrics["data"]["features"])  # as read, not as neutralised
        factors = _factors(loadings, betas.set_index("period"))
    return render(
        "ranking.html",
        run,
        config,
        metrics=metrics,
        summary=[f"Source: {name}" if (name := data_name(config)) else source, *summary],
        periods=scores[scores["method"] == methods[0]].to_dict("records"),
        through_time=_through_time(scores, methods),
        factors=factors,
    )


def _through_time(scores: pd.DataFrame, methods: list[str]) -> dict[str, dict[str, Any]]:
    names = scores["period"].unique()
    if not scores["scored_rows"].any():
        return {}
    found, ticks = {}, dict(enumerate(names))
    for metric, title in _METRICS.items():
        table = scores.pivot(index="period", columns="method", values=metric).loc[names, methods]
        found[title] = {
            "each": charts.lines({method: table[method].to_numpy() for method in methods}, ticks),
            "cumulative": charts.lines({method: table[method].cumsum().to_numpy() for method in methods}, ticks),
            "rows": table.astype(object).where(table.notna(), None).to_numpy().tolist(),
        }
    return found


def _factors(loadings: pd.DataFrame, betas: pd.DataFrame) -> list[dict[str, Any]]:
    """The columns of A that the data determine."""
    sizes = (betas**2).sum()
    factors = []
    for name in sizes.index[np.sqrt(sizes) > NEGLIGIBLE * np.sqrt(sizes.max())]:
        ordered = list(loadings[name].sort_values(key=np.abs, ascending=False, kind="stable").items())
        beta = charts.bars({"beta": [Estimate(each) for each in betas[name]]}, betas.index.tolist())
        factors.append(
            {
                "share": sizes[name] / sizes.sum(),
                "positive": (betas[name] > 0).mean(),
                "largest": ordered[:_LOADINGS_SHOWN],
                "others": ordered[_LOADINGS_SHOWN:],
                "beta": beta,
            }
        )
    return factors
