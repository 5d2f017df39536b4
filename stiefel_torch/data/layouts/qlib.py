"""A folder in qlib's own format, as its `dump_bin.py` writes it.

    calendars/day.txt                 one date on each line
    features/STOCK/FIELD.day.bin      little-endian float32: the row of the first value, and then the values

qlib's prices are usually adjusted already, and its field `factor` leads back to the traded ones.
"""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.dates import encode_dates
from stiefel_torch.data.files.limits import check_panel_size
from stiefel_torch.data.layouts.fields import choose_fields
from stiefel_torch.data.layouts.placing import from_matrices
from stiefel_torch.data.layouts.quotes import VALUE, Quotes, ReadLog
from stiefel_torch.data.lists.tickers import positions_among
from stiefel_torch.errors import StiefelError


def is_qlib_folder(folder: Path) -> bool:
    """Whether the folder has qlib's calendars and features."""
    return (folder / "calendars").is_dir() and (folder / "features").is_dir()


def read_qlib(folder: Path, reading: ReadLog, settings: DataSettings) -> Quotes:
    """The daily bars, or those of the frequency that `data.table` names, such as `1min`."""
    calendars = sorted(path.stem for path in (folder / "calendars").glob("*.txt") if "future" not in path.stem)
    frequency = str(settings.table or (calendars[0] if len(calendars) == 1 else "day"))
    if frequency not in calendars:
        raise StiefelError(f"there is no calendar {frequency!r}; set data.table to one of: {names.listing(calendars)}")
    lines = (folder / "calendars" / f"{frequency}.txt").read_text("utf-8-sig", errors="replace").splitlines()
    # qlib writes a stock's folder in lower case, and puts a prefix on the names that Windows reserves, such as AUX.
    folders = {path.name.upper().removeprefix("_QLIB_"): path for path in sorted((folder / "features").glob("*/"))}
    benchmark = positions_among(pd.Index(list(folders)), pd.Series([settings.benchmark or ""]))[0]
    benchmark_name = list(folders)[benchmark] if benchmark >= 0 else None
    is_read = [name == benchmark_name or not names.INDEX.fullmatch(name) for name in folders]
    stocks = dict(compress(folders.items(), is_read)) or folders
    reading.indices = [name for name in folders if name not in stocks]
    if reading.may_skip is not None:
        is_needed = ~reading.may_skip(pd.Index(list(stocks))) | [name == benchmark_name for name in stocks]
        stocks, reading.skipped = dict(compress(stocks.items(), is_needed)), int((~is_needed).sum())
    ending = f".{frequency}.bin"
    present = {path.name.removesuffix(ending) for stock in stocks.values() for path in stock.glob(f"[!.]*{ending}")}
    if not present or not any(lines):
        raise StiefelError(f"qlib's folder needs dates in its calendar, and files such as features/STOCK/close{ending}")
    distinct, codes = encode_dates(pa.chunked_array([[line for line in lines if line.strip()]]), "date", settings)
    check_panel_size(len(codes), len(stocks), settings)

    # Beside a factor, Yahoo's `adjclose` is left as it came, while the other prices were scaled together.
    reading.offer(sorted(present))
    stored = sorted(present - {"adjclose"} if present >= {"close", "factor"} and settings.column is None else present)
    # Its `change` may leave out the dividends that its closes hold.
    stored = [name for name in stored if name not in names.MOVE or name in (settings.column, *reading.further_inputs)]
    fields = {}
    for role, name in choose_fields(stored, reading, settings).items():
        fields[role] = np.full((len(codes), len(stocks)), np.nan, np.float64 if role == VALUE else np.float32, "F")
        for column, stock in enumerate(stocks.values()):
            _fill(fields[role][:, column], stock / f"{name}{ending}")
    reading.layout = "qlib"
    quotes = from_matrices(fields, distinct[codes], list(stocks), reading, settings)
    return replace(quotes, adjusted="factor" in present)


def _fill(column: np.ndarray, path: Path) -> None:
    if not path.is_file() or not path.stat().st_size:
        return
    stored = np.fromfile(path, "<f4")
    is_whole = path.stat().st_size % stored.itemsize == 0
    if not (is_whole and 0 <= stored[0] <= len(column) - len(stored[1:]) and stored[0] % 1 == 0):
        raise StiefelError(f"{path.parent.name}/{path.name} is damaged, or does not fit the calendar")
    column[int(stored[0]) :][: len(stored) - 1] = stored[1:]
