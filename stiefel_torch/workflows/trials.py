"""Fitting and scoring a sweep's trials, a chunk at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.doubts import treatments_of
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.device import choose_device
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.base import PanelMethod
from stiefel_torch.methods.goals.fitting import shape_of
from stiefel_torch.methods.goals.method import StiefelFilter
from stiefel_torch.methods.goals.preparation import preparation_of
from stiefel_torch.methods.registry import model_for
from stiefel_torch.validation.scoring import least_favourable
from stiefel_torch.validation.splits import scored_periods
from stiefel_torch.validation.study import Fold
from stiefel_torch.validation.trading import books_of, traded_market
from stiefel_torch.workflows.parallel import run_tasks
from stiefel_torch.workflows.reserve import TuningSet

# A chunk's size depends on the data alone, so that batches and their rounding are the same on any number of cores.
_VALUES_IN_A_CHUNK, _TRIALS_IN_A_CHUNK = 2**22, 32
_GPU_FACTOR = 16
_CHANNELS = 16  # roughly, how many values a model of bars makes of each return
_SECONDS_A_FIT, _SECONDS_A_VALUE = 0.005, 6e-8  # rough CPU time, measured on 30 to 700 stocks

Outcome = float | str  # a trial's score, or why it has none


class Chunk(NamedTuple):
    """Trials that are fitted in one task, by number. `seconds` is a rough estimate of its CPU time."""

    configs: dict[int, TrainConfig]
    on_gpu: bool
    seconds: float


def selection_metric(config: TrainConfig) -> str:
    return "net Sharpe ratio" if config.goal == "trade" else "mean cosine"


def chunks_of(selection: TuningSet, configs: Mapping[int, TrainConfig]) -> list[Chunk]:
    """Plain filters in chunks, with those that can share a batch side by side, and any other model by itself."""
    cells, splits = selection.data.returns.size, len(selection.splits)
    at_once = min(max(1, _VALUES_IN_A_CHUNK // cells), _TRIALS_IN_A_CHUNK)

    def chunk(numbers: Sequence[int], on_gpu: bool, values: int) -> Chunk:
        seconds = len(numbers) * splits * (_SECONDS_A_FIT + _SECONDS_A_VALUE * values)
        return Chunk({number: configs[number] for number in numbers}, on_gpu, seconds)

    shapes = {
        number: shape_of(config)
        for number, config in configs.items()
        if isinstance(model_for(config, selection.data), StiefelFilter)
    }
    chunks = [
        chunk([number], _on_gpu(config, cells), cells * _CHANNELS)
        for number, config in configs.items()
        if number not in shapes
    ]
    alike = Counter(shapes.values())
    filters: dict[bool, list[int]] = {False: [], True: []}
    for number in sorted(shapes, key=lambda number: (shapes[number], preparation_of(configs[number]))):
        batch = min(alike[shapes[number]], at_once * _GPU_FACTOR) * len(configs[number].horizons)
        filters[_on_gpu(configs[number], cells * batch)].append(number)
    for on_gpu, numbers in filters.items():
        size = at_once * (_GPU_FACTOR if on_gpu else 1)
        chunks += [chunk(numbers[first : first + size], on_gpu, cells) for first in range(0, len(numbers), size)]
    return chunks


def run_chunks(
    selection: TuningSet, chunks: Sequence[Chunk], scheduler: str | None
) -> Iterator[tuple[Chunk, dict[int, Outcome]]]:
    """Each chunk with its outcomes, as it ends. Only the chunks that use this machine's GPU stay in this process."""
    on_gpu = [chunk for chunk in chunks if chunk.on_gpu and scheduler is None]
    others = [chunk for chunk in chunks if not chunk.on_gpu or scheduler is not None]
    yield from run_tasks(score_chunk, selection, on_gpu)
    yield from run_tasks(score_chunk, selection, others, scheduler, sum(chunk.seconds for chunk in others))


def score_chunk(selection: TuningSet, chunk: Chunk) -> dict[int, Outcome]:
    """Each trial's score on what the splits hold out, under the least favourable treatment of doubtful values."""
    data, splits, scoring = selection
    treatments, trades = treatments_of(data.doubts), scoring.goal == "trade"
    outcomes: dict[int, Outcome] = {}
    parts: dict[int, list[Any]] = defaultdict(list)  # each split's predictions, or its cosines under each treatment
    for split in splits:
        fold = Fold(data, split, scoring, treatments)
        models = {each: model_for(config, data) for each, config in chunk.configs.items() if each not in outcomes}
        for number, model in zip(models, _fitted(list(models.values()), fold.training), strict=True):
            if isinstance(model, StiefelError):
                outcomes[number] = str(model)
            elif trades:
                parts[number].append(fold.predict(model).copy())
            else:
                parts[number].append(
                    [each.values for each in fold.scorer.score(fold.predict(model), ["cosine"]).values()]
                )
    for number in chunk.configs.keys() - outcomes.keys():
        if trades:
            outcomes[number] = _net_sharpe(selection, chunk.configs[number], np.concatenate(parts[number]))
        else:
            score = least_favourable(list(np.concatenate(parts[number], axis=1)))
            outcomes[number] = "no held-out period could be scored" if np.isnan(score) else score
    return outcomes


def _on_gpu(config: TrainConfig, values: int) -> bool:
    return config.device == "cuda" or choose_device(config.device, values).type == "cuda"


def _fitted(models: Sequence[PanelMethod], data: Panel) -> Sequence[PanelMethod | StiefelError]:
    if filters := [model for model in models if isinstance(model, StiefelFilter)]:
        return StiefelFilter.fit_together(filters, [data] * len(filters))
    try:
        return [model.fit(data) for model in models]  # any other model has a chunk to itself
    except StiefelError as error:
        return [error]


def _net_sharpe(selection: TuningSet, config: TrainConfig, predicted: np.ndarray) -> Outcome:
    """From the backtester, at the sweep's own cost and delay, whatever cost the trial trained for."""
    data, splits, scoring = selection
    periods = scored_periods(splits)
    frame = pd.DataFrame(predicted, data.returns.index[periods.start : periods.stop], data.returns.columns)
    weights = ["trial"] if model_for(config, data).gives_weights else []
    books = books_of({"trial": frame}, traded_market(data, periods), "trial", scoring, weights)
    if books.headline.empty or np.isnan(sharpe := books.headline["sharpe"].item()):
        return books.sentence
    return sharpe
