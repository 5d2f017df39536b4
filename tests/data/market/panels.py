"""Panels straight from frames, without a file."""

import numpy as np

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.layouts.quotes import Quotes, ReadLog
from stiefel_torch.data.lists.groups import with_groups
from stiefel_torch.data.lists.universe import with_universe
from stiefel_torch.data.market.build import build_panel

TICKERS = [f"S{number}" for number in range(10)]
FIELDS = ("open", "high", "low", "close", "volume")


def build(frame, *, adjusted=False, layout="dates_down", universe=None, groups=None, folder=None, **given):
    """Keywords are fields, as frames like `frame`, or else settings."""
    fields = {name: np.array(given.pop(name), np.float32) for name in FIELDS if name in given}
    quotes = Quotes(np.array(frame, float), frame.index, frame.columns, fields, adjusted)
    settings = DataSettings(**given)
    panel = build_panel(quotes, ReadLog(layout=layout), settings, "test")
    panel = panel if universe is None else with_universe(panel, universe, settings, folder)
    return panel if groups is None else with_groups(panel, groups, settings)


def marked(panel, cause):
    """The stock of each mark, and its row among the prices that the panel was made from."""
    if panel.doubts is None:
        return set()
    rows, stocks = np.nonzero(panel.doubts == Doubt[cause])
    return {(panel.returns.columns[stock], int(row) + 1) for row, stock in zip(rows, stocks, strict=True)}


def all_marks(panel):
    return {(*cell, doubt.name) for doubt in Doubt for cell in marked(panel, doubt.name)}
