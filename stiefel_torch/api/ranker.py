"""`StiefelRanker`: the `stiefel` method of feature tables, as a scikit-learn estimator."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import TransformerTags
from sklearn.utils.validation import check_is_fitted, validate_data

from stiefel_torch.api.arguments import plain, with_head_apart
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.frames import to_pandas
from stiefel_torch.data.tables.table import Stocks, new_cache
from stiefel_torch.errors import StiefelError
from stiefel_torch.maths.cross_section import centred_rank, cosine
from stiefel_torch.methods.tables.base import MIN_ROWS, Sample, TrainingData
from stiefel_torch.methods.tables.stiefel import Stiefel

_DEFAULT = RankConfig()
_GROWTH = 1.25  # more rows than this times the largest training period are taken to be several periods
_HOW = (
    "name their column or index level with StiefelRanker(period=...), or pass periods=... to fit and score (in "
    "cross-validation, after sklearn.set_config(enable_metadata_routing=True))"
)


class _PeriodRows(NamedTuple):
    """One period's rows in `X`, their features, and those of them that are labelled."""

    rows: np.ndarray
    stocks: Stocks
    labelled: Sample | None


class StiefelRanker(BaseEstimator):
    """Ranks stocks by head(X·A), where A (features, factors) has orthonormal columns and is shared by all periods.

    A maximises the mean over periods of the cosine between the scores and the ranked returns. Features and returns
    are compared within each period, so predict a period's stocks together.

    Args:
        factors: The columns of A.
        period: The column or index level of `X` that holds each row's period. It lets cross-validation score each
            period by itself. Without it, the methods take `periods`.
        head: `"linear"`, `"network"`, `"auto"` to weigh the two inside the training periods, or a function that makes
            an `nn.Module`, as for `StiefelFactors`.
        gap: How many later periods a label overlaps. Choices made in `fit` leave that many out.
        shrinkage: Added to each ranked feature's unit variance in the cosine.
        ridge_share: Without guide rows, the share of the linear head's score that is a pooled ridge.
        remainder: What guide rows fit beside beta: `"similarity"`, `"linear"` or `"none"`.
        seed: Seeds the network and a random start.
        device: `"auto"`, `"cpu"` or `"cuda"`.
        training: The config's `[training]` table.

    Attributes:
        head_: The head with the larger share of the score, and `network_share_` the network's share.
        loadings_: A frame with the features down and the factors across, orthonormal, the most important first.
        factors_: The factors' `importance`, their `steadiness`, and whether each is `steady` or noise.
        A_: (features, factors): the linear head's or, if it has no share, a basis of the network's factors.
        beta_: (factors, periods), for the sorted labels `periods_`.
        forecast_beta_: The beta that is expected of the next period.

    Example:
        >>> from sklearn.model_selection import GroupKFold, cross_val_score
        >>> X, y = table.set_index("time_period").filter(like="X"), table["Norm_Ret_F6M"]
        >>> scores = cross_val_score(StiefelRanker(period="time_period"), X, y, groups=X.index, cv=GroupKFold(2))
    """

    __metadata_request__fit: ClassVar = {"periods": True}
    __metadata_request__predict: ClassVar = {"periods": True}
    __metadata_request__score: ClassVar = {"periods": True}

    def __init__(
        self,
        factors: int = _DEFAULT.factors,
        *,
        period: str | None = None,
        head: str | Callable[[int, int], Any] = _DEFAULT.stiefel.head,
        gap: int = 0,
        shrinkage: float = _DEFAULT.stiefel.shrinkage,
        ridge_share: float = _DEFAULT.stiefel.ridge_share,
        remainder: str = _DEFAULT.stiefel.remainder,
        seed: int = _DEFAULT.seed,
        device: str = _DEFAULT.device,
        training: Mapping[str, Any] | None = None,
    ) -> None:
        self.factors = factors
        self.period = period
        self.head = head
        self.gap = gap
        self.shrinkage = shrinkage
        self.ridge_share = ridge_share
        self.remainder = remainder
        self.seed = seed
        self.device = device
        self.training = training

    def fit(self, X: ArrayLike, y: ArrayLike, periods: ArrayLike | None = None) -> Self:
        """Learn from `X` (rows, features) and the forward returns `y`, with NaN for missing in either.

        `periods` labels each row's period. With no periods, all the rows are one.
        """
        stiefel = {name: getattr(self, name) for name in ("head", "shrinkage", "ridge_share", "remainder")}
        stiefel, parts = with_head_apart(stiefel)
        shared = {"factors": self.factors, "seed": self.seed, "device": self.device, "training": self.training or {}}
        config = RankConfig.parse(plain({**shared, "stiefel": stiefel, "windows": {"gap": self.gap}}))
        if y is None:
            raise StiefelError("StiefelRanker requires y to be passed, but the target y is None")
        by_period = self._by_period(X, y, periods, reset=True)
        samples = {label: period.labelled for label, period in by_period.items() if period.labelled is not None}
        most = max(len(period.rows) for period in by_period.values())
        if not samples:
            raise StiefelError(f"nothing to fit: no period has {MIN_ROWS} returns that vary (at most {most} samples)")
        self.config_ = config
        self.model_ = Stiefel(config, parts).fit(TrainingData(tuple(samples.values()), gap=self.gap)).heads
        self.A_, self.beta_, _, self.forecast_beta_ = self.model_.betas
        self.head_, self.network_share_ = self.model_.name, self.model_.share
        basis = self.model_.factors.basis
        self.loadings_, self.factors_ = basis.labelled_loadings(self._names), basis.summary()
        self.periods_ = pd.Index(list(samples)).to_numpy()
        self._most_rows = most
        return self

    def predict(self, X: ArrayLike, periods: ArrayLike | None = None, guide: ArrayLike | None = None) -> np.ndarray:
        """A score for each row; within a period, higher is better.

        `guide` holds returns that are already known for some rows of `X`, and NaN for the rest. They set their period's
        beta, so the result is not a forecast, and their own scores are NaN.
        """
        check_is_fitted(self)
        by_period = self._by_period(X, guide, periods, reset=False).values()
        scores = np.empty(sum(len(period.rows) for period in by_period))
        for rows, stocks, labelled in by_period:
            scores[rows] = self.model_.scores(stocks, labelled, self.config_.stiefel.remainder)
            if labelled is not None:
                scores[rows[labelled.rows]] = np.nan
        return scores

    def transform(self, X: ArrayLike, periods: ArrayLike | None = None) -> pd.DataFrame:
        """The factors' values for each row of `X`, the most important first."""
        check_is_fitted(self)
        return self._frame(X, periods, lambda stocks: self.model_.factor_values(stocks).T, list(self.loadings_))

    def fit_transform(self, X: ArrayLike, y: ArrayLike, periods: ArrayLike | None = None) -> pd.DataFrame:
        return self.fit(X, y, periods).transform(X, periods)

    def explain(self, X: ArrayLike, periods: ArrayLike | None = None) -> pd.DataFrame:
        """The rows of `X` down, and the features across. Each row adds up to its score in `predict`."""
        check_is_fitted(self)
        return self._frame(X, periods, self.model_.explain, self._names)

    def score(self, X: ArrayLike, y: ArrayLike, periods: ArrayLike | None = None) -> float:
        """The mean over the periods of the Spearman correlation between `predict(X, periods)` and `y`.

        Pooled periods would reward telling good periods from bad, so rows that look like several must name theirs.
        """
        predicted, values = self.predict(X, periods), []
        if periods is None and self.period is None:
            if len(self.periods_) == 1:
                warnings.warn(
                    f"StiefelRanker takes all the rows as one period. If there are more, {_HOW}.", stacklevel=2
                )
            elif len(predicted) > _GROWTH * self._most_rows:
                raise StiefelError(f"{len(predicted):,} rows are more than one period, and cannot be pooled: {_HOW}")
        for rows, _, labelled in self._by_period(X, y, periods, reset=False).values():
            if labelled is not None:
                values.append(float(cosine(centred_rank(predicted[rows[labelled.rows]]), labelled.ranks)))
        if not values:
            raise StiefelError(f"nothing to score: no period has {MIN_ROWS} rows with a return")
        return float(np.mean(values))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags

    @property
    def _names(self) -> list[str]:
        numbered = (f"x{position}" for position in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def _frame(
        self, X: Any, periods: Any, of_period: Callable[[Stocks], np.ndarray], columns: list[str]
    ) -> pd.DataFrame:
        by_period = self._by_period(X, None, periods, reset=False).values()
        values = np.empty((sum(len(period.rows) for period in by_period), len(columns)))
        for rows, stocks, _ in by_period:
            values[rows] = of_period(stocks)
        return pd.DataFrame(values, X.index if isinstance(X, pd.DataFrame) else None, columns)

    def _by_period(self, X: Any, y: ArrayLike | None, periods: ArrayLike | None, reset: bool) -> dict[Any, _PeriodRows]:
        """The rows of each period, by its label, in sorted order."""
        if self.period is not None:
            X, periods = _periods_within(to_pandas(X), self.period)
        floats = [np.float64, np.float32]
        values = validate_data(self, X, reset=reset, dtype=floats, ensure_all_finite="allow-nan")
        returns = np.full(len(values), np.nan) if y is None else np.asarray(y, np.float64).ravel()
        labels = pd.Series(np.zeros(len(values), int) if periods is None else np.asarray(periods))
        if not len(values) == len(returns) == len(labels):
            raise StiefelError(
                f"X has {len(values)} rows, but there are {len(returns)} returns and {len(labels)} periods"
            )
        if labels.isna().any():
            raise StiefelError(f"row {labels.isna().idxmax()} has no period")
        by_period, rows_by_period = {}, labels.groupby(labels).indices
        for label, rows in sorted(rows_by_period.items()):
            stocks = Stocks(str(label), values[rows], cache=new_cache(len(rows_by_period)))
            by_period[label] = _PeriodRows(rows, stocks, Sample.of(stocks, returns[rows], np.ones(len(rows), bool)))
        return by_period


def _periods_within(frame: pd.DataFrame, name: str) -> tuple[pd.DataFrame, ArrayLike]:
    """The features, and the periods in the column or index level `name`."""
    if name in frame:
        return frame.drop(columns=name), frame[name]
    if name in frame.index.names:
        return frame, frame.index.get_level_values(name)
    raise StiefelError(f"period is {name!r}, but X has no column or index level of that name")
