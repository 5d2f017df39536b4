"""The channels that a model reads, and their values on a panel."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.device import working_set
from stiefel_torch.engine.targets import least_days
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.channels.history import History
from stiefel_torch.inputs.channels.library import CHANNELS, Channel, column_channel
from stiefel_torch.inputs.channels.market import MarketSeries, market_of
from stiefel_torch.inputs.channels.windows import QUARTER, YEAR, Trailing

BARS = ("open", "high", "low", "close", "volume")
_PRICES = {"open", "high", "low"}  # each is read against the close
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Selection:
    """Channels, each with its windows, that are made from the returns and `fields`. No window is longer than `depth`.

    Example:
        >>> selection = Selection.of(bars.fields, ["returns", "volume"], depth=250)
        >>> selection.positions["volume"]  # among the inputs
    """

    fields: Sequence[str]
    depth: int
    windows: Mapping[str, Sequence[int]]

    @classmethod
    def of(cls, present: Collection[str], inputs: Sequence[str] | None, depth: int) -> Self:
        """All that the setting `inputs` allows on data with the `present` fields. `bars` is as many as there are."""
        named = set(inputs or ["bars"])
        if "bars" in named:
            named |= set(BARS) & set(present)
        named -= {"bars", "returns", "close"}  # the returns stand for the close
        fields, depth = sorted(named | {"close"} if named & _PRICES else named), min(depth, YEAR)
        windows = {name: sorted({min(own, depth) for own in each.windows}) for name, each in _possible(fields).items()}
        return cls(fields, depth, windows)

    @cached_property
    def channels(self) -> dict[str, Channel]:
        """Each channel by name."""
        possible = _possible(self.fields)
        if gone := [name for name in self.windows if name not in possible]:
            raise StiefelError(f"the model reads the channel {gone[0]!r}, which this installation lacks")
        return {name: possible[name]._replace(windows=tuple(own)) for name, own in self.windows.items()}

    @property
    def size(self) -> int:
        """The number of inputs: one for each channel and window."""
        return sum(map(len, self.windows.values()))

    @cached_property
    def positions(self) -> dict[str, slice]:
        """Where each channel's inputs are."""
        ends = np.cumsum([len(each.windows) for each in self.channels.values()]).tolist()
        return dict(zip(self.channels, map(slice, [0, *ends], ends), strict=False))

    @property
    def lookback(self) -> int:
        """How many rows an input may depend on; see the library's rule."""
        return self.depth + 2 * min(QUARTER, self.depth) + 1

    def market(self, data: Panel, device: torch.device = CPU) -> MarketSeries:
        return market_of(data, self.depth, device)

    def ready(self, data: Panel, min_history: float, device: torch.device = CPU) -> Tensor:
        """(dates, stocks): who has traded on the share `min_history` of the last `depth` dates."""
        return Trailing(self.market(data, device).traded).over(self.depth) >= least_days(min_history, self.depth)

    def blocks(
        self, data: Panel, stocks: np.ndarray | None = None, device: torch.device = CPU
    ) -> Iterator[tuple[slice, Tensor]]:
        """A few of `stocks` at a time, and their inputs (inputs, dates, those stocks), which the next block overwrites.

        Row t is made from rows up to and including t. All values are finite.
        """
        if missing := [name for name in self.fields if name not in data.fields]:
            raise StiefelError(
                f"the model reads {', '.join(map(repr, missing))}, which the data lack: "
                "read them with read_bars and the same `inputs`, or train with `inputs` that leave them out"
            )
        stocks = np.arange(data.returns.shape[1]) if stocks is None else stocks
        dates, count = len(data.returns), self.size
        width = min(len(stocks), max(32, working_set(device) // (8 * max(1, dates))))
        memory = torch.empty(count * dates * width, dtype=torch.float32, device=device)
        for first in range(0, len(stocks), max(1, width)):
            own = stocks[first : first + width]
            history = History(data, self.market(data, device), self.fields, own)
            inputs = memory[: count * dates * len(own)].view(count, dates, len(own))
            for slot, values in zip(inputs, self._values(history), strict=True):
                torch.nan_to_num(values, 0.0, 0.0, 0.0, out=slot)
            yield slice(first, first + len(own)), inputs

    def _values(self, history: History) -> Iterator[Tensor]:
        for channel in self.channels.values():
            if channel.is_summed:
                yield from map(Trailing(channel.make(history).nan_to_num(0.0, 0.0, 0.0)).over, channel.windows)
            else:
                yield from (channel.make(history, window) for window in channel.windows)


def _possible(fields: Collection[str]) -> dict[str, Channel]:
    built_in = {name: each for name, each in CHANNELS.items() if set(each.needs) <= set(fields)}
    return built_in | {f"column {name}": column_channel(name) for name in fields if name not in BARS}
