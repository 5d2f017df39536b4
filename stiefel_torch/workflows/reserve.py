"""A sweep's data, divided: what the trials compete on, and a reserve that only scores the winner."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stiefel_torch.config.model import GOALS
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import Trial
from stiefel_torch.data.market.twins import twin_groups
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation import protocols
from stiefel_torch.validation.splits import LATER_DATES, OTHER_STOCKS, Protocol, Split, hold_out_stocks


class TuningSet(NamedTuple):
    """All that the choice may see: the data, their splits, and the one config by which every trial is scored."""

    data: Panel
    splits: list[Split]
    scoring: TrainConfig


def divide(panel: Panel, config: TrainConfig, trials: Sequence[Trial]) -> tuple[list[Trial], TuningSet, Protocol]:
    """The trials, with an error for each that the data are too short for; what they compete on; and the reserve."""
    by_dates = GOALS[config.goal].protocol == LATER_DATES
    by_stocks = None if by_dates else _reserve_stocks(panel, config)

    def divided(depth: int, horizon: int) -> tuple[TuningSet, Protocol]:
        horizons = list(dict.fromkeys([config.horizons[0], horizon]))
        scoring = config.model_copy(update={"depth": depth, "horizons": horizons})
        return _by_dates(panel, scoring) if by_stocks is None else _by_stocks(panel, scoring, *by_stocks)

    spans = {trial.number: (trial.config.depth, max(trial.config.horizons)) for trial in trials if trial.config}
    errors = {}
    for span in sorted(set(spans.values())):
        try:
            divided(*span)
        except StiefelError as error:
            errors[span] = str(error)
    if not (sound := set(spans.values()) - set(errors)):
        raise StiefelError(next(iter(errors.values())))
    checked = [
        trial._replace(config=None, error=errors[spans[trial.number]]) if spans.get(trial.number) in errors else trial
        for trial in trials
    ]
    # All trials share the splits, which must therefore suit the deepest one and the longest horizon.
    selection, reserved = divided(max(depth for depth, _ in sound), max(horizon for _, horizon in sound))
    return checked, selection, replace(reserved, meaning=f"{reserved.meaning} The sweep never saw them.")


def _by_dates(panel: Panel, config: TrainConfig) -> tuple[TuningSet, Protocol]:
    days = len(panel.returns)
    fewest = protocols.BLOCK_DAYS + config.delay + max(config.horizons)
    boundary = max(1, days - max(fewest, round(config.sweep.reserve * (days - config.depth))))
    visible = panel.cut(range(boundary))
    inner, reserved = protocols.walk_forward(visible, config), protocols.walk_forward(panel, config, boundary)
    return TuningSet(visible, _splits(inner, config), config), reserved


def _reserve_stocks(panel: Panel, config: TrainConfig) -> tuple[np.ndarray, Panel, Protocol]:
    """The reserved stocks, each with its twins; the other stocks; and their folds."""
    twins = twin_groups(panel)
    distinct = int(twins.max()) + 1
    count = max(protocols.FOLD_STOCKS, round(config.sweep.reserve * distinct))
    if distinct < (needed := count + 2 * protocols.FOLD_STOCKS):
        raise StiefelError(f"a sweep over stocks needs {needed} that are not copies, and the data have {distinct}")
    reserved = np.isin(twins, np.random.default_rng(config.seed).permutation(distinct)[:count])
    visible = panel.cut(range(len(panel.returns)), np.flatnonzero(~reserved).tolist())
    return np.flatnonzero(reserved), visible, protocols.stock_folds(visible, config)


def _by_stocks(
    panel: Panel, config: TrainConfig, reserved: np.ndarray, visible: Panel, folds: Protocol
) -> tuple[TuningSet, Protocol]:
    days, stocks = panel.returns.shape
    if days <= config.depth + config.delay + max(config.horizons):
        folds = Protocol(OTHER_STOCKS, "the data are too short.")
    periods = range(config.depth, days)
    splits = [replace(split, score_periods=periods) for split in _splits(folds, config)]
    meaning = f"{len(reserved)} stocks held out, on the training dates: not a forecast."
    held_out = Protocol(OTHER_STOCKS, meaning, [hold_out_stocks(reserved, stocks, periods)])
    return TuningSet(visible, splits, config), held_out


def _splits(protocol: Protocol, config: TrainConfig) -> list[Split]:
    if not protocol.splits:
        why = protocol.meaning.removeprefix("not run: ")
        raise StiefelError(f"depth {config.depth} cannot be validated on what sweep.reserve leaves: {why}")
    return protocol.splits
