"""A sweep's trials as work for the runner: each task refits one trial's model in every split, and gives its score."""

import math

import pandas as pd

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import Trial
from stiefel_torch.engine.device import choose_device
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.methods.registry import model_for
from stiefel_torch.validation.dataset import Refit
from stiefel_torch.validation.panels.books import books_of, skill_by_row, traded_market
from stiefel_torch.validation.panels.dataset import PanelDataset, take_predictions
from stiefel_torch.validation.runner import Work
from stiefel_torch.validation.scores import least_favourable
from stiefel_torch.workflows.sweep.reserve import TuningSet

_CHANNELS = 16  # roughly, how many values a model of bars makes of each return
_SECONDS_A_FIT, _SECONDS_A_VALUE = 0.01, 6e-8  # rough CPU time, measured on 30 to 700 stocks

ScoreOrError = tuple[float | None, str | None]


class TrialWork(Work[int, ScoreOrError]):
    """The trials, by number. All are scored as `tuning.config` says, whatever they train for."""

    def __init__(self, tuning: TuningSet, trials: list[Trial]) -> None:
        self._dataset = PanelDataset(tuning.panel, tuning.config, metrics=["cosine"])
        self._protocol, self._trials = tuning.protocol, trials
        self._is_traded = tuning.config.goal == "trade"

    @property
    def metric(self) -> str:
        return "net Sharpe ratio" if self._is_traded else "mean cosine"

    def tasks(self) -> range:
        return range(len(self._trials))

    def __call__(self, task: int) -> ScoreOrError:
        trial = self._trials[task]
        if trial.config is None:
            return None, trial.error
        model = model_for(trial.config, self._dataset.panel.fields)
        try:
            refits = [
                self._dataset.fold(self._protocol, split).refit("trial", model.for_refit())
                for split in self._protocol.splits
            ]
        except StiefelError as error:
            return None, str(error)
        if self._is_traded:
            return self._net_sharpe(model, refits)
        score = least_favourable([refit.scores for refit in refits], "cosine")
        return (None, "no held-out period could be scored") if math.isnan(score) else (score, None)

    def title(self, task: int) -> str:
        return "trials"

    def seconds(self, task: int) -> float | None:
        config, panel = self._trials[task].config, self._dataset.panel
        if config is None or _is_on_gpu(config, panel.returns.size * len(config.horizons)):
            return None
        values = panel.returns.size * (_CHANNELS if config.uses_channels(panel.fields) else 1)
        return len(self._protocol.splits) * (_SECONDS_A_FIT + _SECONDS_A_VALUE * values)

    def file(self, task: int) -> str:
        return f"trials/{task:04}.safetensors"

    def _net_sharpe(self, model: PanelMethod, refits: list[Refit]) -> ScoreOrError:
        """From the backtester, at the sweep's own cost and delay."""
        panel, rows = self._dataset.panel, self._protocol.periods
        skills = {"trial": skill_by_row(refits, self._protocol.splits)}
        predicted = pd.DataFrame(take_predictions(refits), panel.returns.index[rows], panel.returns.columns)
        # The trial's optimiser expects the trial's own cost.
        config = self._dataset.config.model_copy(update={"cost_bps": model.settings.cost_bps})
        books = books_of({"trial": predicted}, traded_market(panel, rows), "trial", config, skills, in_detail=False)
        if books.headline.empty:  # a book that stays in cash earns nothing, which may be the best there is
            return 0.0, None
        if math.isnan(sharpe := books.headline["sharpe"].item()):
            return None, books.sentence
        return sharpe, None


def _is_on_gpu(config: TrainConfig, values: int) -> bool:
    return config.device.startswith("cuda") or choose_device(config.device, values).type == "cuda"
