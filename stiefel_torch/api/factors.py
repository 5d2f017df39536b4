"""The scikit-learn face of the model."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from stiefel_torch.api.arguments import panel_for, plain
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.registry import OWN
from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.fast.objective import LinearObjective
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.channels.frames import channel_frame
from stiefel_torch.inputs.channels.selection import Selection
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.ensemble.examples import BLOCKS
from stiefel_torch.methods.goals.preparation import objective_of
from stiefel_torch.methods.panel import NO_CHANNELS, PanelMethod
from stiefel_torch.methods.registry import model_for
from stiefel_torch.validation.panels.books import check_book
from stiefel_torch.validation.panels.overlap import overlapping_returns
from stiefel_torch.validation.panels.scoring import Scorer
from stiefel_torch.workflows.predict.panel import at_each_close, explanation, output_for, predictions
from stiefel_torch.workflows.runs.models import with_start

_DEFAULT = ModelSettings()

_SUSPECT_SCORE = 0.25  # several times any market's; below it, the look for overlap is not worth its time


class StiefelFactors(BaseEstimator):
    """Learns A, with orthonormal columns, and a head that turns its factors into a score for each stock.

    On a frame of returns R (dates down, stocks across, NaN for missing) the score is the challenge's plain filter,
    S_t = Σ_k (A·beta)_k R_(t-k). On `Bars`, channels made from the bars go through A. Training maximises the mean over
    dates of cos(S_t, R_(t+delay)).

    Args:
        goal: "forecast" (later dates), "trade" (profit after costs), "transfer" (other stocks) or "in_sample".
        depth: How many past periods a score may use.
        factors: The columns of A.
        horizons: The lengths of the forward returns that share A; by default 1, and 1, 5 and 21 under "trade".
        delay: Periods between the last input and the start of the target; by default 0, and 1 under "trade".
        inputs: The fields to learn from; by default all of the bars. ["returns"] gives the plain filter.
        head: "linear" for a plain beta on channels, "network" to add a small network, or "auto" to weigh the two. Or a
            function of (factors, outputs) that makes an `nn.Module` from (rows, factors) to (rows, outputs). Any but
            "auto" makes channels of closes alone, too.
        cost_bps: The cost that "trade" trains for, in basis points of the value traded.
        market: How the market's move is removed: "none", "mean", "beta" or "auto".
        neutral: "groups" to be neutral within the bars' groups.
        min_history: The share of its lags that a stock needs to be scored.
        seed: Seeds every random draw.
        device: "cpu", "cuda", a card such as "cuda:1", or "auto".
        dtype: "float32" or "float64", for training.
        loss: "cosine", "mse", "rank", or a function of (prediction, target, mask), each (periods, stocks).
        penalty: A function of (a, beta), whose value is added to the loss.
        optimizer: "adam", "sgd", "line_search", or a function from the parameters to a torch optimiser.
        manifold: "euclidean", "canonical", or a geoopt manifold.
        batch_periods: Periods in each step.
        steps: The most steps to take.
        tolerance: Stop when the estimated gain in mean cosine is below this.
        learning_rate: A's first step, as a multiple of the estimated angle to the optimum.
        beta_learning_rate: The same for beta.
        schedule: "adaptive", "constant", "cosine" or "plain".
        adam_betas: Adam's decay rates.
        init: "covariance", "random", or the folder of a saved run.
        transfer: The config's `[transfer]` table.
        forecast: The config's `[forecast]` table.
        book: The config's `[book]` table: under "trade", the mandate that the weights keep to.

    Attributes:
        A_: For the plain filter (depth, factors), and row k weighs lag k + 1.
        beta_: For the plain filter (factors,), or with several horizons (factors, horizons).
        determined_: Which columns of the plain filter's `A_` the data determine, or which of `loadings_` are steady.
        loadings_: For a model of channels, a frame with the inputs down and the factors across, the most important
            first. Its columns are orthonormal, and weigh inputs that are standardised and partly whitened.
        factors_: For the same factors, their `importance`, their `steadiness`, and whether each is `steady` or noise.
        n_iter_: The steps taken.
        stop_reason_: Why training ended.

    Example:
        >>> from stiefel_torch import StiefelFactors, simulate_market
        >>> returns = simulate_market()
        >>> model = StiefelFactors().fit(returns[:1000])
        >>> model.score(returns[750:]) > 0  # later dates: the first 250 rows are only lags
        True
    """

    def __init__(
        self,
        goal: str = _DEFAULT.goal,
        *,
        depth: int = _DEFAULT.depth,
        factors: int = _DEFAULT.factors,
        horizons: Sequence[int] | None = None,
        delay: int | None = None,
        inputs: Sequence[str] | None = None,
        head: str | Callable[[int, int], Any] = _DEFAULT.head,
        cost_bps: float = _DEFAULT.cost_bps,
        market: str = _DEFAULT.market,
        neutral: str = _DEFAULT.neutral,
        min_history: float = _DEFAULT.min_history,
        seed: int = _DEFAULT.seed,
        device: str = _DEFAULT.device,
        dtype: str = _DEFAULT.dtype,
        loss: str | Callable[..., Any] = _DEFAULT.training.loss,
        penalty: Callable[..., Any] | None = None,
        optimizer: str | Callable[..., Any] = _DEFAULT.training.optimizer,
        manifold: Any = _DEFAULT.training.manifold,
        batch_periods: int | None = _DEFAULT.training.batch_periods,
        steps: int = _DEFAULT.training.steps,
        tolerance: float | str = _DEFAULT.training.tolerance,
        learning_rate: float = _DEFAULT.training.learning_rate,
        beta_learning_rate: float = _DEFAULT.training.beta_learning_rate,
        schedule: str = _DEFAULT.training.schedule,
        adam_betas: Sequence[float] = tuple(_DEFAULT.training.adam_betas),
        init: str | Path = _DEFAULT.training.init,
        transfer: Mapping[str, Any] | None = None,
        forecast: Mapping[str, Any] | None = None,
        book: Mapping[str, Any] | None = None,
    ) -> None:
        # scikit-learn asks that each parameter be stored as it is, under its own name.
        for name, value in dict(locals()).items():
            if name != "self":
                setattr(self, name, value)

    def fit(self, returns: Any, y: None = None) -> Self:
        """Fit on all of `returns`, a frame or Bars. The targets are its own later rows, so `y` is ignored."""
        settings = self.settings()
        panel = panel_for(returns, settings, marks=settings.goal != "in_sample")
        if settings.goal == "trade":
            check_book(panel, settings.traded_book)
        model = with_start(model_for(settings, panel.fields, self.user_parts()))
        self.method_: PanelMethod = model.fit(PanelInputs(panel))
        arrays, ending = self.method_.arrays(), self.method_.training
        self.settings_ = settings
        for name in ("loadings_", "factors_"):  # of an earlier fit
            self.__dict__.pop(name, None)
        self.A_, self.determined_ = arrays["A"], arrays.get("determined")
        self.beta_ = arrays["beta"][:, 0] if arrays["beta"].shape[1:] == (1,) else arrays["beta"]
        if (factors := self.method_.learnt_factors) is not None:
            self.A_, self.beta_ = self.A_[:BLOCKS], self.beta_[:BLOCKS]
            self.loadings_ = factors.basis.labelled_loadings(self.method_.input_names)
            self.factors_, self.determined_ = factors.basis.summary(), factors.basis.steady
        self.stop_reason_, self.n_iter_ = ending["reason"], ending["steps"]
        return self

    def predict(self, returns: Any, horizon: int | None = None) -> pd.DataFrame:
        """Dates down and stocks across. Row t is made from earlier rows, and aims at the return of row t + `delay`.

        It is a score to rank by, not an expected return. A stock with too little history has NaN, as all have in the
        plain filter's first `depth` rows. Under "trade" it is the weight to hold, valued at the last of those rows'
        closes, for a book that has traded since the first score.
        """
        data = self._inputs(returns, marks=False)
        panel, scores = data.panel, predictions(self.method_, data, output_for(self.settings_, horizon))
        predicted = pd.DataFrame(scores[:-1], panel.returns.index, panel.returns.columns, copy=False)
        reordered = isinstance(returns, pd.DataFrame) and not returns.index.equals(predicted.index)
        return predicted.loc[returns.index] if reordered else predicted

    def predict_next(self, returns: Any, horizon: int | None = None) -> pd.Series:
        """Each stock's score after the last row, as `stiefel predict` gives it; NaN for one that is left out."""
        check_is_fitted(self)
        data, output = PanelInputs(panel_for(returns, self.settings_)), output_for(self.settings_, horizon)
        history = at_each_close(self.method_, data, output, as_weights=self.settings_.goal == "trade")
        return history.iloc[-1].rename("score")

    def explain(self, bars: Any, horizon: int | None = None) -> pd.DataFrame:
        """Why each stock has its score: stocks down, and channels across. A row adds up to that of `predict_next`.

        A part is what the stock gains by differing from the mean member in that channel. Under "trade" a row adds up
        to the forecast's score, from which the optimiser makes the weight.
        """
        check_is_fitted(self)
        return explanation(self.method_, panel_for(bars, self.settings_), output_for(self.settings_, horizon))

    def transform(self, bars: Any) -> pd.DataFrame:
        """The factors' values, the most important first, with the rows of `make_channels`."""
        data = self._inputs(bars, marks=False)
        if (factors := self.method_.learnt_factors) is None:
            raise StiefelError(NO_CHANNELS)
        selection = Selection.from_bytes(self.method_.arrays()["inputs"])
        return channel_frame(selection, data, self.settings_.min_history, factors.basis.names, factors.values)

    def score(self, returns: Any, y: None = None, horizon: int | None = None) -> float:
        """The mean cosine from row `depth` on, after the market's move is removed if `market` says so.

        It is the less favourable of the scores with and without doubtful returns; `validate` shows both.
        """
        data = self._inputs(returns, marks=True)
        panel, scores = data.panel, self.method_.predict(data, output_for(self.settings_, horizon))
        periods = range(self.settings_.depth, len(panel.returns))
        score = np.nan
        if periods:
            score = Scorer(panel, periods, self.settings_, horizon).mean_cosine(scores[periods.start : -1])
        if np.isnan(score):
            raise StiefelError(
                f"nothing to score: after {periods.start} rows of lags, no day has two stocks with enough history "
                "(min_history) and a return that moves"
            )
        if score > _SUSPECT_SCORE and (overlap := overlapping_returns(panel)):
            raise StiefelError(overlap)
        return score

    def settings(self) -> ModelSettings:
        """The parameters as a config's settings. A function or object of your own stands beside them."""
        parts = self._given_parts()
        given = {name: value for name, value in vars(self).items() if name not in parts}
        given.setdefault("head", OWN)

        def among(names: Mapping[str, Any]) -> dict[str, Any]:
            return {name: plain(given[name]) for name in names if given.get(name) is not None}

        training = among(TrainingSettings.model_fields)
        return ModelSettings.parse({**among(ModelSettings.model_fields), "training": training})

    def user_parts(self) -> UserParts:
        """The loss, penalty, optimiser, manifold and head, where they are your own."""
        return UserParts(**self._given_parts())

    def _given_parts(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in ("loss", "penalty", "optimizer", "manifold", "head")}
        objects = {name: part for name, part in parts.items() if part is not None and not isinstance(part, str)}
        for name, part in parts.items():
            if (name in objects or (name == "penalty" and part is not None)) and not callable(part):
                raise StiefelError(f"{name} cannot be {part!r}: see the parameters of StiefelFactors")
        return objects

    def _inputs(self, returns: Any, marks: bool) -> PanelInputs:
        check_is_fitted(self)
        panel = panel_for(returns, self.settings_, marks or self.method_.reads_doubts)
        self.method_.check_history(panel, ahead=1)
        return PanelInputs(panel)


def make_channels(
    bars: Any,
    inputs: Sequence[str] | None = None,
    depth: int = _DEFAULT.depth,
    min_history: float = _DEFAULT.min_history,
) -> pd.DataFrame:
    """What a model of channels reads: rows (date, stock), and a column for each channel and window.

    A row is dated by the last close that it uses, as `validate` expects of ready-made scores. A stock has one on each
    date on which it has a price and enough history. The other arguments are those of `StiefelFactors`.

    Example:
        >>> from stiefel_torch import make_channels, simulate_bars
        >>> make_channels(simulate_bars(10, 200))["overnight return (4)"].unstack().shape
        (76, 10)
    """
    settings = ModelSettings.parse(plain({"inputs": inputs, "depth": depth, "min_history": min_history, "factors": 1}))
    data = PanelInputs(panel_for(bars, settings, marks=False))
    selection = Selection.of(data.panel.fields, settings.inputs, settings.depth)
    return channel_frame(selection, data, settings.min_history, selection.names)


def mean_cosine_loss(returns: Any, goal: str = "in_sample", **parameters: Any) -> LinearObjective:
    """The loss that `StiefelFactors(goal, **parameters)` minimises on a frame of returns, for a loop of your own.

    Example:
        >>> from stiefel_torch import FactorModel, mean_cosine_loss, simulate_market
        >>> loss, model = mean_cosine_loss(simulate_market(), depth=20), FactorModel.random(inputs=20, factors=2)
        >>> loss(model()).sum().backward()
    """
    if named := [name for name in ("penalty", "optimizer", "manifold") if name in parameters]:
        raise StiefelError(f"mean_cosine_loss takes no {named[0]}: your own loop supplies it")
    model = StiefelFactors(goal, **{"device": "cpu", **parameters})
    settings = model.settings()
    panel = panel_for(returns, settings, marks=goal != "in_sample")
    return objective_of(PanelInputs(panel), settings, model.user_parts())
