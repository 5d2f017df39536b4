"""From a backtest's predictions to its scores, its leaderboard and its account of what was held out."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.data.tables.table import RANK, Period
from stiefel_torch.methods.tables.problem import MIN_ROWS
from stiefel_torch.methods.tables.registry import FITS_ON_GUIDE_ROWS
from stiefel_torch.validation.ranking_metrics import Scorer, final_scores
from stiefel_torch.validation.significance import Estimate, estimate
from stiefel_torch.validation.tables.backtest import Outcome, Study, Task
from stiefel_torch.validation.tables.protocol import (
    GUIDE_SHARE,
    Roles,
    gap_of,
    history,
    predicted_positions,
    ranks_among,
    roles,
)

_TEMPLATE = TableSettings()


@dataclass(frozen=True)
class Backtest:
    """`scores` has a row for each method and predicted period, and `predictions` has each method's ranks.

    `summary` is plain JSON: the leaderboard with its intervals, and sentences that say what was held out.
    """

    scores: pd.DataFrame
    predictions: dict[str, pd.DataFrame]
    summary: dict[str, Any]

    @property
    def leaderboard(self) -> pd.DataFrame:
        """The best mean Spearman first. `behind` is the paired gap to the first, and `_error` a standard error."""
        rows: dict[str, dict[str, float | None]] = {}
        for entry in self.summary["leaderboard"]:
            row = rows[entry["method"]] = {}
            for name in ("spearman", "ndcg", "behind"):
                row[name], row[f"{name}_error"] = entry[name]["mean"], entry[name]["error"]
            row.update(final_score=entry["final_score"], seconds=entry["seconds"])
        return pd.DataFrame.from_dict(rows, orient="index", dtype=float).rename_axis("method")

    def __repr__(self) -> str:
        return "\n".join([self.leaderboard.round(4).to_string(), *self.summary["held_out"]])


def collect(study: Study, outcomes: Mapping[Task, Outcome]) -> Backtest:
    """Score every task of `study`."""
    table, config = study.table, study.config
    cast = {position: roles(table, position, config) for position in predicted_positions(table, config)}
    rows, predictions = [], {}
    for method in study.methods:
        parts = []
        for position, (guide, scored, written) in cast.items():
            period, (prediction, seconds) = table.periods[position], outcomes[Task(method, position)]
            ranks = ranks_among(period, prediction.scores, written, config.seed)
            parts.append(pd.DataFrame({_TEMPLATE.period: period.name, _TEMPLATE.id: period.ids[written], RANK: ranks}))
            row = {"method": method, "period": period.name, "spearman": np.nan, "ndcg": np.nan, "scored_rows": 0}
            if scored is not None:
                ranks = ranks_among(period, prediction.scores, scored.rows, config.seed)
                scorer = Scorer(scored.returns) if config.table.is_challenge else scored.scorer  # normalised
                row.update(spearman=scorer.spearman(ranks), ndcg=scorer.ndcg(ranks), scored_rows=len(ranks))
            guides = 0 if guide is None else len(guide.rows)
            rows.append({**row, "guide_rows": guides, "choice": prediction.choice, "seconds": seconds})
        predictions[method] = pd.concat(parts, ignore_index=True)
    scores = pd.DataFrame(rows)
    leaderboard = _leaderboard(study, scores)
    summary: dict[str, Any] = {
        "protocol": config.protocol,
        "leaderboard": leaderboard,
        "held_out": _held_out(study, cast),
    }
    scored_rows = [(position, each.scored.rows.tolist()) for position, each in cast.items() if each.scored is not None]
    summary |= {"verdict": _verdict(leaderboard), "scored_rows_hash": sha256(repr(scored_rows).encode()).hexdigest()}
    return Backtest(scores, predictions, summary)


def factor_tables(study: Study, outcomes: Mapping[Task, Outcome]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The loadings (features, factors) and betas (periods, factors) of `stiefel`'s fit for the last period."""
    last = len(study.table.periods) - 1
    weights = outcomes[Task("stiefel", last)].prediction.weights
    assert weights is not None
    names = [f"factor {number + 1}" for number in range(len(weights["beta"]))]
    periods = pd.Index([sample.stocks.period for sample in history(study.table, last, study.config)], name="period")
    loadings = pd.DataFrame(weights["A"], pd.Index(study.table.features, name="feature"), names)
    return loadings, pd.DataFrame(weights["beta"].T, periods, names)


def _leaderboard(study: Study, scores: pd.DataFrame) -> list[dict[str, Any]]:
    span = gap_of(study.config) + 1
    by_method = dict(list(scores.groupby("method", sort=False)))
    order = sorted(by_method, key=lambda method: -np.nan_to_num(by_method[method]["spearman"].mean()))
    first, scored = by_method[order[0]]["spearman"].to_numpy(), scores.dropna(subset="spearman")
    final = final_scores(scored) if len(scored) else None
    entries = []
    for method in order:
        own = by_method[method]
        entries.append(
            {
                "method": method,
                "spearman": asdict(estimate(own["spearman"], span)),
                "ndcg": asdict(estimate(own["ndcg"], span)),
                "behind": asdict(estimate(first - own["spearman"], span) if method != order[0] else Estimate()),
                "final_score": None if final is None else float(final[method]),
                "guide_rows": "fits" if method in FITS_ON_GUIDE_ROWS or method in study.own else "selects",
                "seconds": float(own["seconds"].sum()),
            }
        )
    return entries


def _verdict(leaderboard: list[dict[str, Any]]) -> list[str]:
    first, *others = leaderboard
    if first["spearman"]["p"] is None:
        return ["Too few periods were scored to tell any method from zero or from another."]
    rivals = [] if Estimate(**first["spearman"]).distinguishable else ["zero"]
    rivals += [entry["method"] for entry in others if not Estimate(**entry["behind"]).distinguishable]
    if rivals:
        return [f"{first['method']} has the best mean Spearman, but is not distinguishable from {', '.join(rivals)}."]
    return [f"{first['method']} has the best mean Spearman, distinguishable from zero and from any other method here."]


def _held_out(study: Study, cast: Mapping[int, Roles]) -> list[str]:
    periods, windows = study.table.periods, study.config.windows
    window = "all earlier periods" if windows.length is None else f"up to {windows.length} earlier periods"
    gap = f", after a gap of {windows.gap}" if windows.gap else ""
    lines = [f"Predicted {periods[min(cast)].name} to {periods[-1].name}, each from {window}{gap}."]
    if study.config.protocol == "strict":
        lines.append("Protocol strict: later periods are held out. No label of the predicted period is used.")
    else:
        lines.append(
            "Protocol same_period: THIS IS NOT A FORECAST. Only other stocks are held out: the predicted period's own "
            "labelled rows guide the methods."
        )
        if unguided := [periods[position].name for position, each in cast.items() if each.guide is None]:
            lines.append(f"With no guide rows, and so predicted as under strict: {', '.join(unguided)}.")
    kinds = Counter(
        _scored_rows(periods[at], each, study.config.table.split) for at, each in cast.items() if each.scored
    )
    lines += [f"Scored in {count} of the {len(cast)} periods: {kind}." for kind, count in kinds.items()]
    if unscored := [periods[position].name for position, each in cast.items() if each.scored is None]:
        lines.append(f"Not scored, with under {MIN_ROWS} labelled rows to score: {', '.join(unscored)}.")
    return lines


def _scored_rows(period: Period, cast: Roles, split: str) -> str:
    assert cast.scored is not None
    if period.test[cast.scored.rows].all():
        return f"the labelled {split} == 0 rows"
    if cast.guide is None:
        return "all the labelled rows"
    return f"the {1 - GUIDE_SHARE:.0%} of the labelled rows that were not drawn to guide"
