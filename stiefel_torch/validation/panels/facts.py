"""What a result keeps of a panel and its model."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.summary import Summary
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.result import Facts, Result
from stiefel_torch.validation.views.timeline import Timeline, timeline

_TITLES = {"train": "Stiefel factors", "baseline": "The random-search baseline", "sweep": "The winner of a sweep"}
_MARKET = {"none": "market left in", "mean": "market removed by the mean", "beta": "market removed by beta"}


@dataclass(frozen=True)
class PanelFacts(Facts):
    """A run on prices.

    Attributes:
        goal: What the model is for.
        market: How the market's move was removed.
        data: What was read.
        training: How the fit on all the data ended; empty for a user's own object, which has none.
        channels: Whether the model reads channels, and is no plain filter.
        inputs: The fields that it needs to predict.
        weights: The methods whose saved predictions are weights, and not scores. Only runs of format 2 have any.
        skills: For each method that measures its skill, the rows, size and periods of each refit on later dates.
    """

    folds_reuse_stocks = True

    goal: str
    market: str
    data: Summary
    training: dict[str, Any]
    channels: bool = False
    inputs: list[str] = field(default_factory=lambda: ["returns"])
    weights: list[str] = field(default_factory=list)
    skills: dict[str, list[tuple[int, float, float]]] = field(default_factory=dict)

    def data_lines(self, source: str | None = None) -> list[str]:
        return replace(self.data, source=source or self.data.source).lines()

    def brief_data_lines(self) -> list[str]:
        return self.data.brief_lines()

    def description(self, result: Result) -> list[str]:
        config = result.config
        phrases = [f"Your model, {result.model}"]
        if result.arrays:
            cost = f" at {config['cost_bps']:g}\N{NO-BREAK SPACE}bp" if self.goal == "trade" else ""
            channels = "channels of bars" if len(self.inputs) > 1 else "channels of returns"
            reads = channels if self.channels else f"{len(result.arrays['A'])} lags"
            phrases = [_TITLES[result.kind], f"goal {self.goal}{cost}", reads]
        horizons = config["horizons"]
        phrases.append(f"{'horizons' if len(horizons) > 1 else 'horizon'} {', '.join(map(str, horizons))}")
        if config.get("delay"):
            phrases.append(f"delay {config['delay']}")
        phrases.append(_MARKET[self.market])
        if config.get("neutral") == "groups":
            phrases.append("neutral within groups")
        return phrases

    def targets(self, result: Result) -> dict[str, Any]:
        return {
            "which stocks are scored": result.config["min_history"],
            "which returns are doubtful": self.data.doubts,
            "market removal": (self.market, result.config["neutral"]),
            "horizon": result.horizon,
            "delay": result.config["delay"],
        }

    def timeline(self, periods: pd.Index) -> Timeline:
        return timeline(periods, self.data.periods_per_year)

    def trade(self, result: Result) -> Books | None:
        from stiefel_torch.validation.panels.books import books_of  # opening a run should not wait for PyTorch

        config = TrainConfig.parse(result.config)
        if result.market is None:
            return None
        return books_of(result.predictions, result.market, result.model, config, self.skills, self.weights)

    def training_line(self) -> str:
        training = self.training
        if "draws" in training:
            how = (
                f"The model is the random search: draw {training['winner']} of {training['draws']} won, counting from 0"
            )
        elif "kept_step" in training:
            step = f"step {training['kept_step']} of {training['steps']}"
            share, head = training.get("network_share", 0), f"the {training['head']} head"
            head = f"{share:.0%} of the score from the network" if 0 < share < 1 else head
            how = f"Blocks of the training dates chose {step}, with {head}"
        elif "steps" in training:
            how = f"Training stopped after {training['steps']} steps: {training['reason']}"
        else:
            return f"Goal: {self.goal}."
        return f"Goal: {self.goal}. {how}."

    def ic_is_cosine(self) -> bool:
        return self.market != "none"

    def leads_with_profit(self) -> bool:
        return self.goal == "trade"
