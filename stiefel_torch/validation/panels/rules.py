"""One set of rules to split and score several models by, whatever their order."""

from collections.abc import Collection, Mapping

from stiefel_torch.config.model import GOALS
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.splits import LATER_DATES

_MARKET_REMOVALS = ("none", "mean", "beta")  # each takes out more than the one before


def shared_rules(models: Mapping[str, TrainConfig], fields: Collection[str]) -> TrainConfig:
    """The strictest of the models' settings, for data with these `fields`. The models must aim at one target."""
    configs = list(models.values())
    delay, horizon = configs[0].delay, configs[0].horizons[0]
    for name, config in models.items():
        if (config.delay, config.horizons[0]) != (delay, horizon):
            raise StiefelError(
                f"model {name!r} has delay {config.delay} and horizon {config.horizons[0]}, but all are scored at "
                f"delay {delay} and horizon {horizon}; validate it apart, or pass delay= and horizons="
            )

    def demands(config: TrainConfig) -> tuple[bool, bool, int, str]:
        """The goal and the inputs set the number of splits. The text only settles ties."""
        is_forecast = GOALS[config.goal].protocol == LATER_DATES
        return is_forecast, config.uses_channels(fields), config.depth, config.model_dump_json()

    strictest = {
        "depth": max(config.depth for config in configs),
        "horizons": max((config.horizons for config in configs), key=lambda horizons: (max(horizons), horizons)),
        "min_history": max(config.min_history for config in configs),
        "market": max((config.market_removal for config in configs), key=_MARKET_REMOVALS.index),
        "neutral": "groups" if any(config.neutral == "groups" for config in configs) else "none",
        "book": max((config.traded_book for config in configs), key=lambda book: (book.is_optimal, len(book.mandate))),
        "report": max((config.report for config in configs), key=lambda report: report.cost_bps),
    }
    return max(configs, key=demands).model_copy(update=strictest)
