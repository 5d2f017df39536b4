"""A protocol's refits as work for the runner: each task is one method in one split."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from stiefel_torch.methods.base import Checkpoint, Method
from stiefel_torch.validation.dataset import Dataset, Fold, Refit
from stiefel_torch.validation.runner import Work
from stiefel_torch.validation.scores import PeriodScores
from stiefel_torch.validation.splits import IN_SAMPLE, Protocol


class RefitTask(NamedTuple):
    """A method's name, and the position of a split in its protocol."""

    method: str
    split: int


class Observer:
    """Is shown the refits that run in this process. This one does nothing about them."""

    def on_checkpoint(self, fold: Fold, checkpoint: Checkpoint) -> None:
        """The model's fit has reached a checkpoint."""

    def on_refit(self, name: str, refit: Refit) -> None:
        """A method has been fitted and scored."""


class RefitWork(Work[RefitTask, Refit]):
    """Every one of `methods` in every split of `protocol`."""

    def __init__(
        self,
        dataset: Dataset,
        protocol: Protocol,
        methods: Mapping[str, Method],
        model: str | None,
        observer: Observer | None = None,
    ) -> None:
        self._dataset, self._protocol, self._model, self._observer = dataset, protocol, model, observer
        self._is_in_sample = protocol.name == IN_SAMPLE
        self._methods = {
            name: method for name, method in methods.items() if method.fits_in_sample or not self._is_in_sample
        }
        self._folds: dict[int, Fold] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_observer": None, "_folds": {}}  # what a worker process is sent

    def tasks(self) -> list[RefitTask]:
        """Split by split. The model comes last, so that its curves can be drawn beside a baseline's level."""
        names = sorted(self._methods, key=lambda name: name == self._model)
        return [RefitTask(name, split) for split in range(len(self._protocol.splits)) for name in names]

    def __call__(self, task: RefitTask) -> Refit:
        fold, is_model = self._fold(task.split), task.method == self._model
        # The fit on all the data is made by the method itself, which is then the run's final model.
        method = self._methods[task.method] if self._is_in_sample else self._methods[task.method].for_refit()
        if self._observer and is_model:
            method.on_checkpoint = partial(self._observer.on_checkpoint, fold)
        try:
            refit = fold.refit(task.method, method, is_model)
        finally:
            method.on_checkpoint = None
        if self._observer:
            self._observer.on_refit(task.method, refit)
        return refit

    def title(self, task: RefitTask) -> str:
        return f"{self._protocol.name.replace('_', ' ')}: {task.method}"

    def seconds(self, task: RefitTask) -> float | None:
        return self._dataset.seconds(self._methods[task.method])

    def file(self, task: RefitTask) -> str | None:
        """Methods are numbered, since a name may be any text."""
        if not self._dataset.keeps_refits:
            return None
        number = list(self._methods).index(task.method)
        return f"tasks/{self._protocol.name}/{number}/{task.split:04}.safetensors"

    def restored(self, stored: Any) -> Refit:
        refit = Refit(*stored)
        for scores in (refit.scores, *refit.by_horizon.values(), *refit.by_channel.values()):
            for by_metric in scores.values():
                by_metric.update({metric: PeriodScores(*pair) for metric, pair in by_metric.items()})
        return refit

    def by_method(self, refits: Mapping[RefitTask, Refit]) -> dict[str, list[Refit]]:
        """Each method's refits, in the order of the splits."""
        splits = range(len(self._protocol.splits))
        return {name: [refits[RefitTask(name, split)] for split in splits] for name in self._methods}

    def _fold(self, split: int) -> Fold:
        """A split's methods share its fold. Only one is kept, since it holds all that they make from the data."""
        if split not in self._folds:
            self._folds.clear()
            self._folds[split] = self._dataset.fold(self._protocol, self._protocol.splits[split])
        return self._folds[split]
