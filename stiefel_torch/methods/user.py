"""A user's model as a method, with a check that it does not look ahead."""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import LookAheadError, StiefelError
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.maths.cross_section import cosine, demean, percentile
from stiefel_torch.methods.memory import holds_numbers, new_instance
from stiefel_torch.methods.panel import PanelMethod

_ALIKE = 0.25  # a correlation of ranks: about 0.8 for a signal times a volatility, and 0 for one made from the data
_RANK_DIGITS = 6  # so that a rank which never moves leaves no rounding error
_SUSPECTS = 2  # how many of the best-predicted dates are probed for look-ahead, beside the first and the last
_ROUNDING = 1e-5  # of the predictions' spread: float32 arithmetic over other rows may differ by a tenth of this


class UserModel(PanelMethod):
    """Fits a fresh copy of `model`, which is given copies of the data: frames of returns, or Bars if `takes_bars`."""

    is_users = True
    fits_in_sample = False

    def __init__(self, settings: ModelSettings, name: str, model: Any, takes_bars: bool) -> None:
        super().__init__(settings)
        self._name, self._unfitted, self._takes_bars = name, model, takes_bars

    def for_refit(self) -> Self:
        return self  # each fit starts from a clone of the unfitted model

    def fit(self, data: PanelInputs) -> Self:
        self._model = self._fitted(self._unfitted, data.panel)
        self._dates, self._stocks = data.panel.returns.index, data.panel.returns.columns
        return self

    def predict(self, data: PanelInputs, output: int = 0) -> np.ndarray:
        predicted = self._predict(data.panel)
        if np.isnan(predicted).all():
            raise StiefelError(f"{self._name!r} predicted nothing but NaN")
        for row in self._probes(data.panel, predicted):
            self._check(data.panel, predicted, row)
        return np.vstack([predicted, np.full_like(predicted[:1], np.nan)])

    def ignores_its_data(self, data: Panel) -> bool:
        """Whether its ranking moves alike on unrelated data, as that of a signal which was made elsewhere does."""
        ours, unrelated = (_moves_in_rank(self._predict(panel)) for panel in (data, _unrelated(data)))
        return bool(cosine(ours.ravel(), unrelated.ravel()) > _ALIKE)

    def predictions_from_memory(self, data: Panel) -> np.ndarray | None:
        """Its predictions as it was passed, with no fit; None if it holds nothing that it could have learnt."""
        if not holds_numbers(self._unfitted):
            return None
        try:
            return self._predict(data, _copied(self._unfitted))
        except Exception:  # an unfitted model may fail in any way
            return None

    def learns_as_if_new(self, training: Panel, data: Panel) -> bool:
        """Whether, fitted on `training`, it predicts `data` as a new instance of its class does."""
        try:
            with _same_random_numbers():
                new = new_instance(self._unfitted)
            as_new = self._predict(data, self._fitted(new, training))
        except Exception:  # it was not made as its attributes suggest
            return False
        return not _changed_rows(self._predict(data, self._fitted(self._unfitted, training)), as_new).any()

    def _fitted(self, model: Any, data: Panel) -> Any:
        """A fitted copy. Each fit draws the same random numbers, so that no other model's fit changes its score."""
        model = _copied(model)
        with _same_random_numbers():
            model.fit(self._given(data))
        return model

    def _probes(self, data: Panel, predicted: np.ndarray) -> np.ndarray:
        """The first and last of the scored rows, and the best predicted: a model may look ahead on some dates alone."""
        dates = len(predicted)
        first = data.returns.index.get_loc(self._dates[-1]) + 1
        first = self.settings.depth if first == dates else first  # other stocks are scored on the training dates
        targets = data.returns.shift(-self.settings.delay).to_numpy()
        likeness = np.abs(cosine(demean(predicted[first:]), demean(targets[first:])))
        return np.unique([first, dates - 1, *(first + likeness.argsort()[-_SUSPECTS:])])

    def _check(self, data: Panel, predicted: np.ndarray, row: int) -> None:
        """Alter the data from `row` on. The predictions up to that row, and for it, must stay as they were."""
        if not (changed := _changed_rows(predicted, self._predict(_altered(data, row)))[: row + 1]).any():
            return
        if _changed_rows(predicted, self._predict(data)).any():
            raise LookAheadError(
                f"{self._name!r} predicts differently each time, so it cannot be checked for look-ahead; seed it"
            )
        dates = data.returns.index.astype(str)
        raise LookAheadError(
            f"{self._name!r} looks ahead: its prediction for {dates[int(changed.argmax())]} changes with the data from "
            f"{dates[row]} on. Row t must be made from earlier rows alone, as returns.shift(1) is"
        )

    def _predict(self, data: Panel, model: Any = None) -> np.ndarray:
        """By `model`, or else by the last fit."""
        returns = data.returns
        try:
            with _same_random_numbers():
                predicted = copy.deepcopy(self._model if model is None else model).predict(self._given(data))
        except (KeyError, IndexError, ValueError, RuntimeError) as error:
            if returns.columns.equals(self._stocks):
                raise
            raise StiefelError(f"{self._name!r} cannot predict other stocks than it saw ({error!r:.80})") from error
        if isinstance(predicted, pd.DataFrame):
            if not (predicted.index.isin(returns.index).any() and predicted.columns.isin(returns.columns).any()):
                raise StiefelError(f"{self._name!r} must predict a frame with the data's dates down and stocks across")
            predicted = predicted.reindex(index=returns.index, columns=returns.columns).to_numpy(float, na_value=np.nan)
        values = np.array(predicted.detach().cpu() if isinstance(predicted, torch.Tensor) else predicted, float)
        if values.shape != returns.shape:
            raise StiefelError(
                f"{self._name!r} predicted the shape {values.shape}, not (dates, stocks): {returns.shape}"
            )
        return np.where(np.isfinite(values), values, np.nan)

    def _given(self, data: Panel) -> Any:
        """A copy, so that the model can neither alter the data nor reach what lies beyond its cut.

        Its marks are those that could be made on the day.
        """
        if not self._takes_bars:
            return data.returns.copy()
        known = data.doubts if data.doubts_on_the_day is None else data.doubts_on_the_day
        return copy.deepcopy(replace(data, doubts=known, doubts_on_the_day=None))


def _copied(model: Any) -> Any:
    from sklearn.base import clone  # which no command needs, and takes a second to import

    return clone(model, safe=False)


def _moves_in_rank(predicted: np.ndarray) -> np.ndarray:
    """Each date's ranks, less each stock's mean rank."""
    return demean(percentile(predicted).T, ~np.isnan(predicted).T).round(_RANK_DIGITS)


def _changed_rows(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Rounding is judged by the spread, since a level that all predictions share could hide any change."""
    spread = np.nan_to_num(np.abs(before - np.nanmedian(before))).max(1, keepdims=True)
    tolerance = _ROUNDING * np.maximum(spread, np.median(spread))
    return ((np.abs(before - after) > tolerance) | (np.isnan(before) != np.isnan(after))).any(1)


def _altered(data: Panel, row: int) -> Panel:
    """`data` with other values, gaps, members and marks from `row` on."""
    generator = np.random.default_rng(row)
    others = np.roll(np.arange(data.returns.shape[1]), 1)

    def swapped(values: np.ndarray | None) -> Any:
        return None if values is None else np.vstack([values[:row], values[row:, others]])

    def shaken(frame: pd.DataFrame, drift: float = 0.0) -> pd.DataFrame:
        values = swapped(frame.to_numpy())
        shape = values[row:].shape
        values[row:] = values[row:] * generator.uniform(0.5, 2, shape) + drift * generator.normal(1, 1, shape)
        return pd.DataFrame(values, frame.index, frame.columns)

    return replace(
        data,
        returns=shaken(data.returns, drift=0.01),
        fields={name: shaken(values) for name, values in data.fields.items()},
        members=swapped(data.members),
        doubts=swapped(data.doubts),
        doubts_on_the_day=swapped(data.doubts_on_the_day),
    )


def _unrelated(data: Panel) -> Panel:
    """`data` with its labels in place, but with each stock's values taken from another stock and other dates."""

    def moved(frame: pd.DataFrame) -> pd.DataFrame:
        values = np.roll(frame.to_numpy(), (len(frame) // 2, 1), (0, 1))
        return pd.DataFrame(values, frame.index, frame.columns)

    fields = {name: moved(values) for name, values in data.fields.items()}
    return replace(data, returns=moved(data.returns), fields=fields)


@contextmanager
def _same_random_numbers() -> Iterator[None]:
    """Leave the global generators as they were, so that a model which draws from them predicts alike each time."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
