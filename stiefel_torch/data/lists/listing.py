"""One reader for every list of stocks. Each column is used, or is known to be harmless, or stops the read."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.cells import as_text, join_columns, to_arrow
from stiefel_torch.data.files.dates import DATE_PATTERN, parse_dates
from stiefel_torch.data.files.formats import load_cells, naming
from stiefel_torch.data.files.names import KNOWN, STOCK, listing, plain
from stiefel_torch.data.files.numbers import is_missing, parse_numbers
from stiefel_torch.data.files.table import Grid, Table, cell_kind, usual_kind
from stiefel_torch.data.frames import to_pandas
from stiefel_torch.data.lists import names
from stiefel_torch.data.lists.tickers import positions_among
from stiefel_torch.errors import FormError, StiefelError

_DATE = rf"(?i){DATE_PATTERN}|^(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?$"
_ONE_OF_SEVERAL = r"[^,;|\s'\"\[\]]+"  # tickers in one cell, also as Python prints a list
_FOR_PRICES_ALONE = r"(, or set|; set| or) data\.(decimal|date_column)[^;]*|, or list it in data\.missing"
# How a spreadsheet is told that a ticker is text, and no formula or number.
_AS_TEXT = r"""^'([-=+@\d].*)|^="(.*)"$"""
_DECIMAL_COMMA = r"^\W*(?:0,\d|[\d.]*\d,(?:\d\d?|\d{4,})\W*$|\d+\.\d{3},\d)"
_FAR_DATE = r"^[2-9]9{3}(0101|1231)$"  # an open end, such as 99991231, whose digits alone would pass for no date
HEAD_ROWS = 30
_MOST_KINDS = 12


class Form(NamedTuple):
    """A kind of list.

    Attributes:
        title: What begins each of its errors.
        example: Its accepted form, in two lines.
        roles: For each role, the pattern of its column's name. A column takes the first that fits.
        harmless: The pattern of the names that cannot change its meaning.
        reads_amounts: Whether a column of any numbers might.
    """

    title: str
    example: str
    roles: Mapping[str, str]
    harmless: str
    reads_amounts: bool = False

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Put the title before any error inside, and the accepted form after it."""
        try:
            yield
        except StiefelError as error:
            cause = re.sub(_FOR_PRICES_ALONE, "", str(error))
            raise FormError(f"{self.title}: {cause}. The accepted form is:\n{self.example}") from None


class Listing:
    """A file or frame with a stock in each row.

    Attributes:
        rows: The cells as text, under their columns' names. The index holds the rows' numbers in the file.
        columns: The name of the column in each role, the `ticker` among them.
        notes: What was set aside, in phrases.
    """

    def __init__(self, source: Any, form: Form, stocks: pd.Index, settings: DataSettings) -> None:
        self._form, self._stocks, self._settings = form, stocks, settings
        self.notes: list[str] = []
        cells = cells_of(source, settings).apply(lambda cells: cells.str.replace(_AS_TEXT, r"\1\2", regex=True))
        self.rows = self._under_header(cells)
        self.columns = {"ticker": self._ticker_column()}
        for name in self.unused:
            role = next((role for role, pattern in form.roles.items() if re.fullmatch(pattern, plain(name))), None)
            if role in self.columns and role in ("owner", "currency"):  # as with an account's name and its number
                continue
            if role in self.columns:
                raise StiefelError(f"both {self.columns[role]!r} and {name!r} could be the {role}; keep one")
            if role and not (role == "owner" and _counts_rows(self.rows[name])):
                self.columns[role] = name

        label = self.labels().map(plain).where(self.positions < 0, "")
        is_sentence = ((self.rows != "").sum(axis=1) == 1) & (self.labels().str.count(" ") > 2)
        self.set_aside(label.str.fullmatch(names.TOTAL) | (is_sentence & (label != "")), "of notes or totals")
        if "owner" in self.columns and len(owners := self.filled("owner").unique()) > 1:
            raise StiefelError(f"{self.columns['owner']!r} holds several lists ({listing(list(owners), 3)}); keep one")

    def __getitem__(self, role: str) -> pd.Series:
        return self.rows[self.columns[role]]

    @property
    def positions(self) -> np.ndarray:
        """Each row's stock among the data's, or -1."""
        return positions_among(self._stocks, self["ticker"])

    @property
    def unused(self) -> list[str]:
        return [name for name in self.rows if name not in self.columns.values()]

    def labels(self) -> pd.Series:
        """Each row's ticker, or else its first cell with anything in it."""
        labels = self["ticker"]
        for _, cells in self.rows.items():
            labels = labels.mask(labels == "", cells)
        return labels

    def filled(self, role: str) -> pd.Series:
        """The cells that hold something. `NA` does, since it may be a ticker or North America."""
        cells = self[role]
        return cells[~cells.isin([cell for cell in cells.unique() if is_missing(cell) and cell != "NA"])]

    def numbers(self, role: str) -> pd.Series:
        """In money and in shares, a comma before three digits groups thousands, unless the file has decimal commas."""
        decimal = "auto"
        if role in ("value", "shares") and self[role].str.contains(",").any():
            decimal = "comma" if self.rows.stack().str.contains(_DECIMAL_COMMA).any() else "point"
        settings = DataSettings.parse({"decimal": decimal})
        return parse_numbers(self[role].to_frame(), settings, self.rows.index).iloc[:, 0]

    def dates(self, cells: pd.Series, kind: str = "date") -> pd.Index:
        """The data's `date_format` is used only to settle the order of day and month."""
        style = self._settings.date_format
        style = style if style in ("day_first", "month_first", "labels") else "auto"
        return parse_dates(cells.rename(kind), DataSettings(date_format=style))

    def dates_like(self, days: pd.Index, cells: pd.Series, with_times: bool = False) -> pd.Index:
        """`cells` as dates of the same kind as the data's `days`."""
        if cells.empty:
            return days[:0]
        are_dates = isinstance(days, pd.DatetimeIndex)
        dates = (
            self.dates(cells.str.replace(_FAR_DATE, "21000101", regex=True)) if are_dates else self.dates(cells, "day")
        )
        if isinstance(dates, pd.DatetimeIndex) != are_dates:
            raise StiefelError(f"its dates, such as {cells.iloc[0]!r}, are not of the same kind as the data's")
        return dates.normalize() if are_dates and not with_times else dates

    def until_next_list(self, days: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the first of `days` on which its list holds, and the one on which the next list takes over."""
        self.require(self["date"] != "", "date")
        self.check_whole_lists(dates := self.dates_like(days, self["date"]))
        codes, distinct = pd.factorize(dates, sort=True)
        edges = np.append(days.searchsorted(distinct), len(days))
        return edges[codes], edges[codes + 1]

    def require(self, is_given: pd.Series, role: str) -> None:
        """Refuse a list in which some row lacks its `role`."""
        if not is_given.all():
            lacking = self.labels()[~is_given]
            raise StiefelError(f"there is no {role} for {listing(list(lacking), 3)}, in row {lacking.index[0]}")

    def set_aside(self, is_left_out: pd.Series, why: str) -> None:
        if is_left_out.any():
            self.notes.append(f"set aside {is_left_out.sum():,} of its rows, {why}")
            self.rows = self.rows[~is_left_out]

    def check_unused(self) -> None:
        """Stop at a column that is not understood, if it could change the meaning."""
        is_known = self.positions >= 0
        most_kinds = min(self["ticker"][is_known].nunique() - 1, _MOST_KINDS)
        for name in self.unused:
            cells = pd.Series([cell for cell in self.rows[name][is_known].unique() if not is_missing(cell)], dtype=str)
            if cells.empty or re.fullmatch(self._form.harmless, plain(name)) or _counts_rows(self.rows[name]):
                continue
            words = cells.str.casefold().str.removesuffix(".0")
            kinds = {"kinds of row": 1 < len(cells) <= most_kinds and not re.fullmatch(names.KINDS, plain(name))}
            if plain(name) not in STOCK:
                kinds = {
                    "dates": cells.str.match(_DATE).mean() > 0.5,
                    "tickers": np.mean(positions_among(self._stocks, cells) >= 0) > 0.5,
                    "flags or sides": len(cells) <= _MOST_KINDS and words.str.fullmatch(names.FLAGS).any(),
                    "amounts": self._form.reads_amounts and usual_kind(list(cells)) == "number",
                } | kinds
            for kind in filter(kinds.get, kinds):
                raise StiefelError(f"the {kind} in {name!r} are not understood, and could change the meaning")

    def check_whole_lists(self, dates: pd.Index) -> None:
        """Refuse `dates` that may each be a stock's own, such as when it was added, and not those of whole lists."""
        lists = [set(tickers.tolist()) for _, tickers in self["ticker"].groupby(dates.to_numpy())]
        if 2 * sum(before.isdisjoint(after) for before, after in pairwise(lists)) >= len(lists):
            raise StiefelError(f"the rows of one {self.columns['date']!r} do not seem to be a whole list")

    def account(self) -> str:
        """Which column served as what, and what was not used."""
        used = ", ".join(f"{role} {name!r}" for role, name in self.columns.items())
        return "; ".join([used, *[f"not used: {listing(self.unused)}"] * bool(self.unused), *self.notes])

    def _under_header(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The header is the first row that names the tickers, or else the first full one, unless that is data."""
        head = cells[:HEAD_ROWS]
        widths = (head != "").sum(axis=1)
        head = head[2 * widths > widths.max()]
        has_stock = head.apply(lambda cells: positions_among(self._stocks, cells) >= 0).any(axis=1)
        names_tickers = head.map(plain).isin(STOCK).any(axis=1) & ~has_stock.cummax().shift(fill_value=False)
        header = head.loc[names_tickers.idxmax()]
        is_data = has_stock[header.name] or header.map(cell_kind).isin(["date", "number"]).any()
        is_data |= len(header) == 1 and header.iloc[0].isupper()  # a ticker that the data lack
        if is_data and not header.map(plain).isin(KNOWN).any():
            header = header.str[:0]
        else:
            cells = cells.loc[header.name :]
            cells = cells[(cells != header).any(axis=1)]
            if (beyond := (cells.loc[:, header[header != ""].index[-1] + 1 :] != "").any(axis=1)).any():
                raise StiefelError(f"row {beyond.idxmax()} has more cells than the header; correct or quote them")
        labels = pd.Index([name or f"column {number}" for number, name in enumerate(header, start=1)])
        if labels.has_duplicates:
            raise StiefelError(f"two columns are named {labels[labels.duplicated()][0]!r}; rename or remove one")
        return cells.set_axis(labels, axis=1).loc[:, ((header != "") | (cells != "").any()).to_numpy()]

    def _ticker_column(self) -> str:
        """Of the columns that are named as tickers, or else of all, the first that holds the data's."""
        columns = [
            name for name in self.rows if plain(name) in ("stock", "ticker") or not _counts_rows(self.rows[name])
        ]
        named = sorted((name for name in columns if plain(name) in STOCK), key=lambda name: STOCK.index(plain(name)))
        if named and "column 1" in columns:  # a frame's index, which has no name
            named.append("column 1")
        if named and self.rows.empty:
            return named[0]
        if named and self._holds_lists(cells := self.rows[named[0]]):
            self.rows[named[0]] = cells.str.findall(_ONE_OF_SEVERAL)
            self.rows = self.rows.explode(named[0]).fillna("").astype(str)
        distinct = {name: self.rows[name].drop_duplicates() for name in named or columns or self.rows}
        matches = {name: (positions_among(self._stocks, cells) >= 0).sum() for name, cells in distinct.items()}
        mostly = [name for name in matches if 2 * matches[name] > min(len(distinct[name]), len(self._stocks))]
        for name in mostly or [name for name in named or list(distinct)[:1] if matches[name]]:
            return name
        given, known = (listing(list(map(str, cells)), 3) for cells in (next(iter(distinct.values())), self._stocks))
        raise StiefelError(f"none of its tickers ({given}) is among the data's ({known})")

    def _holds_lists(self, cells: pd.Series) -> bool:
        """Whether the longest cell names no stock, but holds the names of several."""
        parts = pd.Series([longest := cells.iloc[cells.str.len().argmax()], *re.findall(_ONE_OF_SEVERAL, longest)])
        whole, *each = positions_among(self._stocks, parts) >= 0
        return not whole and sum(each) > 1


def cells_of(source: Any, settings: DataSettings) -> pd.DataFrame:
    """Every row that is not empty, the header's too, as text. Of the data's settings, only the encoding applies."""
    if isinstance(source, str | Path):
        with naming(source):
            content, *others = load_cells(Path(source).expanduser(), DataSettings(encoding=settings.encoding))
            if others:
                raise StiefelError(f"there are {len(others) + 1} sheets; keep one")
    else:
        frame = to_pandas(source)
        if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
            frame = frame.reset_index(names=None if any(frame.index.names) else "stocks")
        content = Table(list(map(str, frame)), [to_arrow(cells) for _, cells in frame.items()], np.zeros(0))
    if isinstance(content, Grid):
        columns = list(map(as_text, content.cells.columns))
    else:
        headers = (pa.chunked_array([[name]]) for name in content.names)
        columns = [join_columns([name, as_text(cells)]) for name, cells in zip(headers, content.columns, strict=True)]
    cells = pd.DataFrame(dict(enumerate(column.to_pandas() for column in columns))).rename(lambda row: row + 1)
    if (cells := cells[(cells != "").any(axis=1)]).empty:
        raise StiefelError("it is empty")
    return cells


def _counts_rows(cells: pd.Series) -> bool:
    """Whether a column only numbers the rows, from 0 or from 1."""
    first = cells.iloc[0] if len(cells) > 1 else ""
    return first in ("0", "1") and list(cells) == [str(int(first) + row) for row in range(len(cells))]
