"""From a file, a folder or a frame to a panel: bytes to cells, cells to fields, and fields to returns."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.formats import load_table, naming, unreadable_as
from stiefel_torch.data.files.names import listing
from stiefel_torch.data.files.rows import select_rows
from stiefel_torch.data.files.typed import frame_table, is_partitioned
from stiefel_torch.data.layouts.adjustment import adjust
from stiefel_torch.data.layouts.arrange import arrange
from stiefel_torch.data.layouts.folder import read_folder, ticker_of
from stiefel_torch.data.layouts.qlib import is_qlib_folder, read_qlib
from stiefel_torch.data.layouts.quotes import Quotes, ReadLog
from stiefel_torch.data.lists.benchmark import holds_weights, with_benchmark_weights
from stiefel_torch.data.lists.groups import with_groups
from stiefel_torch.data.lists.tickers import positions_among
from stiefel_torch.data.lists.universe import listed_among, with_universe
from stiefel_torch.data.market.build import build_panel
from stiefel_torch.data.market.index import with_index
from stiefel_torch.data.market.periods import chosen_rows
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError

_FRAME = "a frame"


def read_returns(path: str | Path, **settings: Any) -> pd.DataFrame:
    """Simple returns, p[t] / p[t - 1] - 1, with dates down and stocks across, and NaN where there is none.

    Args:
        path: A CSV, Parquet or Excel file of prices or returns, a folder with one file per ticker, or qlib's folder.
        **settings: The `data` settings: where a message asks for `data.values`, pass `values=...`.

    Example:
        >>> returns = read_returns("prices.csv", column="Close")
    """
    return read_panel(path, DataSettings.parse(settings), ["returns"]).returns


def read_bars(
    data: Any,
    universe: Any = None,
    groups: Any = None,
    inputs: Sequence[str] | None = None,
    benchmark: Any = None,
    **settings: Any,
) -> Panel:
    """Returns with their open, high, low, close and volume, or with as many of those as the data has.

    The other prices are adjusted as the close is, and volume so that price times volume is still the value traded.

    Args:
        data: What `read_returns` takes, or a pandas or polars frame in any layout that a file may have.
        universe: Who is scored and held on each date: a file or frame of spells (stock, start, end) or of lists by
            date, a qlib list of instruments, or a rule such as `"top 300"` for the most traded.
        groups: A file or frame that gives each stock's group, such as its sector.
        inputs: The fields to read; by default, all of the bars. `["bars", "pe"]` adds the column `pe`. No other
            column is taken unasked, since it may be a forward return.
        benchmark: An index among the data's tickers, or a file, frame or Series of its levels or of its weights.
        **settings: The `data` settings: where a message asks for `data.column`, pass `column=...`.

    Example:
        >>> bars = read_bars("prices/", universe="members.csv", groups="sectors.csv")
        >>> bars.fields["volume"].shape == bars.returns.shape
        True
    """
    inputs = [inputs] if isinstance(inputs, str) else inputs
    if inputs is not None and not (isinstance(inputs, Sequence) and all(isinstance(name, str) for name in inputs)):
        raise StiefelError(f"inputs cannot be {inputs!r}: expected a list of names, such as ['bars', 'pe']")
    if isinstance(benchmark, str | int | os.PathLike):
        settings, benchmark = settings | {"benchmark": str(benchmark)}, None
    return read_panel(data, DataSettings.parse(settings), inputs, universe=universe, groups=groups, benchmark=benchmark)


def read_panel(
    data: Any,
    settings: DataSettings,
    inputs: Sequence[str] | None = None,
    *,
    universe: Any = None,
    groups: Any = None,
    benchmark: Any = None,
    members_only: bool = False,
) -> Panel:
    """A path or a frame as a panel with the fields that `inputs` names; see `read_bars`.

    `members_only` leaves out the stocks that are never in the universe, unless a benchmark's file may name them.
    """
    reading = ReadLog(inputs)
    path = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
    universe = settings.universe if universe is None else universe
    members_only &= universe is not None and not Path(settings.benchmark or "").expanduser().is_file()
    if members_only:
        reading.may_skip = lambda stocks: ~listed_among(stocks, universe, settings, path)
    quotes = _read_quotes(path, reading, settings) if path else _frame_quotes(data, reading, settings)
    pa.default_memory_pool().release_unused()  # Arrow would keep twice a large file's size, which no fit can use
    with naming(path or _FRAME):
        quotes = adjust(quotes, reading, settings)
        _check_inputs(list(quotes.fields), inputs or ())
        panel = build_panel(quotes, reading, settings, path.absolute().name if path else _FRAME)
    panel = with_benchmark(panel, settings.benchmark if benchmark is None else benchmark, settings)
    if universe is not None:
        panel = with_universe(panel, universe, settings, folder=path)
    if members_only:
        panel = _members_alone(panel, reading.skipped)
    if (groups := settings.groups if groups is None else groups) is not None:
        panel = with_groups(panel, groups, settings)
    fields = {name: values for name, values in panel.fields.items() if reading.wants(name)}
    panel = replace(panel, fields=fields, summary=replace(panel.summary, fields=list(fields)))
    return panel.narrowed(chosen_rows(panel.returns.index, settings))


def with_benchmark(panel: Panel, source: Any, settings: DataSettings) -> Panel:
    """`panel` with a benchmark, if `source` is one: a ticker, which then is no stock, or a file, frame or Series."""
    if source is None:
        return panel
    if isinstance(source, str) and not Path(source).expanduser().is_file():
        stocks = panel.returns.columns
        if (index := positions_among(stocks, pd.Series([source]))[0]) < 0:
            raise StiefelError(f"data.benchmark cannot be {source!r}: it is no file, and no ticker of the data")
        others = panel.narrowed(range(len(panel.returns)), np.delete(np.arange(len(stocks)), index).tolist())
        return with_index(others, panel.returns.iloc[:, index], str(stocks[index]), [])
    if isinstance(source, pd.Series):
        is_dated = isinstance(source.index, pd.DatetimeIndex)
        source = source.to_frame(source.name or "close") if is_dated else source.rename_axis("stock").to_frame("weight")
    name = Path(source).name if isinstance(source, str) else "the benchmark"
    if holds_weights(source, settings):
        return with_benchmark_weights(panel, source, name, settings)
    with naming("data.benchmark"):
        levels = read_panel(source, DataSettings(encoding=settings.encoding), ["returns"])
        if len(tickers := levels.returns.columns) > 1:
            raise StiefelError(f"{name} holds several series ({listing(list(tickers), 3)}); keep one")
    return with_index(panel, levels.returns.iloc[:, 0], name, [*levels.summary.columns, str(tickers[0])])


def _members_alone(panel: Panel, skipped: int) -> Panel:
    assert panel.members is not None
    is_member = panel.members.any(0)
    panel = panel.narrowed(range(len(panel.returns)), None if is_member.all() else np.flatnonzero(is_member).tolist())
    return replace(panel, summary=replace(panel.summary, never_members=skipped + int((~is_member).sum())))


def _check_inputs(fields: list[str], inputs: Sequence[str]) -> None:
    for name in inputs:
        if name not in (*fields, "bars", "returns"):
            has = listing(fields) or "one number for each date and stock"
            raise StiefelError(
                f"the input {name!r} is not in the data, or has no values: it has {has}; add it, or change inputs"
            )


def _read_quotes(path: Path, reading: ReadLog, settings: DataSettings) -> Quotes:
    with naming(path):
        if is_qlib_folder(path):
            return read_qlib(path, reading, settings)
        if not path.is_dir() or is_partitioned(path):
            return arrange(select_rows(load_table(path, settings), settings), ticker_of(path), reading, settings)
    return read_folder(path, reading, settings)


def _frame_quotes(frame: Any, reading: ReadLog, settings: DataSettings) -> Quotes:
    with naming(_FRAME):
        with unreadable_as("a table"):
            table = frame_table(frame)
        return arrange(select_rows(table, settings), "stock", reading, settings)
