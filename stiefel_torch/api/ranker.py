"""The Python side of `stiefel rank`: an estimator, and the backtest."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from stiefel_torch.api.arguments import plain
from stiefel_torch.config.loading import with_changes
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks, ranking_table, read_frame
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.features import centred_ranks
from stiefel_torch.methods.tables import stiefel
from stiefel_torch.methods.tables.factors import learn_factors
from stiefel_torch.methods.tables.problem import MIN_ROWS, Sample
from stiefel_torch.methods.tables.registry import check_installed
from stiefel_torch.methods.tables.regressor import Regressor
from stiefel_torch.validation.tables.backtest import Study, run_task
from stiefel_torch.validation.tables.results import Backtest, collect
from stiefel_torch.workflows.parallel import run_tasks
from stiefel_torch.workflows.rank import uses_gpu

_DEFAULT = RankConfig()


class StiefelRanker(BaseEstimator):
    """Learns A (features, factors) with orthonormal columns, shared by all periods, and a beta for each period.

    `X` is (rows, features) and `y` the forward returns, with NaN for missing in either. `periods` labels each row's
    period; without it, all the rows are one period. Features and returns are ranked within each period, so predict a
    period's stocks together. `training` takes the config's `[training]` table as a dict.

    After `fit`: `A_`; `beta_`, (factors, periods), for the sorted labels `periods_`; and `forecast_beta_`, which
    `predict` uses where it has no guide rows.
    """

    def __init__(
        self,
        factors: int = _DEFAULT.factors,
        *,
        shrinkage: float = _DEFAULT.stiefel.shrinkage,
        remainder: str = _DEFAULT.stiefel.remainder,
        seed: int = _DEFAULT.seed,
        device: str = _DEFAULT.device,
        training: Mapping[str, Any] | None = None,
    ) -> None:
        self.factors = factors
        self.shrinkage = shrinkage
        self.remainder = remainder
        self.seed = seed
        self.device = device
        self.training = training

    def fit(self, X: ArrayLike, y: ArrayLike, periods: ArrayLike | None = None) -> Self:
        """Fit on the labelled rows of every period."""
        own = {"shrinkage": self.shrinkage, "remainder": self.remainder}
        shared = {"factors": self.factors, "seed": self.seed, "device": self.device, "training": self.training or {}}
        config = RankConfig.parse(plain({**shared, "stiefel": own}))
        if y is None:
            raise StiefelError("StiefelRanker requires y to be passed, but the target y is None")
        groups = self._periods(X, y, periods, reset=True)
        samples = {label: sample for label, (_, _, sample) in groups.items() if sample is not None}
        if not samples:
            most = max(len(rows) for rows, _, _ in groups.values())
            raise StiefelError(f"nothing to fit: no period has {MIN_ROWS} returns that vary (at most {most} samples)")
        self.config_, self.factors_ = config, learn_factors(list(samples.values()), config)
        self.A_, self.beta_, _, self.forecast_beta_ = self.factors_
        self.periods_ = pd.Index(list(samples)).to_numpy()
        return self

    def predict(self, X: ArrayLike, periods: ArrayLike | None = None, guide: ArrayLike | None = None) -> np.ndarray:
        """A score for each row; within a period, higher is better.

        `guide` holds returns that are already known for some rows of `X`, and NaN for the rest. They set their period's
        beta, so the result is not a forecast, and their own scores are NaN.
        """
        check_is_fitted(self)
        groups = self._periods(X, guide, periods, reset=False).values()
        scores = np.empty(sum(len(rows) for rows, _, _ in groups))
        for rows, stocks, sample in groups:
            scores[rows] = stiefel.scores(self.factors_, stocks, sample, self.config_)
            if sample is not None:
                scores[rows[sample.rows]] = np.nan
        return scores

    def score(self, X: ArrayLike, y: ArrayLike, periods: ArrayLike | None = None) -> float:
        """The mean over the periods of the Spearman correlation between `predict(X, periods)` and `y`."""
        scores, values = self.predict(X, periods), []
        for rows, _, sample in self._periods(X, y, periods, reset=False).values():
            if sample is not None:
                ranks = centred_ranks(-scores[rows[sample.rows]])
                values.append(float(sample.scorer.spearman(ranks)) if ranks.any() else 0.0)
        if not values:
            raise StiefelError(f"nothing to score: no period has {MIN_ROWS} rows with a return")
        return float(np.mean(values))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _periods(
        self, X: ArrayLike, y: ArrayLike | None, periods: ArrayLike | None, reset: bool
    ) -> dict[Any, tuple[np.ndarray, Stocks, Sample | None]]:
        """For each period's label: its rows in `X`, their features, and those of them that are labelled."""
        values = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        returns = np.full(len(values), np.nan) if y is None else np.asarray(y, np.float64).ravel()
        labels = pd.Series(np.zeros(len(values), int) if periods is None else np.asarray(periods))
        if not len(values) == len(returns) == len(labels):
            raise StiefelError(
                f"X has {len(values)} rows, but there are {len(returns)} returns and {len(labels)} periods"
            )
        if labels.isna().any():
            raise StiefelError(f"row {labels.isna().idxmax()} has no period")
        groups = {}
        for label, rows in sorted(labels.groupby(labels).indices.items()):
            stocks = Stocks(str(label), values[rows])
            groups[label] = rows, stocks, Sample.of(stocks, returns[rows], np.ones(len(rows), bool))
        return groups


def backtest(
    table: pd.DataFrame | str | Path,
    methods: Iterable[Any] | Mapping[str, Any] | None = None,
    *,
    columns: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Backtest:
    """Compare `methods` on `table`, as `stiefel rank` does, but write nothing.

    A method is a built-in name or a scikit-learn regressor; a mapping gives regressors their names. `columns` is the
    config's `[table]`, and `settings` are its other keys and tables, such as `protocol` or `windows={"gap": 1}`.
    """
    named = _named(_DEFAULT.methods if methods is None else methods)
    built_in = [name for name, method in named.items() if isinstance(method, str)]
    changes = {"table": columns or {}, "methods": built_in or _DEFAULT.methods}
    config = RankConfig.parse(plain(with_changes(settings, changes)))
    check_installed(built_in)
    frame = table if isinstance(table, pd.DataFrame) else read_frame(table, config.table, config.data)
    own = {name: Regressor(method) for name, method in named.items() if name not in built_in}
    study = Study(ranking_table(frame, config.table, config.data), config, tuple(named), own)
    seconds = 0 if own or uses_gpu(study) else 0.1 * len(study.tasks())
    return collect(study, dict(run_tasks(run_task, study, study.tasks(), seconds=seconds)))


def _named(methods: Iterable[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        pairs = list(methods.items())
    else:
        listed = [methods] if isinstance(methods, str) or hasattr(methods, "fit") else methods
        pairs = [(method if isinstance(method, str) else type(method).__name__, method) for method in listed]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise StiefelError(f"methods need distinct names, not {[name for name, _ in pairs]}; a dict can give them")
    for name, method in pairs:
        if isinstance(method, StiefelRanker):
            raise StiefelError("a backtest takes StiefelRanker by the name 'stiefel', with its settings as keywords")
        if isinstance(method, str) and method != name:
            raise StiefelError(f"the built-in method {method!r} cannot be renamed {name!r}")
        if not isinstance(method, str) and not all(hasattr(method, each) for each in ("fit", "predict", "get_params")):
            raise StiefelError(f"method {name!r} is neither a built-in name nor a scikit-learn regressor: {method!r}")
    return dict(pairs)
