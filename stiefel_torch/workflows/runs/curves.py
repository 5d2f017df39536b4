"""What TensorBoard shows of a run: the model's curves while it trains, and the result."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stiefel_torch.config.base import Section, flatten
from stiefel_torch.config.run import RANDOM_SEARCH, TrainConfig
from stiefel_torch.methods.base import Checkpoint, Method
from stiefel_torch.methods.baselines.random_search import RandomSearch
from stiefel_torch.methods.filters import FilterMethod
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.methods.trade import TradeModel
from stiefel_torch.text import printable
from stiefel_torch.validation.dataset import Fold, Refit
from stiefel_torch.validation.experiment import Experiment
from stiefel_torch.validation.refits import Observer
from stiefel_torch.validation.result import SCORES, Result
from stiefel_torch.validation.scores import PeriodScores, Scores, ScoreSheet, least_favourable
from stiefel_torch.validation.splits import IN_SAMPLE, Protocol
from stiefel_torch.validation.views.learnt import ShownFactor, shown_factors
from stiefel_torch.workflows.runs.board import Board
from stiefel_torch.workflows.runs.pictures import bars

_MOST_PICTURED = 16
_NOT_HPARAMS = {"sweep", "needs_data", "chosen_on", "methods"}


class Curves(Observer):
    """Draws the model's mean cosine under one protocol step by step, beside the random search's level.

    Each split's own curve is drawn as it trains. The curve that is pooled as in the final table follows with the last
    split; a fit that has ended keeps its last score there. A `trade` model blends its horizons only once it is trained,
    so its curves are the first horizon's forecast's, and are tagged so.
    """

    def __init__(self, board: Board, experiment: Experiment, protocol: Protocol) -> None:
        self._board, self._protocol = board, protocol
        self._model, self._periods = experiment.model or "", experiment.dataset.periods
        self._series = "training" if protocol.name == IN_SAMPLE else f"held_out_{protocol.name}"
        self._tag = "forecast_cosine" if isinstance(experiment.methods[self._model], TradeModel) else "cosine"
        self._by_step: list[dict[int, Scores]] = [{}]  # the model's scores, for each split so far
        self._random_search: list[Scores] = []

    @classmethod
    def maker(cls, board: Board, experiment: Experiment) -> Callable[[Protocol], Observer | None]:
        """Curves are drawn for the fit on all the data, and for one held-out protocol: the goal's, if it runs."""
        held_out = [protocol.name for protocol in experiment.planned if protocol.splits and protocol.name != IN_SAMPLE]
        held_out.sort(key=lambda name: name != experiment.dataset.leading_protocol)
        drawn = {IN_SAMPLE, *held_out[:1]} if experiment.model else set()
        return lambda protocol: cls(board, experiment, protocol) if protocol.name in drawn else None

    def on_checkpoint(self, fold: Fold, checkpoint: Checkpoint) -> None:
        if self._protocol.name == IN_SAMPLE:
            for tag, value in checkpoint.curves.items():
                self._board.scalar(tag, value, checkpoint.step, self._series)
        self._add(checkpoint.step, fold.glimpse(self._model, checkpoint.method))

    def on_refit(self, name: str, refit: Refit) -> None:
        if name != self._model:
            if name == RANDOM_SEARCH:
                self._random_search.append(refit.scores)
            return
        if not self._by_step[-1] and self._protocol.name != IN_SAMPLE:  # a fit that takes no steps
            self._add(0, refit.scores)
        if len(self._by_step) == len(self._protocol.splits):  # an earlier split may have taken more steps
            drawn = max(self._by_step[-1], default=0)
            for step in sorted({step for split in self._by_step for step in split if step > drawn}):
                self._draw_pooled(step)
        self._by_step.append({})

    def _add(self, step: int, scores: Scores) -> None:
        self._by_step[-1][step] = scores
        split, splits = len(self._by_step), len(self._protocol.splits)
        if splits > 1:
            self._board.scalar(
                f"{self._tag}_by_split/{split}", least_favourable([scores], "cosine"), step, self._series
            )
        if split == splits:
            self._draw_pooled(step)

    def _draw_pooled(self, step: int) -> None:
        def at_step(split: dict[int, Scores]) -> Scores:
            return split[max((earlier for earlier in split if earlier <= step), default=min(split))]

        self._board.scalar(self._tag, self._pooled([at_step(split) for split in self._by_step]), step, self._series)
        if self._random_search:
            self._board.scalar(self._tag, self._pooled(self._random_search), step, f"{self._series}_random_search")

    def _pooled(self, by_split: Sequence[Scores]) -> float:
        cosines = [
            {treatment: {"cosine": PeriodScores(scores["cosine"].values)} for treatment, scores in split.items()}
            for split in by_split
        ]
        sheet = ScoreSheet(self._protocol, self._periods, {self._model: cosines})
        pooled = {treatment: {"cosine": scores} for (treatment, _, _), scores in sheet.pooled.items()}
        return least_favourable([pooled], "cosine")


def draw_result(board: Board, experiment: Experiment, result: Result) -> None:
    """A row of the HParams table for the model or, if the methods competed, one for each, with its scores by period."""
    settings = {"kind": result.kind, **_chosen_settings(experiment.dataset.config)}
    if experiment.model is not None:
        means = {name: protocol.leading(result.model, result.metric)[1] for name, protocol in result.protocols.items()}
        board.hparams(settings, {f"score/{name}": score.mean for name, score in means.items()})
    if result.arrays:
        _draw_model(board, experiment.methods[result.model])
    for factor in shown_factors(result):
        _draw_factor(board, factor)
    for standing in result.facts.standings():
        by_period = result.tables[SCORES].query("method == @standing.method").reset_index(drop=True)
        means = {"spearman": standing.spearman, "ndcg": standing.ndcg}
        for metric in means:
            for step, value in by_period[metric].dropna().items():
                board.scalar(f"period/{metric}", value, step, standing.method)
        scores = {f"score/{metric}": score.mean for metric, score in means.items()}
        board.hparams(settings | {"method": standing.method}, scores, standing.method)


def _chosen_settings(config: Section) -> dict[str, Any]:
    """The goal, and what was swept or is not at its default. TensorBoard shows only a few columns at first."""
    settings = flatten(config.model_dump(exclude=_NOT_HPARAMS))
    swept = flatten(config.sweep.space, is_leaf=lambda table: "low" in table) if isinstance(config, TrainConfig) else {}
    chosen = {"goal", *swept, *flatten(config.model_dump(exclude_defaults=True))}
    return {key: value for key, value in settings.items() if key in chosen}


def _draw_factor(board: Board, factor: ShownFactor) -> None:
    """A chart's steps are the tenths of the stocks, the horizons, or the years."""
    tag = f"learnt_factor_{factor.number}"
    loadings = (f"{loading:+.3f}  {printable(name)}" for name, loading in factor.loadings[:_MOST_PICTURED].items())
    board.text(f"{tag}/loadings", "\n".join([f"{factor.title}, importance {factor.importance:.0%}", *loadings]))
    unit = factor.unit.replace(" ", "_")
    views = {"score_by_decile": factor.bend, "ic_by_horizon": factor.by_horizon, f"ic_by_{unit}": factor.by_time}
    for view, figures in views.items():
        are_numbers = all(label.isdecimal() for label in figures)
        for position, (label, figure) in enumerate(figures.items()):
            board.scalar(f"{tag}/{view}", figure.mean or 0.0, int(label) if are_numbers else position)


def _draw_model(board: Board, model: Method) -> None:
    """What the fit on all the data learnt: its filters, and the lag shapes that the data determine.

    TensorBoard opens on the first tags in the alphabet, so these come after the curves.
    """
    if isinstance(model, RandomSearch):
        best = np.maximum.accumulate(model.draw_scores)
        records = np.flatnonzero(np.diff(best, prepend=-np.inf))
        for draw in np.union1d(records, [len(best) - 1]):
            board.scalar("best_cosine_by_draw", best[draw], int(draw), "training")
        return
    pictures = {"weights/A": model.lag_shapes()} if isinstance(model, PanelMethod) else {}
    if isinstance(model, FilterMethod):
        titles = [f"filter for horizon {horizon}" for horizon in model.settings.horizons]
        pictures["weights/filter"] = dict(zip(titles, model.filters.numpy(), strict=False))
    for tag, shapes in pictures.items():
        if titles := list(shapes)[:_MOST_PICTURED]:
            pixels = bars(np.stack([shapes[title] for title in titles]), titles, "Weight by lag.")
            board.image(tag, pixels, model.training.get("steps", 0))
