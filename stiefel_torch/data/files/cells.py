"""Small operations on Arrow columns, in which a file's cells are held."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column as stripped text, with "" for an empty cell."""
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def as_codes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """`as_text` as one dictionary array, so that a label on a million rows is handled once."""
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(as_text(column) if column.null_count else column)
    if not column.num_chunks:
        column = pa.chunked_array([pa.array([], column.type)])
    whole = column.chunk(0) if column.num_chunks == 1 else column.unify_dictionaries().combine_chunks()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(whole.indices, as_text(whole.dictionary), safe=False)])


def join_columns(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Columns of one type, one after another, without a copy."""
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)


def to_arrow(column: pd.Series | pd.Index) -> pa.ChunkedArray:
    """A pandas column as an Arrow one; mixed objects become text, a week its last day, and a month its first."""
    if isinstance(column.dtype, pd.PeriodDtype):
        periods = pd.PeriodIndex(column)
        column = periods.end_time.normalize() if isinstance(periods.freq, pd.offsets.Week) else periods.start_time
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype("string")
    array = pa.array(column, from_pandas=column.dtype.kind != "f")  # a float keeps its NaN, and needs no copy
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def is_numeric(column: pa.ChunkedArray) -> bool:
    """Whether the file itself stores the column as numbers."""
    return pa.types.is_floating(column.type) or pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)


def matches(cells: pa.ChunkedArray | pa.Array, pattern: str, *, empty: bool = False) -> np.ndarray:
    """Which cells hold `pattern`, whatever their letter case; an empty cell gives `empty`."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(pa.string())
    if isinstance(cells, pa.ChunkedArray) and cells.num_chunks > 1 and cells.nbytes < 2**30:
        cells = cells.combine_chunks()  # Arrow compiles the pattern again for each chunk
    is_match = pc.match_substring_regex(cells, f"(?i){pattern}")
    return np.asarray(is_match.fill_null(empty))
