"""From a backtest's forecasts to its Result."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.data.tables.table import RANK, Period
from stiefel_torch.methods.tables.metrics import TrueRanking, final_scores
from stiefel_torch.validation.metrics import PeriodScores
from stiefel_torch.validation.result import BETAS, LOADINGS, NOT_TESTED, SCORES, YES, Evidence, Result
from stiefel_torch.validation.sheet import ScoreSheet
from stiefel_torch.validation.significance import Estimate
from stiefel_torch.validation.splits import LATER_DATES, OTHER_STOCKS, Protocol, Split
from stiefel_torch.validation.tables import leaks
from stiefel_torch.validation.tables.books import SCORE, TRADED, books_of_table, units_of
from stiefel_torch.validation.tables.labels import Roles, ranks_among, roles, training_data
from stiefel_torch.validation.tables.study import Forecasts, Refit, Study
from stiefel_torch.validation.tables.wording import data_lines, held_out_lines
from stiefel_torch.validation.verdict import answers, verdict

METRICS = ("spearman", "ndcg")
PROTOCOLS = {"strict": LATER_DATES, "same_period": OTHER_STOCKS}
_TEMPLATE = TableSettings()

Predicted = Mapping[Period, Roles]
Scores = Mapping[Period, np.ndarray]  # one method's, for each row of each period


def result_of(study: Study, forecasts: Mapping[Refit, Forecasts], source: str) -> Result:
    """Score every refit of `study`. The answers are about the method with the best mean Spearman."""
    table, config = study.table, study.config
    periods = table.periods[study.splits[0].score_periods.start :]
    predicted = {period: roles(period, table.has_split, config) for period in periods}
    scores, by_period = {}, []
    for name in study.makers:
        own = [forecasts[Refit(name, split)] for split in range(len(study.splits))]
        edges = np.cumsum([len(period.ids) for period in periods])[:-1]
        scores[name] = dict(zip(periods, np.split(np.concatenate([each.scores for each in own]), edges), strict=True))
        choices, seconds = [text for each in own for text in each.choices], np.concatenate([e.seconds for e in own])
        by_period.append(_scored(study, name, predicted, scores[name]).assign(choice=choices, seconds=seconds))
    tables = {SCORES: pd.concat(by_period, ignore_index=True)}

    held_out = held_out_lines(study, predicted)
    horizon = max((config.windows.gap or 0) + 1, round(study.span or 1))
    protocol = Protocol(PROTOCOLS[config.protocol], " ".join(held_out), study.splits)
    result = judged(tables[SCORES], protocol, horizon)
    scored_rows = [
        (period.stocks.number - 1, each.scored.rows.tolist()) for period, each in predicted.items() if each.scored
    ]
    result.details |= {
        "protocol": config.protocol,
        "data": {"lines": data_lines(table, source), "features": list(table.features)},
        "leaderboard": _leaderboard(study, result.protocols[protocol.name], tables[SCORES]),
        "held_out": held_out,
        "caveats": [],
        "scored_rows_hash": sha256(repr(scored_rows).encode()).hexdigest(),
    }
    result.predictions = _predictions(predicted, scores, config.seed)
    tables |= {f"predictions/{name}.csv": each.drop(columns="score") for name, each in result.predictions.items()}
    if (last := forecasts.get(Refit("stiefel", len(study.splits) - 1))) is not None and last.arrays:
        tables |= _factor_tables(study, last.arrays)
    result.tables = tables
    if result.scores.empty:
        result.notes.append("No predicted period has labels to score. For a backtest, set an earlier windows.first.")
    elif config.protocol == "strict":
        result = _with_books(result, study, _traded(predicted, scores))
    return _with_caveats(result, study, predicted)


def judged(by_period: pd.DataFrame, protocol: Protocol, horizon: int) -> Result:
    """The Result of the rows of scores.csv. A `yes` allows for the leader's being the best of several."""
    periods = pd.Index(by_period["period"].unique())
    sheet, everything = ScoreSheet(protocol, periods, horizon=horizon), Split(range(0), range(len(periods)))
    means = (
        by_period.groupby("method", sort=False)["spearman"].mean().fillna(0).sort_values(ascending=False, kind="stable")
    )
    for name in means.index:
        own = by_period[by_period["method"] == name]
        sheet.add(
            everything, name, {(AS_READ, metric): PeriodScores(own[metric].to_numpy(float)) for metric in METRICS}
        )
    leader = means.index[0]
    evidence = {protocol.name: sheet.evidence(leader)}
    found = answers(evidence, leader, ["spearman"], NOT_TESTED, len(means))
    sentences = [verdict(evidence[protocol.name], leader, ["spearman"], len(means))]
    return Result("rank", leader, "spearman", evidence, sheet.table(), found, sentences, details={"horizon": horizon})


def _scored(study: Study, name: str, predicted: Predicted, scores: Scores) -> pd.DataFrame:
    rows = []
    for period, (guide, scored, _) in predicted.items():
        row = {"method": name, "period": period.name, "spearman": np.nan, "ndcg": np.nan, "scored_rows": 0}
        if scored is not None:
            ranks = ranks_among(period, scores[period], scored.rows, study.config.seed)
            truth = TrueRanking(scored.returns) if study.config.table.is_challenge else scored.truth  # normalised
            row.update(spearman=truth.spearman(ranks), ndcg=truth.ndcg(ranks), scored_rows=len(ranks))
        rows.append(row | {"guide_rows": 0 if guide is None else len(guide.rows)})
    return pd.DataFrame(rows)


def _leaderboard(study: Study, evidence: Evidence, by_period: pd.DataFrame) -> list[dict[str, Any]]:
    scored = by_period.dropna(subset="spearman")
    final, seconds = final_scores(scored) if len(scored) else None, by_period.groupby("method")["seconds"].sum()
    return [
        {
            "method": name,
            **{metric: asdict(own[metric]) for metric in METRICS},
            "behind": asdict(own.get("spearman_edge", Estimate())),
            "final_score": None if final is None else float(final[name]),
            "guide_rows": "fits" if study.method(name).fits_on_guide_rows else "selects",
            "seconds": float(seconds[name]),
        }
        for name, own in evidence.scores.items()
    ]


def _keys(chosen: Mapping[Period, np.ndarray], names: Sequence[str]) -> pd.DataFrame:
    """The period and id of the rows that are `chosen` by a mask."""
    ids = [period.ids[rows] for period, rows in chosen.items()]
    periods = pd.Series([period.name for period in chosen]).repeat(list(map(len, ids))).reset_index(drop=True)
    return pd.DataFrame(dict(zip(names, (periods, np.concatenate(ids)), strict=True)))


def _predictions(predicted: Predicted, scores: Mapping[str, Scores], seed: int) -> dict[str, pd.DataFrame]:
    """The challenge's template, with the scores beside the ranks."""
    written = {period: each.written for period, each in predicted.items()}
    keys, found = _keys(written, (_TEMPLATE.period, _TEMPLATE.id)), {}
    for name, own in scores.items():
        ranks = np.concatenate([ranks_among(period, own[period], rows, seed) for period, rows in written.items()])
        values = np.concatenate([own[period][rows] for period, rows in written.items()])
        found[name] = keys.assign(**{RANK: ranks, "score": values})
    return found


def _traded(predicted: Predicted, scores: Mapping[str, Scores]) -> pd.DataFrame:
    """The scored periods' rows. Those with no label are held too, since nobody knew that they would get none."""
    chosen = {}
    for period, each in predicted.items():
        if each.scored is not None:
            chosen[period] = period.test == period.test[each.scored.rows[0]]
    columns = {"label": {period: period.returns for period in chosen}} | {SCORE + k: own for k, own in scores.items()}
    values = {name: np.concatenate([own[at][rows] for at, rows in chosen.items()]) for name, own in columns.items()}
    return _keys(chosen, ("period", "stock")).assign(**values)


def _with_books(result: Result, study: Study, traded: pd.DataFrame) -> Result:
    span = round(study.span) if study.span else result.details["horizon"]
    terms = {"units": units_of(study.table.periods, study.config), "linked": study.table.ids_repeat, "span": span}
    result = replace(result, tables={**result.tables, TRADED: traded}, details=result.details | {"labels": terms})
    books = books_of_table(result, study.config)
    assert books is not None
    notes = []
    if not books.in_money and not study.config.table.is_challenge:
        unknown = "table.units to returns or percent" if terms["units"] == "normalised" else "data.periods_per_year"
        notes.append(f"No profit was worked out. If the target is a return, set {unknown}.")
    paid, sentences = result.answers | {"pays": books.pays}, [*result.verdict, books.sentence]
    return replace(result, books=books, answers=paid, verdict=sentences, notes=notes)


def _with_caveats(result: Result, study: Study, predicted: Predicted) -> Result:
    scored = [each.scored for each in predicted.values() if each.scored is not None]
    best = result.details["leaderboard"][0]["spearman"]["mean"] or 0.0
    caveats = [
        leaks.short_gap(study.span, study.config.windows.gap or 0),
        leaks.twins_among_guides(list(predicted.values())),
        leaks.target_among_features(scored, study.table.features, best),
    ]
    if result.answers["pays"] == YES and result.answers["forecasts"] != YES and len(study.makers) > 1:
        caveats.append("The leader was picked by scores that may be luck, so its profit may be luck too.")
    for sentence in filter(None, caveats):
        result = result.with_caveat(sentence)
    return result


def _factor_tables(study: Study, arrays: Mapping[str, np.ndarray]) -> dict[str, pd.DataFrame]:
    """The loadings (features, factors) and betas (periods, factors) of `stiefel`'s last fit."""
    history = training_data(study.table.periods[: study.splits[-1].fit_periods.stop], study.config.windows).history
    names = [f"factor {number + 1}" for number in range(len(arrays["beta"]))]
    periods = pd.Index([sample.stocks.period for sample in history], name="period")
    loadings = pd.DataFrame(arrays["A"], pd.Index(study.table.features, name="feature"), names)
    return {LOADINGS: loadings.reset_index(), BETAS: pd.DataFrame(arrays["beta"].T, periods, names).reset_index()}
