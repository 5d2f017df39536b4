"""The scikit-learn face of the lag model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.objective import Objective
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.goals.fitting import Job, fit, objective_of, task_of
from stiefel_torch.validation.scoring import Predictor, Scorer
from stiefel_torch.workflows.inputs import as_tensor, saved_start
from stiefel_torch.workflows.predict import horizon_position, scores_at_each_close

_DEFAULT = ModelSettings()
_TELLING_ROWS = 40


class StiefelFactors(BaseEstimator):
    """Learns A (depth, factors) with orthonormal columns and beta, so that A·beta turns past returns into a score.

    Parameters are the config's top-level and `[training]` settings; `transfer` and `forecast` take those tables as
    dicts. Returns are a DataFrame or array with dates down and stocks across, and NaN for missing.

    After `fit`: `A_`, whose row k weighs lag k + 1; `beta_`, (factors,) or with several horizons (factors, horizons);
    `determined_`, which columns of `A_` the data determine; `n_iter_`; and `stop_reason_`.
    """

    def __init__(
        self,
        goal: str = _DEFAULT.goal,
        *,
        depth: int = _DEFAULT.depth,
        factors: int = _DEFAULT.factors,
        horizons: Sequence[int] = tuple(_DEFAULT.horizons),
        market: str = _DEFAULT.market,
        min_history: float = _DEFAULT.min_history,
        seed: int = _DEFAULT.seed,
        device: str = _DEFAULT.device,
        dtype: str = _DEFAULT.dtype,
        steps: int = _DEFAULT.training.steps,
        tolerance: float = _DEFAULT.training.tolerance,
        learning_rate: float = _DEFAULT.training.learning_rate,
        beta_learning_rate: float = _DEFAULT.training.beta_learning_rate,
        schedule: str = _DEFAULT.training.schedule,
        adam_betas: Sequence[float] = tuple(_DEFAULT.training.adam_betas),
        init: str | Path = _DEFAULT.training.init,
        transfer: Mapping[str, Any] | None = None,
        forecast: Mapping[str, Any] | None = None,
    ) -> None:
        self.goal = goal
        self.depth = depth
        self.factors = factors
        self.horizons = horizons
        self.market = market
        self.min_history = min_history
        self.seed = seed
        self.device = device
        self.dtype = dtype
        self.steps = steps
        self.tolerance = tolerance
        self.learning_rate = learning_rate
        self.beta_learning_rate = beta_learning_rate
        self.schedule = schedule
        self.adam_betas = adam_betas
        self.init = init
        self.transfer = transfer
        self.forecast = forecast

    def fit(self, returns: pd.DataFrame | np.ndarray, y: None = None) -> Self:
        """Fit on all of `returns`. The targets are their own later rows, so `y` is ignored."""
        settings = _settings(vars(self))
        result = fit(Job(as_tensor(_checked(returns)), settings, saved_start(settings)))
        self.settings_ = settings
        self.A_, beta, self.determined_ = (each.numpy() for each in result.factors)
        self.beta_ = beta[:, 0] if len(settings.horizons) == 1 else beta
        self.stop_reason_, self.n_iter_ = result.stop.reason, result.stop.steps
        return self

    def predict(self, returns: pd.DataFrame | np.ndarray, horizon: int | None = None) -> pd.DataFrame:
        """Row t is the prediction for date t, from earlier rows: a score to rank by, not an expected return.

        The first `depth` rows are NaN, and so is a stock with too little history.
        """
        weights, frame = self._filter(horizon), _checked(returns)
        predictor = Predictor(self._history(frame, 1), task_of(self.settings_), self.settings_.market_removal)
        values = np.full(frame.shape, np.nan)
        values[self.settings_.depth :] = predictor.predict(weights)[:, :-1].T.numpy()
        predicted = pd.DataFrame(values, frame.index, frame.columns)
        return predicted if frame.index.equals(given := pd.DataFrame(returns).index) else predicted.loc[given]

    def predict_next(self, returns: pd.DataFrame | np.ndarray, horizon: int | None = None) -> pd.Series:
        """Each stock's score for the period after the last row, as `stiefel predict` gives it; NaN if unscored."""
        return scores_at_each_close(_checked(returns), self._filter(horizon), self.settings_).iloc[-1].rename("score")

    def score(self, returns: pd.DataFrame | np.ndarray, y: None = None, horizon: int | None = None) -> float:
        """The mean cosine from row `depth` on, after the market's move is removed if `market` says so."""
        weights = self._filter(horizon)
        horizon = horizon or self.settings_.horizons[0]
        task = task_of(self.settings_)._replace(horizons=(horizon,))
        scorer = Scorer(self._history(_checked(returns), horizon), task, self.settings_.market_removal)
        if np.isnan(score := scorer.mean_cosine(weights)):
            raise StiefelError("nothing to score: no day has two stocks with enough history and a return that moves")
        return score

    def _filter(self, horizon: int | None) -> Tensor:
        check_is_fitted(self)
        beta = self.beta_.reshape(len(self.beta_), -1)
        return torch.from_numpy(self.A_ @ beta[:, horizon_position(self.settings_, horizon)])

    def _history(self, frame: pd.DataFrame, ahead: int) -> Tensor:
        if len(frame) < (needed := self.settings_.depth + ahead):
            raise StiefelError(f"too few days: the data have {len(frame)} rows, and this needs {needed}")
        return as_tensor(frame)


def mean_cosine_loss(returns: pd.DataFrame | np.ndarray, goal: str = "in_sample", **parameters: Any) -> Objective:
    """The loss that `StiefelFactors(goal, **parameters)` minimises, for a training loop of your own."""
    job = Job(as_tensor(_checked(returns)), _settings(vars(StiefelFactors(goal, **{"device": "cpu", **parameters}))))
    return objective_of(job.data, job.settings)


def _settings(parameters: Mapping[str, Any]) -> ModelSettings:
    def among(names: Mapping[str, Any]) -> dict[str, Any]:
        return {name: plain(parameters[name]) for name in names if parameters.get(name) is not None}

    return ModelSettings.parse({**among(ModelSettings.model_fields), "training": among(TrainingSettings.model_fields)})


def plain(value: Any) -> Any:
    """The value as TOML would give it, since searches in scikit-learn pass NumPy's types."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
    return str(value) if isinstance(value, Path) else value


def _oldest_first(returns: pd.DataFrame | np.ndarray) -> pd.DataFrame:
    """Rows in date order if the index holds dates, as timestamps, `date`s or ISO text; otherwise as they are."""
    frame = returns if isinstance(returns, pd.DataFrame) else pd.DataFrame(returns)
    dates = frame.index
    if dates.inferred_type in ("string", "date", "datetime"):
        try:
            dates = pd.to_datetime(dates, format="ISO8601", utc=True)
        except ValueError:
            return frame
    if not isinstance(dates, pd.DatetimeIndex | pd.PeriodIndex):
        return frame
    if dates.has_duplicates:
        raise StiefelError(f"the date {frame.index[dates.duplicated()][0]} stands in more than one row")
    return frame if dates.is_monotonic_increasing else frame.iloc[dates.argsort()]


def _checked(returns: pd.DataFrame | np.ndarray) -> pd.DataFrame:
    """`returns` oldest first, unless they plainly are something else."""
    frame = _oldest_first(returns)
    if len(frame) >= _TELLING_ROWS:
        recent = as_tensor(frame.iloc[-_TELLING_ROWS:])
        if (rising := (recent > 1).all(1)).any():
            raise StiefelError(
                f"the last {_TELLING_ROWS} values of {frame.columns[int(rising.nonzero()[0])]} are all above 1, "
                "so they look like prices or labels; pass returns alone, as read_returns gives them"
            )
    return frame
