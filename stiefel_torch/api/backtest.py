"""`backtest`: the Python side of `stiefel rank`."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

from stiefel_torch.api.arguments import plain, with_head_apart
from stiefel_torch.api.ranker import StiefelRanker
from stiefel_torch.config.loading import with_changes
from stiefel_torch.config.ranking import METHODS, RankConfig
from stiefel_torch.data.tables.reading import read_ranking_table
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.tables.base import RankingMethod
from stiefel_torch.methods.tables.regressor import Regressor
from stiefel_torch.methods.tables.stiefel import Stiefel
from stiefel_torch.report.result import with_plots
from stiefel_torch.validation.experiment import Experiment
from stiefel_torch.validation.result import SCORES, Result
from stiefel_torch.validation.runner import Runner
from stiefel_torch.validation.tables.dataset import TableDataset


class Backtest:
    """A ranking's `result`, seen by method. It has every attribute of that `Result`, such as `table` and the plots.

    Attributes:
        scores: A row for each method and predicted period, as in a run's scores.csv. `result.scores` is the long table.
        predictions: For each method, the challenge's template with a column of scores beside the ranks.
        summary: Plain JSON: the leaderboard with its intervals, what was held out, and the verdict.
    """

    def __init__(self, result: Result) -> None:
        self.result = result
        self.scores = result.tables[SCORES]
        self.summary: dict[str, Any] = result.details | {"answers": result.answers, "verdict": result.verdict}

    @property
    def leaderboard(self) -> pd.DataFrame:
        """The best mean Spearman first. `behind` is the paired gap to the first, and `_error` a standard error."""
        rows: dict[str, dict[str, float | None]] = {}
        for standing in map(asdict, self.result.facts.standings()):
            row = rows[standing["method"]] = {}
            for name in ("spearman", "ndcg", "behind"):
                row |= {name: standing[name]["mean"], f"{name}_error": standing[name]["error"]}
            row |= {"final_score": standing["final_score"], "seconds": standing["seconds"]}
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
        methods: Names of registered methods, scikit-learn regressors, and subclasses of `RankingMethod`. A mapping
            gives your own their names. A regressor is cloned for each fit, and gets ranked features and returns.
        columns: The config's `[table]`: which column is which.
        **settings: The config's other keys and tables, such as `protocol` or `windows={"gap": 1}`.

    Example:
        >>> from sklearn.linear_model import Lasso
        >>> result = backtest(table, ["stiefel", Lasso(0.01)])
        >>> result.leaderboard, result.answers["forecasts"]
    """
    usual = RankConfig().methods
    named = _named(usual if methods is None else methods)
    registered = [name for name, method in named.items() if isinstance(method, str)]
    parts = UserParts()
    if isinstance(settings.get("stiefel"), Mapping):
        settings["stiefel"], parts = with_head_apart(settings["stiefel"])
    config = RankConfig.parse(plain(with_changes(settings, {"table": columns or {}, "methods": registered or usual})))
    dataset = TableDataset(read_ranking_table(table, config.table, config.data), config, "a table given in Python")
    made = {name: _method(given, dataset.config, parts) for name, given in named.items()}
    experiment = Experiment("rank", dataset, made)
    is_all_ours = len(registered) == len(named) and parts.head is None
    runner = Runner(uses_cores=is_all_ours)  # a user's own object may not pickle
    return Backtest(with_plots(experiment.run(runner)))


def _method(given: Any, config: RankConfig, parts: UserParts) -> RankingMethod:
    if isinstance(given, str):
        return Stiefel(config, parts) if given == "stiefel" else METHODS[given](config)
    if isinstance(given, type) and issubclass(given, RankingMethod):
        return given(config)
    if isinstance(given, type) or not all(hasattr(given, name) for name in ("fit", "predict", "get_params")):
        raise StiefelError(f"{given!r} is neither a built-in name, a scikit-learn regressor nor a RankingMethod class")
    return Regressor(config, given)


def _named(methods: Iterable[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        pairs = list(methods.items())
    else:
        listed = [methods] if isinstance(methods, str) or hasattr(methods, "fit") else methods
        pairs = [(_name_of(method), method) for method in listed]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise StiefelError(f"methods need distinct names, not {[name for name, _ in pairs]}; a dict can give them")
    for name, method in pairs:
        if isinstance(method, StiefelRanker):
            raise StiefelError("a backtest takes StiefelRanker by the name 'stiefel', with its settings as keywords")
        if isinstance(method, str) and method != name:
            raise StiefelError(f"the built-in method {method!r} cannot be renamed {name!r}")
    return dict(pairs)


def _name_of(method: Any) -> str:
    return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)
