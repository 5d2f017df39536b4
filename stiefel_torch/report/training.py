"""The page of a `train`, `baseline` or `sweep` run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from stiefel_torch.config.report import ReportSettings
from stiefel_torch.data.panel import Summary
from stiefel_torch.engine.market import remove_market
from stiefel_torch.report import charts
from stiefel_torch.report.model import model_section
from stiefel_torch.report.page import data_name, render
from stiefel_torch.report.timeline import timeline
from stiefel_torch.report.trading import trading_section
from stiefel_torch.validation.decay import decay
from stiefel_torch.validation.significance import Estimate, estimate
from stiefel_torch.validation.splits import IN_SAMPLE, LATER_DATES
from stiefel_torch.workflows.runs import storage
from stiefel_torch.workflows.runs.folder import SavedRun

_METRICS = {"cosine": "cosine", "rank_ic": "rank IC"}
_HORIZONS = (1, 2, 3, 5, 10, 21)


def training_page(run: SavedRun, settings: ReportSettings) -> str:
    metrics, config = run.metrics, run.config
    config["report"] = settings.model_dump()
    summary = Summary(**metrics["data"] | {"source": data_name(config) or metrics["data"]["source"]})
    held_out = [name for name, each in metrics["protocols"].items() if name != IN_SAMPLE and _was_scored(each)]
    daily = storage.unpack_table(run.read(storage.DAILY))
    through_time = {
        name: _through_time(daily[daily["protocol"] == name], name, metrics["horizon"], summary.periods_per_year)
        for name in held_out
        if name in (held_out[0], LATER_DATES)
    }
    trading = None
    if LATER_DATES in held_out:
        predictions, returns = (storage.unpack_table(run.read(name)) for name in (storage.PREDICTIONS, storage.RETURNS))
        through_time[LATER_DATES]["decay"] = _decay_chart(predictions, returns, metrics["market"], config["depth"])
        trading = trading_section(predictions, returns, settings, summary.periods_per_year)
    return render(
        "training.html",
        run,
        config,
        metrics=metrics,
        summary=summary.lines(),
        held_out=held_out,
        through_time=through_time,
        trading=trading,
        model=model_section(run, held_out),
    )


def _was_scored(protocol: Mapping[str, Any]) -> bool:
    return any(scores["cosine"]["periods"] for scores in protocol["scores"].values())


def _through_time(daily: pd.DataFrame, protocol: str, horizon: int, periods_per_year: float) -> dict[str, Any]:
    methods = daily["method"].unique()
    table = daily.pivot(index="date", columns="method", values=list(_METRICS))
    time = timeline(table.index, periods_per_year)

    own = {title: table[metric][methods[0]].to_numpy() for metric, title in _METRICS.items()}
    means = {title: time.estimates(values, horizon) for title, values in own.items()}
    # An interval for held-out stocks needs each stock's influence, which is not saved.
    grouped = {
        title: [each if protocol == LATER_DATES else Estimate(each.mean) for each in groups.values()]
        for title, groups in means.items()
    }
    cumulative = {
        title: charts.lines({method: np.nancumsum(table[metric][method]) for method in methods}, time.ticks)
        for metric, title in _METRICS.items()
    }
    return {
        "span": table.index[[0, -1]].astype(str).tolist(),
        "unit": time.unit,
        "later_half": estimate(own["cosine"][len(table) // 2 :], horizon),
        "cumulative": cumulative,
        "grouped": charts.bars(grouped, list(means["cosine"]), (charts.BLUE, charts.PALE_BLUE)),
    }


def _decay_chart(predictions: pd.DataFrame, returns: pd.DataFrame, market: str, depth: int) -> charts.Chart:
    predicted, earned = (torch.tensor(each.to_numpy().T) for each in (predictions, returns))
    horizons = [horizon for horizon in _HORIZONS if horizon <= max(1, len(returns) // 4)]
    residual = remove_market(earned, market, depth) if market == "beta" else earned
    found = decay(predicted, residual, horizons, centred=market != "none")
    series = {"that period alone": found.alone, "all periods up to it": found.summed}
    return charts.bars(series, [str(horizon) for horizon in horizons], (charts.BLUE, charts.PALE_BLUE))
