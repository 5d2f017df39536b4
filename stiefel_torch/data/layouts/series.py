"""Which stock and which field each column of a wide table holds, where the header says both."""

import re
from itertools import permutations

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.table import Table
from stiefel_torch.data.layouts.columns import other_columns

_JOINT = re.compile(r"[\s_.,:/|-]+")
_QUOTES = "()[]'\" "


def find_series(table: Table, dates: list[int], settings: DataSettings) -> dict[int, tuple[str, str]]:
    """The field and the ticker of each column beside the `dates`; nothing if the header does not name both.

    They may stand in two header rows, as yfinance and Bloomberg write them, or in one name, such as `AAPL.Close`.
    """
    edges = {0, len(table.names) - 1}
    positions = [at for at in other_columns(table, dates[0]) if at not in dates]
    positions = [at for at in positions if not (at in edges and table.kind(at) == "word")]
    series = _from_rows(table, dates, positions, settings)
    return series if series or settings.layout == "dates_down" else _from_names(table, positions, settings)


def _from_rows(
    table: Table, dates: list[int], positions: list[int], settings: DataSettings
) -> dict[int, tuple[str, str]]:
    rows = [(row[dates[0]], _unmerged(row, dates, positions)) for row in table.header if any(row[1:])]
    candidates = []
    for (title, fields), (corner, stocks) in permutations(rows, 2):
        if names.plain(title) == "datatype":
            fields = [code if code == settings.column else names.DATASTREAM.get(code, code) for code in fields]
        pairs = list(zip(fields, stocks, strict=True))
        if len(set(pairs)) < len(pairs) or not all(stocks):
            continue
        share = _known_share(fields, settings)
        is_labelled = names.plain(corner) in names.STOCK
        is_repeated = len(set(fields)) < len(fields)
        is_crossed = is_repeated and len(set(stocks)) < len(stocks)
        if is_crossed or (share >= 0.5 and (is_labelled or is_repeated)):
            # Of Datastream's rows `Name` and `Code`, the code is the better ticker; of unknown rows, the longer list.
            label = -names.STOCK.index(names.plain(corner)) if is_labelled else -len(names.STOCK)
            candidates.append(((share, -_known_share(stocks, settings), label, len(set(stocks))), pairs))
    if not candidates:
        return {}
    return dict(zip(positions, max(reversed(candidates), key=lambda candidate: candidate[0])[1], strict=True))


def _from_names(table: Table, positions: list[int], settings: DataSettings) -> dict[int, tuple[str, str]]:
    labels = {position: _spelt_out(table.names[position]).strip(_QUOTES) for position in positions}
    if any(len(label) > 5 and names.plain(label) in names.PRICE for label in labels.values()):  # too long for a ticker
        return {}
    pairs = {position: pair for position, label in labels.items() if (pair := _split(label, settings))}
    stocks = {stock for _, stock in pairs.values()}
    for position in labels.keys() - pairs.keys():  # `AAPL` or `AAPL_pe`, beside `AAPL_volume`
        cuts = [("value", labels[position]), *_cuts(labels[position])]
        if not (pair := next((cut for cut in cuts if cut[1] in stocks), None)):
            return {}
        pairs[position] = pair
    fields = {field for field, _ in pairs.values()}
    # `High Beta` and `Low Beta` are portfolios, and `LOW US Equity` and `NAV US Equity` are stocks.
    has_value = settings.column in fields or names.best(list(fields), names.VALUE) is not None
    has_value |= "value" in fields and all(_is_field(field, settings) for field in fields)
    if not has_value or all(field.isupper() and len(field) <= 4 for field in fields):
        return {}
    if len(fields) == 1:  # the names tell the stocks apart as they are
        return {at: (pairs[at][0], table.names[at]) for at in positions} if len(stocks) > 1 else {}
    return {at: pairs[at] for at in positions} if len(stocks) < len(pairs) else {}


def _spelt_out(name: str) -> str:
    """`VOD(P)` as `VOD close`."""
    coded = re.fullmatch(r"(.+)\((\w+)\)", name)
    return f"{coded[1]} {names.DATASTREAM[coded[2]]}" if coded and coded[2] in names.DATASTREAM else name


def _split(name: str, settings: DataSettings) -> tuple[str, str] | None:
    """The longest field at either end of `name`, and the rest; None for a name that is all field, or has none."""
    pairs = [(field, stock) for field, stock in _cuts(name) if _is_field(field, settings)]
    return max(pairs, key=lambda pair: len(pair[0])) if pairs and not _is_field(name, settings) else None


def _cuts(name: str) -> list[tuple[str, str]]:
    """Each way to cut a name in two, with either part first."""
    cuts = [
        (name[: joint.start()].strip(_QUOTES), name[joint.end() :].strip(_QUOTES)) for joint in _JOINT.finditer(name)
    ]
    return [pair for left, right in cuts if left and right for pair in ((right, left), (left, right))]


def _is_field(name: str, settings: DataSettings) -> bool:
    return names.plain(name) in names.FIELD or name == settings.column


def _known_share(cells: list[str], settings: DataSettings) -> float:
    return float(np.mean([_is_field(cell, settings) for cell in cells]))


def _unmerged(row: list[str], dates: list[int], positions: list[int]) -> list[str]:
    """A merged cell is written once, at its left: repeat it over the empty cells that follow."""
    cells = [cell or None for cell in row]
    for position in dates:  # over a column of dates stands the row's label, or a stock's ticker if it has its own
        if len(dates) == 1 or names.plain(row[position]) in names.KNOWN:
            cells[position] = None
    return pd.Series(cells, dtype="string").ffill().fillna("").iloc[positions].tolist()
