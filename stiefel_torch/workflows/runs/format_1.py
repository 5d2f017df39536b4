"""Runs of format 1, read as today's Result. Their scores stay as they were saved.

That format had no answers and no books, so they are worked out from what it did save. It had two layouts, of which a
ranking's is the one with a scores.csv.
"""

from typing import Any

import pandas as pd

from stiefel_torch.config.loading import with_changes
from stiefel_torch.config.ranking import DATA_KEYS, RankConfig
from stiefel_torch.config.run import RANDOM_SEARCH, TrainConfig
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.validation.readings import NOT_TESTED
from stiefel_torch.validation.result import BETAS, DAILY, LOADINGS, SCORE_COLUMNS, SCORES, Result
from stiefel_torch.validation.scores import PeriodScores, ScoreSheet
from stiefel_torch.validation.splits import Protocol, Split
from stiefel_torch.validation.tables.facts import PROTOCOLS
from stiefel_torch.validation.verdict import answers, verdict
from stiefel_torch.validation.views.profits import has_positions
from stiefel_torch.workflows.runs import record, storage
from stiefel_torch.workflows.runs.folder import SavedRun

# The settings that format 1 lacked, with the values that give the ranker that it had.
_AS_IT_WAS = {"stiefel.head": "linear", "stiefel.ridge_share": 0.0, "windows.refit_every": 1}
_DELETED_MOVES = (
    "This run is of format 1, whose reader deleted moves that looked like bad prices. They earn zero here, which can "
    "flatter a profit: train again to count them."
)


def load(run: SavedRun) -> Result:
    return _ranking(run) if run.has(SCORES) else _training(run)


def config_of(run: SavedRun) -> dict[str, Any]:
    """The run's settings, with those that came later filled in."""
    if not run.has(SCORES):
        return TrainConfig.parse(run.config).model_dump(exclude_none=True)
    data = {key: value for key, value in run.config["data"].items() if key in DATA_KEYS}
    return RankConfig.parse(with_changes(run.config, {"data": data, **_AS_IT_WAS})).model_dump(exclude_none=True)


def _training(run: SavedRun) -> Result:
    saved = run.metrics
    facts, protocols = record.read_facts(saved), record.read_protocols(saved)
    model = RANDOM_SEARCH if "draws" in saved["training"] else "stiefel"
    daily = storage.read_table(run, DAILY).rename(columns={"date": "period"})
    scores = daily.melt(["protocol", "method", "period"], var_name="metric").dropna().assign(treatment=AS_READ)
    result = Result(
        kind=saved["kind"],
        model=model,
        metric="cosine",
        horizon=saved["horizon"],
        protocols=protocols,
        scores=scores[SCORE_COLUMNS],
        answers=answers(protocols, model, ["cosine"], NOT_TESTED),
        verdict=[],
        facts=facts,
        config=config_of(run),
        predictions=storage.lazy_tables(run, {model: storage.PREDICTIONS} if run.has(storage.PREDICTIONS) else {}),
        market=record.read_market(run, facts),
        arrays=storage.read_arrays(run, storage.MODEL),
        refits=storage.read_arrays(run, storage.REFITS),
        tables=storage.lazy_tables(run, {DAILY: DAILY}),
        sweep=record.read_sweep(saved),
    ).traded()
    result.verdict = saved["verdict"]
    result.notes = [_DELETED_MOVES] * has_positions(result.books) + saved["notes"]
    return result


def _ranking(run: SavedRun) -> Result:
    """It saved too little for books."""
    from stiefel_torch.validation.tables.wording import SIMULATED_NOTE

    saved, config = run.metrics, config_of(run)
    by_period = storage.read_table(run, SCORES)
    periods, horizon = pd.Index(by_period["period"].unique()), config["windows"].get("gap", 0) + 1
    means = by_period.groupby("method", sort=False)["spearman"].mean().fillna(0)
    methods = means.sort_values(ascending=False, kind="stable").index

    def scores_of(method: str) -> dict[str, PeriodScores]:
        rows = by_period[by_period["method"] == method]
        return {metric: PeriodScores(rows[metric].to_numpy(float)) for metric in ("spearman", "ndcg")}

    name, meaning = PROTOCOLS[config["protocol"]], " ".join(saved["held_out"])
    all_periods = Protocol(name, meaning, [Split(range(0), range(len(periods)))])
    sheet = ScoreSheet(all_periods, periods, {method: [{AS_READ: scores_of(method)}] for method in methods}, 0, horizon)
    estimates = sheet.estimates(methods[0])
    estimates.fingerprint = Protocol(name, meaning).fingerprint  # its splits were not saved

    ranks = {method: f"predictions/{method}.csv" for method in config["methods"]}
    files = [file for file in (SCORES, LOADINGS, BETAS, *ranks.values()) if run.has(file)]
    return Result(
        kind="rank",
        model=methods[0],
        metric="spearman",
        horizon=horizon,
        protocols={name: estimates},
        scores=sheet.table(),
        answers=answers({name: estimates}, methods[0], ["spearman"], NOT_TESTED, len(methods)),
        verdict=[verdict(estimates, methods[0], ["spearman"], len(methods))],
        facts=record.read_facts(saved),
        config=config,
        notes=[] if "path" in config["data"] else [SIMULATED_NOTE],
        predictions=storage.lazy_tables(run, ranks),
        tables=storage.lazy_tables(run, {file: file for file in files}),
    )
