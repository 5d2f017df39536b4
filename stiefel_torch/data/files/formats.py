"""A file of any supported format to one table."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.cells import as_text, is_numeric
from stiefel_torch.data.files.delimited import read_text
from stiefel_torch.data.files.headers import find_tables
from stiefel_torch.data.files.limits import check_bytes, check_expansion
from stiefel_torch.data.files.rows import select_rows
from stiefel_torch.data.files.table import EmptyTableError, Grid, Table
from stiefel_torch.data.files.typed import is_partitioned, read_parquet, read_partitions
from stiefel_torch.data.files.workbooks import read_sheets
from stiefel_torch.errors import StiefelError

PARQUET = (".parquet", ".pq", ".parq")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TEXT = (".csv", ".tsv", ".txt", ".dat")
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
HIDDEN = (".", "~$", "_")  # how the files that systems and Excel leave beside the data begin
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_table(path: Path, settings: DataSettings) -> pd.DataFrame:
    """One table with a plain row index. Parquet's numbers and times keep their types, and all else is stripped text."""
    with naming(path):
        table = select_rows(load_table(path, settings), settings)
        labels = pd.Index([name or f"column {position + 1}" for position, name in enumerate(table.names)])
        columns = {}
        for position in range(len(labels)):
            # Each column is let go once it is converted, so that a large table is never held twice.
            column, table.columns[position] = table.columns[position], None
            columns[position] = (
                column if is_numeric(column) or pa.types.is_timestamp(column.type) else as_text(column)
            ).to_pandas()
            pa.default_memory_pool().release_unused()
        return pd.DataFrame(columns, copy=False).set_axis(labels, axis=1)


def load_table(path: Path, settings: DataSettings) -> Table:
    """The file's only table, or the one that `data.table` picks."""
    return only_table(load_cells(path, settings), settings)


def load_cells(path: Path, settings: DataSettings) -> list[Grid | Table]:
    """All that the file holds: a grid for each text or sheet, and a table for Parquet, which needs no search."""
    if is_partitioned(path):
        with unreadable_as("Parquet"):
            return [read_partitions(path, settings)]
    if not path.is_file():
        raise StiefelError(
            "a file is needed here, not a folder or device" if path.exists() else "there is no such file"
        )
    if not (size := path.stat().st_size):
        raise EmptyTableError("the file is empty")
    check_bytes(size, settings)
    suffix = path.suffix.lower()
    with unreadable_as("Parquet" if suffix in PARQUET else "a workbook" if suffix in EXCEL else "CSV"):
        if suffix == ".zip":
            return _read_zip(path, settings)
        if suffix in _OPENERS:
            check_expansion(path, _OPENERS[suffix], settings)
        with _OPENERS.get(suffix, open)(path, "rb") as stream:
            return _read(stream, PurePath(path.stem).suffix if suffix in _OPENERS else suffix, "", settings)


def only_table(contents: list[Grid | Table], settings: DataSettings) -> Table:
    """The only table in a file's contents, or the one that `data.table` picks."""
    candidates: list[tuple[Table, StiefelError | None]] = []
    for content in contents:
        try:
            if isinstance(content, Grid):
                candidates += find_tables(content, settings)
            elif len(content.rows):
                candidates.append((content, None))
        except StiefelError as fault:  # it matters only if this sheet is the one that is read
            candidates.append((Table([], [], np.zeros(0), title=getattr(content, "name", "")), fault))
    return _choose(candidates, settings)


def _read(stream: IO[bytes], suffix: str, name: str, settings: DataSettings) -> list[Grid | Table]:
    if suffix.lower() in PARQUET:
        return [read_parquet(stream, name, settings)]
    if suffix.lower() in EXCEL:
        return [*read_sheets(stream, suffix.lower(), settings)]
    return [read_text(stream, name, settings)]


def _read_zip(path: Path, settings: DataSettings) -> list[Grid | Table]:
    with zipfile.ZipFile(path) as archive:
        members = [PurePath(member.filename) for member in archive.infolist() if not member.is_dir()]
        members = [member for member in members if not member.name.startswith(".") and "__MACOSX" not in member.parts]
        members = [member for member in members if member.suffix.lower() in TEXT + PARQUET + EXCEL] or members
        check_bytes(sum(member.file_size for member in archive.infolist()), settings)
        if len(members) > 1:
            members = [member for member in members if settings.table in (member.name, member.stem)] or members
        if len(members) > 1:
            raise StiefelError(
                f"the archive holds {len(members):,} files; unzip it and give the folder, "
                f"or pick one, as with data.table={members[0].name}"
            )
        if not members:
            raise EmptyTableError("the archive is empty")
        with archive.open(members[0].as_posix()) as stream:
            return _read(stream, members[0].suffix, members[0].name if settings.table else "", settings)


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Start the message of any error inside with the file's name."""
    try:
        yield
    except StiefelError as error:
        raise type(error)(f"{path}: {error}") from None
    except MemoryError:
        raise StiefelError(f"{path}: too large for this machine's memory; use fewer stocks or dates") from None
    except OSError as error:
        raise StiefelError(f"{path}: {error.strerror or error}") from None


@contextmanager
def unreadable_as(form: str) -> Iterator[None]:
    """Each decompressor and file library has errors of its own for a damaged file."""
    try:
        yield
    except (StiefelError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise StiefelError(f"damaged, or not readable as {form}: {' '.join(str(error).split())[:160]}") from None


def _choose(candidates: list[tuple[Table, StiefelError | None]], settings: DataSettings) -> Table:
    if not candidates:
        raise EmptyTableError(
            "there is no table, or no row of data: expected a header above rows, in two or more columns "
            "(data.separator names an unusual separator)"
        )
    wanted, titles = settings.table, [table.title.casefold() for table, _ in candidates]
    if wanted is None:
        fitting = candidates
    elif isinstance(wanted, str):
        exact = [wanted.casefold() in (title, *title.split(": ")) for title in titles]
        near = exact if any(exact) else [wanted.casefold() in title for title in titles]
        fitting = [candidate for candidate, fits in zip(candidates, near, strict=True) if fits]
    else:
        fitting = [candidate for number, candidate in enumerate(candidates, 1) if number == wanted]
    if len(fitting) != 1:
        listed = "; ".join(f"{number} = {table.title[:60]!r}" for number, (table, _) in enumerate(candidates[:10], 1))
        cause = f"there are {len(candidates)} tables" if wanted is None else f"{wanted!r} does not pick one table"
        raise StiefelError(f"{cause}; set data.table to a number or title: {listed}")
    table, fault = fitting[0]
    if fault:
        raise fault
    return table
