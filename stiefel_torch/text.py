"""Users' names on their way out: they stay text in a spreadsheet and in a terminal."""

import io
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")
_NEED_QUOTES = frozenset(',"\r\n')  # RFC 4180


def printable(text: str) -> str:
    r"""`text` with each character that could steer a terminal spelt out, such as \x1b for an escape."""
    return "".join(
        letter if letter.isprintable() or unicodedata.category(letter) == "Zs" else ascii(letter)[1:-1]
        for letter in text
    )


def spreadsheet_safe(labels: Iterable[object]) -> list[str]:
    """Labels as they were read, but with an apostrophe before any that a spreadsheet would run as a formula."""
    return [f"'{text}" if _starts_formula(text) else text for text in map(str, labels)]


def csv_text(frame: "pd.DataFrame") -> str:
    """The header and rows of `frame`, without its index, as CSV. Names are spreadsheet-safe, and none splits a row."""
    import pandas as pd

    header = [pd.Series([str(name)]) for name in frame.columns]
    return _rows(header) + _rows([column for _, column in frame.items()])


def _rows(columns: "Sequence[pd.Series]") -> str:
    import pyarrow as pa
    import pyarrow.csv

    arrays, quoted = [], False
    for column in columns:
        if column.dtype.kind in "fiu":
            arrays.append(pa.array(column))
        else:
            codes, distinct = column.factorize()
            labels = spreadsheet_safe(distinct.astype(str))
            quoted |= not _NEED_QUOTES.isdisjoint("".join(labels))
            arrays.append(pa.array(labels, pa.large_string()).take(pa.array(codes, mask=codes < 0)))
    # Arrow quotes either all text or none.
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    text = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(arrays, names=[""] * len(arrays)), text, options)
    return text.getvalue().decode()


def _starts_formula(text: str) -> bool:
    return text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)


def periods_text(count: int) -> str:
    return "1 period" if count == 1 else f"{count} periods"


def delay_text(delay: int) -> str:
    return f"{periods_text(delay)} late" if delay else "without delay"
