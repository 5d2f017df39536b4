"""A ranking's refits as the tables that its run saves. docs/details/runs.md says what each holds."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.data.tables.table import RANK
from stiefel_torch.methods.tables.base import Samples
from stiefel_torch.methods.tables.metrics import final_scores
from stiefel_torch.validation.dataset import Outcome, Refit
from stiefel_torch.validation.result import BETAS, LOADINGS, Standing
from stiefel_torch.validation.significance import Estimate
from stiefel_torch.validation.tables.books import SCORE
from stiefel_torch.validation.tables.labels import PredictedPeriod

Periods = Sequence[PredictedPeriod]
ByPeriod = list[np.ndarray]  # for each predicted period, a value for each of its rows

_TEMPLATE = TableSettings()  # the challenge's names of columns


def split_rows(values: np.ndarray, periods: Periods) -> ByPeriod:
    """The values of all the periods' rows, period by period."""
    ends = np.cumsum([len(predicted.period.ids) for predicted in periods])
    return np.split(values, ends[:-1])


def split_by_period(refits: Sequence[Refit], periods: Periods) -> ByPeriod:
    """A method's scores from all its refits."""
    return split_rows(np.concatenate([refit.predictions for refit in refits if refit.predictions is not None]), periods)


def scores_by_period(outcome: Outcome, periods: Periods) -> pd.DataFrame:
    """scores.csv: a row for each method and predicted period. A refit's time is spread evenly over its periods."""
    (by_method,) = outcome.refits.values()
    tables = []
    for method, refits in by_method.items():
        columns = {
            "method": method,
            "period": [predicted.period.name for predicted in periods],
            "spearman": np.concatenate([refit.scores[AS_READ]["spearman"].values for refit in refits]),
            "ndcg": np.concatenate([refit.scores[AS_READ]["ndcg"].values for refit in refits]),
            "scored_rows": [len(predicted.scored.rows) if predicted.scored else 0 for predicted in periods],
            "guide_rows": [len(predicted.guide.rows) if predicted.guide else 0 for predicted in periods],
            "choice": [choice for refit in refits for choice in refit.choices],
            "seconds": [refit.seconds / len(refit.choices) for refit in refits for _ in refit.choices],
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def leaderboard(outcome: Outcome, by_period: pd.DataFrame) -> list[Standing]:
    (protocol,) = outcome.estimates.values()
    scored = by_period.dropna(subset="spearman")
    final = final_scores(scored) if len(scored) else None
    seconds = by_period.groupby("method")["seconds"].sum()
    return [
        Standing(
            method,
            scores["spearman"],
            scores["ndcg"],
            behind=scores.get("spearman_edge", Estimate()),
            final_score=None if final is None else float(final[method]),
            guide_rows="fits" if outcome.methods[method].fits_on_guide_rows else "selects",
            seconds=float(seconds[method]),
        )
        for method, scores in protocol.scores.items()
    ]


def predictions(periods: Periods, scores: Mapping[str, ByPeriod]) -> dict[str, pd.DataFrame]:
    """For each method, the challenge's template, with the scores beside the ranks."""
    written = [predicted.written for predicted in periods]
    keys = _keys(periods, written, _TEMPLATE.period, _TEMPLATE.id)
    tables = {}
    for method, by_period in scores.items():
        places = [
            predicted.places_among(values, predicted.written)
            for predicted, values in zip(periods, by_period, strict=True)
        ]
        tables[method] = keys.assign(**{RANK: np.concatenate(places), "score": _chosen(by_period, written)})
    return tables


def traded_rows(periods: Periods, scores: Mapping[str, ByPeriod]) -> pd.DataFrame:
    """The scored periods' rows. Those with no label are held too, since nobody knew that they would get none."""
    held = []
    for period, _, scored, *_ in periods:
        like_the_scored = period.test == period.test[scored.rows[0]] if scored else np.zeros_like(period.test)
        held.append(like_the_scored)
    columns = {"label": [predicted.period.returns for predicted in periods]}
    columns |= {SCORE + method: by_period for method, by_period in scores.items()}
    values = {name: _chosen(by_period, held) for name, by_period in columns.items()}
    return _keys(periods, held, "period", "stock").assign(**values)


def factor_tables(
    arrays: Mapping[str, np.ndarray], features: Sequence[str], history: Samples
) -> dict[str, pd.DataFrame]:
    """The loadings (features, factors) and the betas (periods, factors) of a fit of `stiefel` on `history`."""
    factors = [f"factor {number + 1}" for number in range(len(arrays["beta"]))]
    periods = pd.Index([sample.stocks.period for sample in history], name="period")
    loadings = pd.DataFrame(arrays["A"], pd.Index(features, name="feature"), factors)
    betas = pd.DataFrame(arrays["beta"].T, periods, factors)
    return {LOADINGS: loadings.reset_index(), BETAS: betas.reset_index()}


def _chosen(by_period: ByPeriod, masks: ByPeriod) -> np.ndarray:
    return np.concatenate([values[mask] for values, mask in zip(by_period, masks, strict=True)])


def _keys(periods: Periods, masks: ByPeriod, period_column: str, id_column: str) -> pd.DataFrame:
    """The period and the id of the rows that the masks choose."""
    names = pd.Series([predicted.period.name for predicted in periods]).repeat([mask.sum() for mask in masks])
    ids = _chosen([predicted.period.ids for predicted in periods], masks)
    return pd.DataFrame({period_column: names.reset_index(drop=True), id_column: ids})
