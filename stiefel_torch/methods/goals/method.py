"""The goals that learn a plain filter, as methods."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.canonical import canonical_form
from stiefel_torch.engine.manifold import orthonormality_error
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.base import Checkpoint, Watcher
from stiefel_torch.methods.filters import FilterMethod
from stiefel_torch.methods.goals.fitting import Fit, Job, Snapshot, fit, fit_many

_EVERY_STEP_UNTIL = 10
_GPU_POINTS_AT_ONCE = 32  # each copy to the host waits for the GPU
_CURVES = "loss", "gradient_norm", "orthonormality_error"


class StiefelFilter(FilterMethod):
    """A filter A·beta, trained for the settings' goal. If `factors` are already there, training starts from them."""

    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        curves = _Curves([self], [watch])
        self._take(fit(self._job(data), None if watch is None else curves.add))
        curves.finish(0)
        return self

    @staticmethod
    def fit_together(
        models: Sequence["StiefelFilter"], panels: Sequence[Panel], watchers: Sequence[Watcher | None] | None = None
    ) -> list["StiefelFilter | StiefelError"]:
        """Fit each model on its panel, in batches where they can share one. A failure is returned in its place."""
        curves = _Curves(models, watchers or [None] * len(models))
        jobs = [model._job(data) for model, data in zip(models, panels, strict=True)]
        results: list[StiefelFilter | StiefelError] = []
        for position, result in enumerate(fit_many(jobs, curves.add if any(curves.watchers) else None)):
            if isinstance(result, Fit):
                models[position]._take(result)
                curves.finish(position)
            results.append(models[position] if isinstance(result, Fit) else result)
        return results

    def _job(self, data: Panel) -> Job:
        return Job(data, self.settings, self.filters if hasattr(self, "factors") else None, self.own)

    def _take(self, result: Fit) -> None:
        self.factors, self.training = result.factors, result.stop._asdict()


class _Curves:
    """Turns snapshots into each model's checkpoints: the first steps, one in `log_every`, and the last."""

    def __init__(self, models: Sequence[StiefelFilter], watchers: Sequence[Watcher | None]) -> None:
        self.models, self.watchers = models, watchers
        self._waiting: list[tuple[int, int, Tensor]] = []  # a model's position, a step, and its row on the device
        self._latest: dict[int, Tensor] = {}

    def add(self, positions: Sequence[int], snapshot: Snapshot) -> None:
        measures = [snapshot.running, snapshot.loss, snapshot.gradient_norm, orthonormality_error(snapshot.a)]
        rows = torch.cat([torch.stack(measures, 1), snapshot.weights.flatten(1)], 1)
        for position, row in zip(positions, rows, strict=True):
            if self.watchers[position] is not None:
                self._latest[position] = row
                if snapshot.step < _EVERY_STEP_UNTIL or snapshot.step % self.models[position].settings.log_every == 0:
                    self._waiting.append((position, snapshot.step, row))
        if not rows.is_cuda or len(self._waiting) >= _GPU_POINTS_AT_ONCE * len(positions):
            self._flush()

    def finish(self, position: int) -> None:
        """The last checkpoint, which holds the fitted model itself."""
        self._flush()
        if (watch := self.watchers[position]) is not None:
            model, curves = self.models[position], self._latest[position][1:4].tolist()
            watch(Checkpoint(model.training["steps"], model, dict(zip(_CURVES, curves, strict=True))))

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        rows = torch.cat([row for *_, row in waiting]).cpu().split([len(row) for *_, row in waiting])
        for (position, step, _), row in zip(waiting, rows, strict=True):
            running, *curves = row[:4].tolist()
            if running and (watch := self.watchers[position]) is not None:
                settings = self.models[position].settings
                model = StiefelFilter(settings)
                model.factors = canonical_form(row[4:].view(-1, settings.depth), settings.factors)
                watch(Checkpoint(step, model, dict(zip(_CURVES, curves, strict=True))))
