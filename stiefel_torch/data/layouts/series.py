"""Which stock and which field each column of a wide table holds, where the header says both."""

import re
from itertools import permutations

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.table import Table

_JOINT = re.compile(r"[\s_.,:/|-]+")
_QUOTES = "()[]'\" "


def find_series(table: Table, positions: list[int], settings: DataSettings) -> dict[int, tuple[str, str]]:
    """The field and the ticker of each of these columns; nothing if the header does not name both.

    They may stand in two header rows, as yfinance and Bloomberg write them, or in one name, such as `AAPL.Close`.
    """
    edges = {0, len(table.names) - 1}
    positions = [at for at in positions if not (at in edges and table.kind(at) == "word")]
    return _from_rows(table, positions, settings) or _from_names(table, positions, settings)


def _from_rows(table: Table, positions: list[int], settings: DataSettings) -> dict[int, tuple[str, str]]:
    rows = [(row[0], _unmerged(row, positions)) for row in table.header if any(row[1:])]
    candidates = []
    for (_, fields), (corner, stocks) in permutations(rows, 2):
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
    return dict(zip(positions, max(reversed(candidates), key=lambda each: each[0])[1], strict=True))


def _from_names(table: Table, positions: list[int], settings: DataSettings) -> dict[int, tuple[str, str]]:
    pairs = {}
    for position in positions:
        if pair := _split(table.names[position].strip(_QUOTES), settings):
            pairs[position] = pair
        elif position == positions[0]:
            return {}
    stocks = {stock for _, stock in pairs.values()}
    fields = {field for field, _ in pairs.values()}
    if len(pairs) < len(positions) and not (2 * len(pairs) > len(positions) and len(fields) < len(pairs)):
        return {}
    if len(fields) == 1:  # the names tell the stocks apart as they are
        return {at: (field, table.names[at]) for at, (field, _) in pairs.items()} if len(stocks) > 1 else {}
    return pairs if len(pairs) > 1 and (len(stocks) < len(pairs)) else {}


def _split(name: str, settings: DataSettings) -> tuple[str, str] | None:
    """The longest field at either end of `name`, and the rest; None for a name that is all field, or has none."""
    if _is_field(name, settings):
        return None
    cuts = [
        (name[: joint.start()].strip(_QUOTES), name[joint.end() :].strip(_QUOTES)) for joint in _JOINT.finditer(name)
    ]
    pairs = [
        (field, stock) for cut in cuts for field, stock in (cut[::-1], cut) if stock and _is_field(field, settings)
    ]
    return max(pairs, key=lambda pair: len(pair[0]), default=None)


def _is_field(name: str, settings: DataSettings) -> bool:
    return names.plain(name) in names.FIELD or name == settings.column


def _known_share(cells: list[str], settings: DataSettings) -> float:
    return float(np.mean([_is_field(cell, settings) for cell in cells]))


def _unmerged(row: list[str], positions: list[int]) -> list[str]:
    """A merged cell is written once, at its left: repeat it over the empty cells that follow."""
    first = 0 if names.plain(row[0]) not in names.KNOWN else 1  # a ticker may stand over its own column of dates
    cells = [cell if cell and at >= first and names.plain(cell) != "date" else None for at, cell in enumerate(row)]
    return pd.Series(cells, dtype="string").ffill().fillna("").iloc[positions].tolist()
