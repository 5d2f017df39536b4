"""A sweep's trials, from its `[sweep.space]`."""

import itertools
import math
import sys
from typing import Any, NamedTuple

from stiefel_torch.config.base import flatten, suggestion
from stiefel_torch.config.loading import with_changes
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.errors import StiefelError

MAX_TRIALS = 100_000
_ONLY_UNDER = {"transfer": ("transfer",), "forecast": ("forecast", "trade"), "cost_bps": ("trade",)}


class Trial(NamedTuple):
    """Some changed settings, and the config that they make or the reason that they make none."""

    number: int
    changes: dict[str, Any]
    config: TrainConfig | None
    error: str | None = None


def trials_of(config: TrainConfig) -> list[Trial]:
    """The whole grid, or `sweep.samples` seeded draws. Draws from a grid never repeat."""
    space = _checked_space(config.sweep.space)
    samples = config.sweep.samples
    ranges = [key for key, values in space.items() if isinstance(values, dict)]
    if ranges and not samples:
        raise StiefelError(f"sweep.space.{ranges[0]} is a range, so set sweep.samples to the number of trials")
    grid = math.inf if ranges else math.prod(len(values) for values in space.values())
    if (count := min(samples or grid, grid)) > MAX_TRIALS:
        raise StiefelError(f"the sweep has {count:,} trials, and the limit is {MAX_TRIALS:,}; set sweep.samples lower")
    if count == grid:
        choices = [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]
    else:
        choices = _drawn(space, samples, config.seed)
    goals = space.get("goal", [config.goal])
    for key in space:
        users = _ONLY_UNDER.get(key.partition(".")[0], ())
        if users and not any(goal in goals for goal in users):
            raise StiefelError(f"sweep.space.{key} has no effect unless goal is {users[0]!r}")
    base = config.model_dump(exclude={"sweep"}) | {"market": config.market_removal}  # whatever a trial's goal
    trials = [_trial(number, changes, base) for number, changes in enumerate(choices)]
    if all(trial.config is None for trial in trials):
        raise StiefelError(f"no trial of the sweep has valid settings; the first: {trials[0].error}")
    return trials


def _checked_space(nested: dict[str, Any]) -> dict[str, Any]:
    space = flatten(nested, is_leaf=lambda table: bool(table.keys() & {"low", "high"}))
    if not space:
        raise StiefelError("nothing to sweep: add a [sweep.space] table, or --set 'sweep.space.depth=[60, 250]'")
    known = [key for key, _ in ModelSettings.settings() if not key.startswith("book.")]  # all trade one book
    for key, values in space.items():
        if key not in known:
            raise StiefelError(f"sweep.space: {key!r} is no setting of the model; {suggestion(key, known)}")
        match values:
            case [_, *_]:
                pass
            case {"low": int(low) | float(low), "high": int(high) | float(high), **rest} if (
                0 <= high - low <= sys.float_info.max
                and (rest in ({}, {"log": False}) or (rest == {"log": True} and low > 0))
            ):
                pass
            case _:
                raise StiefelError(
                    f"sweep.space.{key} cannot be {values!r}: expected a list of values, "
                    "or a range such as {low = 0.1, high = 2.0, log = true}"
                )
    return space


def _drawn(space: dict[str, Any], samples: int, seed: int) -> list[dict[str, Any]]:
    """Points of `space` at random. The sampler picks from the lists, and picks a share of the way along each range."""
    from scipy.stats import uniform
    from sklearn.model_selection import ParameterSampler

    choices = {key: values if isinstance(values, list) else uniform() for key, values in space.items()}
    if math.prod(len(values) for values in space.values()) > sys.maxsize:
        choices[""] = uniform()  # too many points to number: draw each setting by itself, as beside a range
    return [
        {key: point[key] if isinstance(values, list) else _along(point[key], **values) for key, values in space.items()}
        for point in ParameterSampler(choices, samples, random_state=seed)
    ]


def _along(share: float, low: float, high: float, log: bool = False) -> float:
    """The value `share` of the way from `low` to `high`; a whole number if both are."""
    whole = isinstance(low, int) and isinstance(high, int)
    top = high + 1 if whole else high
    value = float(low ** (1 - share) * top**share if log else low + share * (top - low))
    return min(high, math.floor(value)) if whole else value


def _trial(number: int, changes: dict[str, Any], base: dict[str, Any]) -> Trial:
    try:
        config = TrainConfig.parse(with_changes(base, changes))
    except StiefelError as error:
        return Trial(number, changes, None, str(error))
    if config.training.init not in ("covariance", "random"):
        return Trial(number, changes, None, "training.init cannot be a saved run, which may have seen held-out data")
    # The winner is scored by its own settings, which must not be an easier test than the one that chose it.
    if config.market_removal == "none" != base["market"]:
        return Trial(number, changes, None, "it would be scored with the market left in; set market at the top level")
    if config.horizons[0] != base["horizons"][0]:
        return Trial(number, changes, None, f"all trials must start with the config's horizon, {base['horizons'][0]}")
    if config.delay != base["delay"]:
        return Trial(number, changes, None, f"all trials must have the config's delay, {base['delay']}")
    if config.neutral == "none" != base["neutral"]:
        return Trial(number, changes, None, "it would be scored with its groups' moves left in, unlike the config")
    return Trial(number, changes, config)
