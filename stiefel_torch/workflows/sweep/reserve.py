"""A sweep's data, divided: what the trials compete on, and a reserve that only scores the winner."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stiefel_torch.config.model import GOALS
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import Trial
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.panels import protocols
from stiefel_torch.validation.panels.twins import twin_groups
from stiefel_torch.validation.splits import LATER_DATES, OTHER_STOCKS, Protocol, hold_out_stocks


class TuningSet(NamedTuple):
    """All that the choice may see: the data, their splits, and the one config by which every trial is scored."""

    panel: Panel
    protocol: Protocol
    config: TrainConfig


class _Needs(NamedTuple):
    """What a trial needs of the data's length."""

    depth: int
    longest_horizon: int


def divide(panel: Panel, config: TrainConfig, trials: Sequence[Trial]) -> tuple[list[Trial], TuningSet, Protocol]:
    """The trials, with an error for each that the data are too short for; what they compete on; and the reserve."""
    cut: Callable[[TrainConfig], tuple[TuningSet, Protocol]]
    if GOALS[config.goal].protocol == LATER_DATES:
        cut = partial(_by_dates, panel)
    else:
        cut = partial(_by_stocks, panel, *_reserve_stocks(panel, config))

    def divided(needs: _Needs) -> tuple[TuningSet, Protocol]:
        horizons = list(dict.fromkeys([config.horizons[0], needs.longest_horizon]))
        return cut(config.model_copy(update={"depth": needs.depth, "horizons": horizons}))

    needs_of = {
        trial.number: _Needs(trial.config.depth, max(trial.config.horizons)) for trial in trials if trial.config
    }
    errors = {}
    for needs in sorted(set(needs_of.values())):
        try:
            divided(needs)
        except StiefelError as error:
            errors[needs] = str(error)
    if not (met := set(needs_of.values()) - set(errors)):
        raise StiefelError(next(iter(errors.values())))
    failed = {number: errors[needs] for number, needs in needs_of.items() if needs in errors}
    checked = [
        trial._replace(config=None, error=failed[trial.number]) if trial.number in failed else trial for trial in trials
    ]
    # All trials share the splits, which must therefore suit the deepest one and the longest horizon.
    tuning, reserve = divided(_Needs(max(needs.depth for needs in met), max(needs.longest_horizon for needs in met)))
    return checked, tuning, replace(reserve, meaning=f"{reserve.meaning} The sweep never saw them.")


def _by_dates(panel: Panel, config: TrainConfig) -> tuple[TuningSet, Protocol]:
    days = len(panel.returns)
    fewest = protocols.BLOCK_DAYS + config.delay + max(config.horizons)
    boundary = max(1, days - max(fewest, round(config.sweep.reserve * (days - config.depth))))
    if config.validation.test_from is not None:
        boundary = protocols.first_tested_row(panel, config)
    visible = panel.cut(range(boundary))
    earlier = config.model_copy(update={"validation": config.validation.model_copy(update={"test_from": None})})
    tuning = _with_splits(protocols.walk_forward(visible, earlier), config)
    return TuningSet(visible, tuning, config), protocols.walk_forward(panel, config, boundary)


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
    panel: Panel, reserved: np.ndarray, visible: Panel, folds: Protocol, config: TrainConfig
) -> tuple[TuningSet, Protocol]:
    days, stocks = panel.returns.shape
    if days <= config.depth + config.delay + max(config.horizons):
        folds = Protocol(OTHER_STOCKS, "the data are too short.")
    periods = range(config.depth, days)
    splits = [replace(split, score_periods=periods) for split in _with_splits(folds, config).splits]
    meaning = f"{len(reserved)} stocks held out, on the training dates: not a forecast."
    reserve = Protocol(OTHER_STOCKS, meaning, [hold_out_stocks(reserved, stocks, periods)])
    return TuningSet(visible, replace(folds, splits=splits), config), reserve


def _with_splits(protocol: Protocol, config: TrainConfig) -> Protocol:
    if not protocol.splits:
        why = protocol.meaning.removeprefix("not run: ")
        raise StiefelError(f"depth {config.depth} cannot be validated on what sweep.reserve leaves: {why}")
    return protocol
