"""What the terminal and TensorBoard show of a run while it trains."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stiefel_torch.config.run import RANDOM_SEARCH
from stiefel_torch.methods.base import Checkpoint, PanelMethod
from stiefel_torch.methods.baselines.random_search import RandomSearch
from stiefel_torch.methods.filters import FilterMethod
from stiefel_torch.validation.block import Scores
from stiefel_torch.validation.scoring import least_favourable
from stiefel_torch.validation.sheet import ScoreSheet
from stiefel_torch.validation.splits import IN_SAMPLE, Protocol
from stiefel_torch.validation.study import Fold, Observer
from stiefel_torch.workflows.inputs import Reporter
from stiefel_torch.workflows.runs.board import Board
from stiefel_torch.workflows.runs.pictures import bars

_MOST_PICTURED = 16


class ProgressLine(Observer):
    """Reports each fit of a protocol with `methods` methods."""

    def __init__(self, protocol: Protocol, methods: int, report: Reporter) -> None:
        self._protocol, self._report = protocol, report
        self._done, self._total = 0, methods * len(protocol.splits)

    def training(self, fold: Fold, name: str, checkpoint: Checkpoint) -> None:
        self._report(
            f"{self._protocol.name.replace('_', ' ')}: {name}, step {checkpoint.step}", self._done, self._total
        )

    def fitted(self, fold: Fold, name: str, predicted: np.ndarray) -> None:
        self._done += 1
        self._report(f"{self._protocol.name.replace('_', ' ')}: {name}", self._done, self._total)


class Curves(ProgressLine):
    """Also draws the mean cosine of `model` step by step, beside the random search's level.

    Each split's own curve is drawn as it trains. The curve that is pooled as in the final table follows with the last
    split; a fit that has ended keeps its last score there.
    """

    def __init__(
        self, protocol: Protocol, methods: int, report: Reporter, model: str, board: Board, periods: int
    ) -> None:
        super().__init__(protocol, methods, report)
        self._model, self._board, self._periods = model, board, periods
        self._series = "training" if protocol.name == IN_SAMPLE else f"held_out_{protocol.name}"
        self._history: list[dict[int, Scores]] = [{}]  # for each split so far, by step
        self._level: list[Scores] = []

    def training(self, fold: Fold, name: str, checkpoint: Checkpoint) -> None:
        super().training(fold, name, checkpoint)
        if name != self._model:
            return
        step, model, curves = checkpoint
        if self._protocol.name == IN_SAMPLE:
            for tag, value in curves.items():
                self._board.scalar(tag, value, step, self._series)
            if "cosine" in curves:  # the model's own figure saves a pass over all the data
                self._draw_level(step)
                return
        self._note(step, fold.scorer.score(fold.predict(model), ["cosine"]))

    def fitted(self, fold: Fold, name: str, predicted: np.ndarray) -> None:
        super().fitted(fold, name, predicted)
        if name == RANDOM_SEARCH != self._model:
            self._level.append(fold.scorer.score(predicted, ["cosine"]))
        if name != self._model:
            return
        if not self._history[-1] and self._protocol.name != IN_SAMPLE:  # a fit with no steps
            self._note(0, fold.scorer.score(predicted, ["cosine"]))
        if len(self._history) == len(self._protocol.splits):
            drawn = max(self._history[-1], default=0)
            for step in sorted({step for own in self._history for step in own if step > drawn}):
                self._draw_pooled(step)
        self._history.append({})

    def _note(self, step: int, scores: Scores) -> None:
        self._history[-1][step] = scores
        if (splits := len(self._protocol.splits)) > 1:
            own = least_favourable([each.values for each in scores.values()])
            self._board.scalar(f"cosine_by_split/{len(self._history)}", own, step, self._series)
        if len(self._history) == splits:
            self._draw_pooled(step)

    def _draw_pooled(self, step: int) -> None:
        latest = [own[max((each for each in own if each <= step), default=min(own))] for own in self._history]
        self._board.scalar("cosine", self._pooled(latest), step, self._series)
        self._draw_level(step)

    def _draw_level(self, step: int) -> None:
        if self._level:
            self._board.scalar("cosine", self._pooled(self._level), step, f"{self._series}_random_search")

    def _pooled(self, scores: Sequence[Scores]) -> float:
        sheet = ScoreSheet(self._protocol, pd.RangeIndex(self._periods))
        for split, own in zip(self._protocol.splits, scores, strict=True):
            sheet.add(split, self._model, own)
        return least_favourable([each.values for each in sheet.pooled().values()])


def draw_model(board: Board, model: PanelMethod) -> None:
    """What the fit on all the data learnt: its filters, and the lag shapes that the data determine."""
    if isinstance(model, RandomSearch):
        best = np.maximum.accumulate(model.draw_scores)
        for draw in np.union1d(np.flatnonzero(np.diff(best, prepend=-np.inf)), [len(best) - 1]):
            board.scalar("best_cosine_by_draw", best[draw], int(draw), "training")
        return
    pictures = {"A": model.lag_shapes()}
    if isinstance(model, FilterMethod):
        titles = [f"filter for horizon {horizon}" for horizon in model.settings.horizons]
        pictures["filter"] = dict(zip(titles, model.filters.numpy(), strict=True))
    for tag, shapes in pictures.items():
        if titles := list(shapes)[:_MOST_PICTURED]:
            pixels = bars(np.stack([shapes[title] for title in titles]), titles, "Weight by lag.")
            board.image(tag, pixels, model.training.get("steps", 0))
