"""Which of a stock's fields are read, and as what.

A *role* is what a column is read for: a field of the bars, a further input under its own name, or one of the
constants below, which are spelt so that no column can be named like them.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import as_text, is_numeric, matches
from stiefel_torch.data.files.numbers import NotNumberError, NumberParser
from stiefel_torch.data.files.table import Kind, Table
from stiefel_torch.data.layouts.quotes import DELISTING, VALUE, ReadLog
from stiefel_torch.errors import StiefelError

RAW_CLOSE = "<raw close>"
FACTOR = "<factor>"
DIVIDEND_FACTOR = "<dividend factor>"
MOVE = "<move>"
AMOUNT = "<value traded>"
_RATIO = r"^\s*([\d.]+) ?(?:[:/]|-?for-?) ?([\d.]+)\s*$"  # a split, as in 3:2
_EXACT_ROLES = (VALUE, FACTOR, DIVIDEND_FACTOR, MOVE, DELISTING)  # returns come from these, so they stay float64


def choose_fields(labels: list[str], reading: ReadLog, settings: DataSettings) -> dict[str, str]:
    """The name of the column, among `labels`, for each role that the table can fill."""
    value = _value_name(labels, settings)
    reading.columns = list(dict.fromkeys([*reading.columns, value]))
    others = [label for label in labels if label != value]
    kind = names.plain(value)
    wanted: dict[str, tuple[str, ...]] = {"volume": names.VOLUME}
    prices = {field: names.BARS[field] for field in ("open", "high", "low")}
    has_close = names.best(others, names.CLOSE) is not None

    if kind in names.ADJUSTED:  # without the raw close, nothing says how to adjust a raw open
        wanted = {field: spellings + names.BARS[field] * has_close for field, spellings in names.ADJUSTED_BARS.items()}
        wanted |= {"volume": names.ADJUSTED_BARS["volume"] + names.VOLUME, RAW_CLOSE: names.CLOSE}
        wanted |= {} if has_close else {FACTOR: names.LEADING_BACK}
    elif kind in names.RETURN:
        wanted |= {**prices, RAW_CLOSE: names.CLOSE} if has_close else {}
    elif kind in names.CLOSE or not (has_close or kind in names.FIELD):
        wanted |= prices
        if settings.adjust:
            factors = (*names.FACTORS, *filter(names.FACTOR_PATTERN.search, map(names.plain, others)))
            wanted |= {FACTOR: factors, DIVIDEND_FACTOR: tuple(names.DIVIDEND_FACTORS), MOVE: names.MOVE}
    # Otherwise returns come from a price such as the open. That day's close is known only later, so it is not read.
    if names.best(others, names.VOLUME) is not None:
        wanted[AMOUNT] = names.AMOUNT
    if kind not in names.WITH_DELISTING:
        wanted[DELISTING] = names.DELISTING_RETURN

    roles = {VALUE: value}
    for role, spellings in wanted.items():
        if (position := names.best(others, spellings)) is not None and (role not in prices or reading.wants(role)):
            roles[role] = others[position]
    for name in reading.further_inputs:
        if (position := names.spelt(labels, name)) is None:
            raise StiefelError(f"the input {name!r} is not in the data, whose numbers are {names.listing(labels)}")
        roles[name] = labels[position]
    reading.offer(labels)
    reading.roles |= roles
    return roles


def parse_fields(
    table: Table, roles: Mapping[str, str], positions: Mapping[str, list[int]], reading: ReadLog, settings: DataSettings
) -> dict[str, np.ndarray]:
    """For each role, the numbers of its columns, in the shape (columns, rows).

    `roles` holds the fields' names, and `positions` their columns, with -1 for a stock that lacks the field.
    """
    used = [table.columns[at] for columns in positions.values() for at in columns if at >= 0]
    parser = NumberParser(used, settings)
    fields = {}
    for role, columns in positions.items():
        numbers = np.empty((len(columns), len(table.rows)), np.float64 if role in _EXACT_ROLES else np.float32)
        name = names.plain(roles[role])
        try:
            for row, position in enumerate(columns):
                with np.errstate(over="ignore"):
                    numbers[row] = _numbers(table, position, role, name, parser) if position >= 0 else np.nan
            fields[role] = numbers
        except NotNumberError:
            if not _can_do_without(role, table.kind(position), reading):
                raise
            reading.roles.pop(role, None)
        if role == VALUE:
            reading.has_percent_signs |= parser.saw_percent
    return fields


def _can_do_without(role: str, kind: Kind, reading: ReadLog) -> bool:
    """Whether a field that is not all numbers may be left out: if it is only evidence, or no field after all."""
    if role == AMOUNT:
        return True
    if role == RAW_CLOSE:
        return not any(map(reading.wants, names.BARS))
    is_unnamed = role in (*names.BARS, MOVE) and role not in (reading.inputs or ())
    return is_unnamed and (kind != "number" or (role != MOVE and not reading.wants(role)))


def _numbers(table: Table, position: int, role: str, name: str, parser: NumberParser) -> np.ndarray:
    column = table.columns[position]
    if name in names.SIGNED_PRICES + names.CODED_RETURNS and not is_numeric(column):
        column = pc.if_else(matches(column, names.MISSING_LETTER), None, as_text(column))
    if role == FACTOR and not is_numeric(column) and matches(column, _RATIO).any():
        new, old = (pc.replace_substring_regex(as_text(column), _RATIO, part) for part in (r"\1", r"\2"))
        divisor = np.where(matches(column, _RATIO), parser.parse(old, table.place(position)), 1)
        return parser.parse(new, table.place(position)) / divisor
    numbers = parser.parse(column, table.place(position), multiples=role == "volume")
    if name in names.NEW_SHARES:
        return 1 + numbers
    if name in names.CODED_RETURNS:
        return np.where(np.isin(numbers, names.MISSING_CODES), np.nan, numbers)
    return np.abs(numbers) if name in names.SIGNED_PRICES else numbers


def _value_name(labels: list[str], settings: DataSettings) -> str:
    """The field that returns come from: the one asked for, the best known one, or the only one."""
    if settings.column is not None:
        position = names.spelt(labels, settings.column)
        if position is None:
            raise StiefelError(f"data.column cannot be {settings.column!r}: the columns are {names.listing(labels)}")
        return labels[position]
    asked = () if settings.values == "auto" else names.PRICE if settings.values == "prices" else names.RETURN
    position = names.best(labels, asked + names.VALUE)
    if position is None and all(names.plain(label) in ("value", *names.VOLUME) for label in labels):
        position = names.best(labels, ["value"])
    if position is not None:
        return labels[position]
    if len(labels) == 1 and names.plain(labels[0]) not in (*names.VOLUME, "turnover"):
        return labels[0]
    raise StiefelError(f"which of {names.listing(labels)} holds the prices or returns? Set data.column")
