"""The channels that a model reads, and their values on a panel."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.model import USER_CHANNELS
from stiefel_torch.data.files.names import BARS
from stiefel_torch.engine.device import working_set
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.channels.history import History
from stiefel_torch.inputs.channels.library import CHANNELS, Channel, column_channel
from stiefel_torch.inputs.channels.market import QUARTER, YEAR, MarketSeries
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.inputs.shared import shared
from stiefel_torch.maths.time_series import Trailing, least_days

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
        inputs = inputs or ["bars"]
        fields = set(fields_behind(inputs))
        if "bars" in fields:
            fields |= set(BARS) & set(present)
        fields -= {"bars", "returns", "close"}  # the returns stand for the close
        registered = _registered(inputs)
        if fields & _PRICES or any("close" in channel.needs for channel in registered.values()):
            fields.add("close")
        depth = min(depth, YEAR)
        windows = {
            name: sorted({min(window, depth) for window in channel.windows})
            for name, channel in (_built_in(sorted(fields)) | registered).items()
        }
        return cls(sorted(fields), depth, windows)

    def to_bytes(self) -> np.ndarray:
        """As a JSON text, which a run saves among the model's arrays."""
        return np.frombuffer(json.dumps(asdict(self)).encode(), np.uint8)

    @classmethod
    def from_bytes(cls, text: np.ndarray) -> Self:
        return cls(**json.loads(text.tobytes()))

    @cached_property
    def channels(self) -> dict[str, Channel]:
        """Each channel by name."""
        known = _built_in(self.fields)
        known |= _registered([name for name in self.windows if name not in known])
        if gone := [name for name in self.windows if name not in known]:
            raise StiefelError(f"the model reads the channel {gone[0]!r}, which this installation lacks")
        return {name: known[name]._replace(windows=tuple(windows)) for name, windows in self.windows.items()}

    @property
    def size(self) -> int:
        """The number of inputs: one for each channel and window."""
        return sum(map(len, self.windows.values()))

    @property
    def names(self) -> list[str]:
        """Each input's: its channel, and then its window."""
        return [f"{name} ({window})" for name, windows in self.windows.items() for window in windows]

    @cached_property
    def positions(self) -> dict[str, slice]:
        """Where each channel's inputs are."""
        positions, start = {}, 0
        for name, windows in self.windows.items():
            positions[name] = slice(start, start + len(windows))
            start += len(windows)
        return positions

    def market(self, data: PanelInputs, device: torch.device = CPU) -> MarketSeries:
        return _market_series(data, self.depth, device)

    def ready(self, data: PanelInputs, min_history: float, device: torch.device = CPU) -> Tensor:
        """(dates, stocks): who has traded on the share `min_history` of the last `depth` dates."""
        return _has_history(data, self.depth, min_history, device)

    def blocks(
        self, data: PanelInputs, stocks: np.ndarray | None = None, device: torch.device = CPU
    ) -> Iterator[tuple[slice, Tensor]]:
        """A few of `stocks` at a time, and their inputs (inputs, dates, those stocks), which the next block overwrites.

        Row t is made from rows up to and including t. All values are finite.
        """
        if missing := [name for name in self.fields if name not in data.panel.fields]:
            raise StiefelError(
                f"the model reads {', '.join(map(repr, missing))}, which the data lack: "
                "read them with read_bars and the same `inputs`, or train with `inputs` that leave them out"
            )
        dates, all_stocks = data.panel.returns.shape
        stocks = np.arange(all_stocks) if stocks is None else stocks
        width = min(len(stocks), max(32, working_set(device) // (8 * max(1, dates))))
        memory = torch.empty(self.size * dates * width, dtype=torch.float32, device=device)
        for first in range(0, len(stocks), max(1, width)):
            block = stocks[first : first + width]
            history = History(self.market(data, device), self.fields, block)
            inputs = memory[: self.size * dates * len(block)].view(self.size, dates, len(block))
            for slot, values in zip(inputs, self._values(history), strict=True):
                torch.nan_to_num(values, 0.0, 0.0, 0.0, out=slot)
            yield slice(first, first + len(block)), inputs

    def _values(self, history: History) -> Iterator[Tensor]:
        for channel in self.channels.values():
            if channel.is_summed:
                sums = Trailing(channel.make(history).nan_to_num(0.0, 0.0, 0.0))
                yield from (sums.over(window) for window in channel.windows)
            else:
                yield from (channel.make(history, window) for window in channel.windows)


def lookback(depth: int) -> int:
    """How many rows an input may depend on. By the library's rule, that is one window on top of two quarters."""
    return min(depth, YEAR) + 2 * min(depth, QUARTER) + 1


def fields_behind(inputs: Sequence[str]) -> list[str]:
    """The setting `inputs`, with each registered channel replaced by the fields that it needs."""
    registered = _registered(inputs)
    needs = (registered[name].needs or ("returns",) if name in registered else (name,) for name in inputs)
    return [field for fields in needs for field in fields]


@shared
def _market_series(data: PanelInputs, depth: int, device: torch.device) -> MarketSeries:
    return MarketSeries(data.panel, depth, device)


@shared
def _has_history(data: PanelInputs, depth: int, min_history: float, device: torch.device) -> Tensor:
    return Trailing(_market_series(data, depth, device).traded).over(depth) >= least_days(min_history, depth)


def _built_in(fields: Collection[str]) -> dict[str, Channel]:
    """The library's channels that these fields allow, and one for each further column."""
    allowed = {name: channel for name, channel in CHANNELS.items() if set(channel.needs) <= set(fields)}
    return allowed | {f"column {name}": column_channel(name) for name in fields if name not in BARS}


def _registered(names: Sequence[str]) -> dict[str, Channel]:
    """Those of `names` that are channels of an installed package."""
    others = [name for name in names if name not in (*BARS, "bars", "returns")]
    return {name: USER_CHANNELS[name] for name in others if name in USER_CHANNELS}
