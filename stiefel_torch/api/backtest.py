"""`backtest`: the Python side of `stiefel rank`."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from stiefel_torch.api.arguments import plain
from stiefel_torch.api.ranker import StiefelRanker
from stiefel_torch.config.loading import with_changes
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.reading import read_ranking_table
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.tables.base import RankingMethod
from stiefel_torch.methods.tables.regressor import Regressor
from stiefel_torch.report.result import with_plots
from stiefel_torch.validation.result import SCORES, Result
from stiefel_torch.validation.tables.results import result_of
from stiefel_torch.validation.tables.study import Maker, Study, built_in, run_refit
from stiefel_torch.workflows.parallel import run_tasks
from stiefel_torch.workflows.runs.folder import resolved


class Backtest:
    """A ranking's `result`, with its leaderboard. It has every attribute of a `Result`, such as `table` and the plots.

    Attributes:
        scores: A row for each method and predicted period, as in a run's scores.csv. `result.scores` is the long table.
        predictions: For each method, the challenge's template with a column of scores beside the ranks.
        summary: Plain JSON: the leaderboard with its intervals, what was held out, and the verdict.
    """

    def __init__(self, result: Result) -> None:
        self.result, self.scores = result, result.tables[SCORES]
        self.summary: dict[str, Any] = result.details | {"answers": result.answers, "verdict": result.verdict}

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

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("result"), name)

    def __repr__(self) -> str:
        return repr(self.result)


def backtest(
    table: Any,
    methods: Iterable[Any] | Mapping[str, Any] | None = None,
    *,
    columns: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Backtest:
    """Compare ranking methods on a feature table, as `stiefel rank` does, but write nothing.

    Args:
        table: A path, or a pandas or polars frame, with a row for each stock and period.
        methods: Names of built-in methods, scikit-learn regressors, and subclasses of `RankingMethod`. A mapping gives
            your own their names. A regressor is cloned for each fit, and gets ranked features and ranked returns.
        columns: The config's `[table]`: which column is which.
        **settings: The config's other keys and tables, such as `protocol` or `windows={"gap": 1}`.

    Example:
        >>> from sklearn.linear_model import Lasso
        >>> result = backtest(table, ["stiefel", Lasso(0.01)])
        >>> result.leaderboard, result.answers["forecasts"]
    """
    usual = RankConfig().methods
    named = _named(usual if methods is None else methods)
    names = [name for name, method in named.items() if isinstance(method, str)]
    config = RankConfig.parse(plain(with_changes(settings, {"table": columns or {}, "methods": names or usual})))
    makers = {name: _maker(method) for name, method in named.items()}
    study = Study.of(read_ranking_table(table, config.table, config.data), config, makers)
    refits = study.refits()
    seconds = study.seconds_to_share(len(refits)) if len(names) == len(named) else 0.0  # a user's own may not pickle
    result = result_of(study, dict(run_tasks(run_refit, study, refits, seconds=seconds)), "a table given in Python")
    result.config = resolved(study.config)
    return Backtest(with_plots(result))


def _maker(method: Any) -> Maker:
    if isinstance(method, str):
        return built_in([method])[method]
    if isinstance(method, type) and issubclass(method, RankingMethod):
        return method
    if isinstance(method, type) or not all(hasattr(method, each) for each in ("fit", "predict", "get_params")):
        raise StiefelError(f"{method!r} is neither a built-in name, a scikit-learn regressor nor a RankingMethod class")
    return partial(Regressor, estimator=method)


def _named(methods: Iterable[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        pairs = list(methods.items())
    else:
        listed = [methods] if isinstance(methods, str) or hasattr(methods, "fit") else methods
        pairs = [
            (each if isinstance(each, str) else getattr(each, "__name__", type(each).__name__), each) for each in listed
        ]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise StiefelError(f"methods need distinct names, not {[name for name, _ in pairs]}; a dict can give them")
    for name, method in pairs:
        if isinstance(method, StiefelRanker):
            raise StiefelError("a backtest takes StiefelRanker by the name 'stiefel', with its settings as keywords")
        if isinstance(method, str) and method != name:
            raise StiefelError(f"the built-in method {method!r} cannot be renamed {name!r}")
    return dict(pairs)
