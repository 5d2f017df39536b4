"""Numbers as people write them: decimal commas, thousands marks, percent and currency signs, and "missing"."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.cells import is_numeric, matches, to_arrow
from stiefel_torch.errors import StiefelError

_MISSING = (
    "", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", "?", "na", "n/a", "n.a.", "n.a", "n/d", "nd",
    "nan", "-nan", "nat", "<na>", "null", "none", "nil", "missing", "\\n", "#n/a", "#na", "#nv", "@na",
)  # fmt: skip
# Errors of spreadsheets in any language (#DIV/0!, #WERT!), and of the add-ins of Bloomberg, LSEG and Capital IQ.
_ERROR = (
    r"^(#n/[a-z]\b.*|#\S+[!?]|#error.*|#getting_data|#invalid .*|\$\$er:.*|err:\d+|\(invalid .*\)"
    r"|unable to (collect|resolve) .*|(retrieving|loading|requesting data)\.\.\.)$"
)
_IS_MISSING = re.compile("|".join([*map(re.escape, _MISSING), _ERROR]))
_MULTIPLES = {"k": "e3", "m": "e6", "b": "e9"}

_DECORATION = r"[\s\p{Sc}%'\x{2019}]"
_EXPONENT = r"(e[+-]?\d+)?"
# Either mark may stand before an exponent: nobody groups thousands there.
_NEUTRAL = r"\d+[.,]\d+e[+-]?\d+|inf|infinity"
_GRAMMAR = {
    "point": rf"^[+-]?((([1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}}|\d+)(\.\d*)?|\.\d+){_EXPONENT}|{_NEUTRAL})$",
    "comma": rf"^[+-]?((([1-9]\d{{0,2}}(\.\d{{3}})+|\d+)(,\d*)?|,\d+){_EXPONENT}|{_NEUTRAL})$",
}
_SAMPLE = 200


class NotNumberError(StiefelError):
    """A cell is neither a number nor a spelling of "missing"."""


class NumberParser:
    """Reads columns of one file, which share a decimal mark. `saw_percent` tells whether a % sign was divided out."""

    def __init__(self, columns: Sequence[pa.ChunkedArray], settings: DataSettings) -> None:
        self._missing = pa.array([*_MISSING, *(word.strip().lower() for word in settings.missing)])
        self._has_own_missing = bool(settings.missing)
        self._decimal = settings.decimal if settings.decimal != "auto" else _find_decimal(columns)
        self.saw_percent = False

    def parse(self, column: pa.ChunkedArray, place: Callable[[int], str], *, multiples: bool = False) -> np.ndarray:
        """`column` as float64 with NaN for missing. `place(i)` says where cell i is, for a message.

        With `multiples`, as for a volume, `1.2K`, `1.2M` and `1.2B` are numbers too.
        """
        if is_numeric(column):
            return _floats(column)
        column = column.cast(pa.string())
        is_plain = self._decimal == "point" and not self._has_own_missing
        if is_plain and (values := _try_floats(column)) is not None:
            return values
        cells = pc.utf8_lower(pc.utf8_trim_whitespace(column))
        cells = pc.if_else(pc.is_in(cells, self._missing), None, cells)
        if self._decimal == "point" and (values := _try_floats(cells)) is not None:
            return values

        percent = matches(cells, "%")
        cells = _undecorated(pc.if_else(matches(cells, _ERROR), None, cells))
        for letter, exponent in _MULTIPLES.items() if multiples else ():
            cells = pc.replace_substring_regex(cells, f"{letter}$", exponent)
        cells = pc.if_else(pc.is_in(cells, self._missing), None, cells)
        wrong = ~matches(cells, _GRAMMAR[self._decimal], empty=True)
        if wrong.any():
            row = int(wrong.argmax())
            raise self._refusal(column[row].as_py(), cells[row : row + 1], place(row))
        thousands = "," if self._decimal == "point" else r"\."
        grouped = pa.array(~matches(cells, "e"))
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, thousands, ""), cells)
        self.saw_percent |= bool(percent.any())
        return _floats(pc.replace_substring(cells, ",", ".")) / np.where(percent, 100, 1)

    def _refusal(self, written: str, cell: pa.ChunkedArray, place: str) -> NotNumberError:
        if any(matches(cell, grammar)[0] for grammar in _GRAMMAR.values()):
            remedy = f"with a decimal {self._decimal}; correct it, or set data.decimal"
        else:
            remedy = "; correct it, or list it in data.missing"
        return NotNumberError(f"{written[:60]!r} ({place}) is not a number {remedy}".replace(" ;", ";"))


def parse_numbers(table: pd.DataFrame, settings: DataSettings, rows: pd.Index | None = None) -> pd.DataFrame:
    """`table` as float64 with NaN for missing; a cell that is neither a number nor missing is an error.

    `rows` are the rows' numbers in their file, if those are known.
    """
    numbered = (np.arange(len(table)) + 1, "data row") if rows is None else (rows.to_numpy(), "row")
    columns = [to_arrow(column) for _, column in table.items()]
    parser = NumberParser(columns, settings)
    values = np.empty((len(columns), len(table)))
    for position, (name, column) in enumerate(zip(table.columns, columns, strict=True)):
        values[position] = parser.parse(column, cell_place(str(name), *numbered))
    return pd.DataFrame(values.T, index=table.index, columns=table.columns, copy=False)


def cell_place(name: str, rows: Sequence[int] | np.ndarray, word: str = "row") -> Callable[[int], str]:
    """Words for where cell i of a column is."""
    return lambda position: f"{word} {rows[position]}, column {name!r}"


def is_missing(cell: str) -> bool:
    """Whether a stripped cell is a usual way to write that there is no value."""
    return bool(_IS_MISSING.fullmatch(cell.lower()))


def _floats(column: pa.ChunkedArray) -> np.ndarray:
    return (column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)).to_numpy()


def _try_floats(column: pa.ChunkedArray) -> np.ndarray | None:
    try:
        if len(column) > 50 * _SAMPLE:
            _floats(column[:_SAMPLE])  # Arrow is slow to fail on a long column
        return _floats(column)
    except pa.ArrowInvalid:
        return None


def _undecorated(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells without spaces, currency or percent signs, and with `(5)` and `5-` as `-5`."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
    # A space within a number must group thousands: `12 5` stays as it is, and is refused.
    broken = pa.array(matches(cells, r"\d\s+\d{1,2}(\D|$)|\d\s+\d{4}"))
    cells = pc.if_else(broken, cells, pc.replace_substring_regex(cells, _DECORATION, ""))
    return pc.replace_substring_regex(cells, r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2")


def _find_decimal(columns: Sequence[pa.ChunkedArray]) -> str:
    """The decimal mark, from the first column with a number that can be read in only one way."""
    texts = [column for column in columns if not is_numeric(column) and not pa.types.is_temporal(column.type)]
    doubtful, has_whole = None, False
    for column in [*(text[:_SAMPLE] for text in texts[:20]), *texts]:
        cells = _undecorated(pc.unique(column).cast(pa.string()))
        point, comma = (matches(cells, grammar) for grammar in _GRAMMAR.values())
        votes = (point & ~comma).sum(), (comma & ~point).sum()
        if any(votes):
            return "point" if votes[0] >= votes[1] else "comma"
        either = point & matches(cells, r"[.,]\d+$")
        if either.any():
            doubtful = doubtful or cells[int(either.argmax())].as_py()
            has_whole |= bool(matches(cells, r"^[1-9]\d{0,2}$").any())
    # Points before three digits throughout are decimals; beside whole numbers such as 987 they may group thousands.
    if doubtful and ("," in doubtful or has_whole):
        raise StiefelError(
            f"the mark in {doubtful!r} may be decimal or group thousands; set data.decimal=point or comma"
        )
    return "point"
