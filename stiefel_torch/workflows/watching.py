"""What TensorBoard shows of a training run."""

from collections.abc import Sequence
from functools import lru_cache

from torch import Tensor

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.engine.canonical import Factors
from stiefel_torch.engine.manifold import orthonormality_error
from stiefel_torch.methods.goals.fitting import Fit, task_of
from stiefel_torch.methods.goals.fitting import Snapshot as Progress
from stiefel_torch.validation.metrics import Daily
from stiefel_torch.validation.scoring import Scorer, finite_mean
from stiefel_torch.validation.splits import IN_SAMPLE, Protocol
from stiefel_torch.validation.validation import pool
from stiefel_torch.workflows.runs.board import Board
from stiefel_torch.workflows.runs.pictures import bars

_EVERY_STEP_UNTIL = 10
_MOST_PICTURED = 16


class Curve:
    """A protocol's mean cosine step by step, pooled as in the final table, beside the random search's level.

    A point is written once every split has reached its step or has stopped.
    """

    def __init__(
        self, board: Board, returns: Tensor, config: TrainConfig, protocol: Protocol, baseline: Tensor
    ) -> None:
        self._board, self._returns, self._config, self._protocol = board, returns, config, protocol
        self._series = "training" if protocol.name == IN_SAMPLE else f"held_out_{protocol.name}"
        self._scorer = lru_cache(maxsize=8)(self._new_scorer)
        self._level = self._pooled([self._daily(split, weights) for split, weights in enumerate(baseline)])
        self._history: list[dict[int, Daily]] = [{} for _ in protocol.splits]
        self._last_steps: dict[int, int] = {}
        self._next_step = 0
        self._latest: Progress | None = None

    def watch(self, splits: Sequence[int], progress: Progress) -> None:
        self._latest = progress
        if self._logged(progress.step):
            for split, weights, running in zip(splits, progress.weights, progress.running.tolist(), strict=True):
                self._history[split][progress.step] = self._daily(split, weights[0].to("cpu").double())
                if running:
                    self._log_optimiser(progress, progress.step)
            self._flush()

    def finish(self, split: int, fit: Fit) -> None:
        self._last_steps[split] = fit.stop.steps
        self._history[split][fit.stop.steps] = self._daily(split, fit.filters[0])
        if self._latest is not None:
            self._log_optimiser(self._latest, fit.stop.steps)
        self._flush()

    def _logged(self, step: int) -> bool:
        return step < _EVERY_STEP_UNTIL or step % self._config.log_every == 0

    def _log_optimiser(self, progress: Progress, step: int) -> None:
        if self._protocol.name == IN_SAMPLE:
            self._board.scalar("loss", float(progress.loss[0]), step, self._series)
            self._board.scalar("gradient_norm", float(progress.gradient_norm[0]), step, self._series)
            self._board.scalar("orthonormality_error", float(orthonormality_error(progress.a[0])), step, self._series)

    def _flush(self) -> None:
        done = len(self._last_steps) == len(self._history)
        end = max(self._last_steps.values()) if done else max(max(each, default=0) for each in self._history)
        for step in range(self._next_step, end + 1):
            if self._logged(step) or (done and step == end):
                own_steps = [min(step, self._last_steps.get(split, step)) for split in range(len(self._history))]
                if not all(own in history for own, history in zip(own_steps, self._history, strict=True)):
                    return
                value = self._pooled([history[own] for own, history in zip(own_steps, self._history, strict=True)])
                self._board.scalar("cosine", value, step, self._series)
                self._board.scalar("cosine", self._level, step, f"{self._series}_random_search")
                self._next_step = step + 1

    def _new_scorer(self, split: int) -> Scorer:
        return self._protocol.splits[split].scorer(self._returns, task_of(self._config), self._config.market_removal)

    def _daily(self, split: int, weights: Tensor) -> Daily:
        scorer = self._scorer(split)
        return scorer.cosines(scorer.predict(weights))

    def _pooled(self, dailies: list[Daily]) -> float:
        return finite_mean(pool(self._protocol.splits, dailies, self._returns.shape).values)


def log_pictures(board: Board, factors: Factors, horizons: Sequence[int], step: int) -> None:
    """The filters, and those columns of A that the data determine."""
    filters = (factors.a @ factors.beta).T[:_MOST_PICTURED].numpy()
    titles = [f"filter for horizon {horizon}" for horizon in horizons[: len(filters)]]
    board.image("filter", bars(filters, titles, "Weight by lag."), step)
    columns = factors.a.T[factors.determined][:_MOST_PICTURED].numpy()
    caption = f"Weight by lag. The data determine {int(factors.determined.sum())} of {factors.a.shape[1]} columns"
    caption += "." if factors.determined.all() else ".\nThe others only complete the set, and are not drawn."
    board.image("A", bars(columns, [f"column {column + 1} of A" for column in range(len(columns))], caption), step)
