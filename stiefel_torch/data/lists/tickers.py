"""Which of the data's stocks a ticker names, across the usual spellings."""

import re
import unicodedata
from collections import defaultdict

import numpy as np
import pandas as pd

from stiefel_torch.data.lists.names import AMERICAN_EXCHANGES, CHINESE_EXCHANGES, OTHER_EXCHANGES


def positions_among(stocks: pd.Index, tickers: pd.Series) -> np.ndarray:
    """The position of each ticker's stock, or -1 if no stock fits, or several do.

    A ticker matches as it is spelt. Failing that, letter case, leading zeros, the mark before a share class and the way
    that an exchange is written do not count, and a ticker with no exchange matches one with any.
    """
    exact = {str(stock): position for position, stock in enumerate(stocks)}
    by_code = defaultdict(list)
    for stock, position in exact.items():
        code, exchange = _parts(stock)
        by_code[code].append((exchange, position))

    codes, distinct = pd.factorize(tickers)
    has_bare = any(ticker in exact and ticker.isalpha() for ticker in distinct)  # beside `AAPL`, `T.TO` is not `T`

    def position_of(ticker: str) -> int:
        code, exchange = _parts(ticker)
        same = [position for other, position in by_code[code] if other == exchange]
        is_abroad = has_bare and exchange and not re.fullmatch(AMERICAN_EXCHANGES, exchange)
        fitting = same or [position for other, position in by_code[code] if not (is_abroad or (other and exchange))]
        return exact.get(ticker, fitting[0] if len(fitting) == 1 else -1)

    return np.array([*map(position_of, distinct)], int)[codes]


def _parts(ticker: str) -> tuple[str, str]:
    """A ticker's code and its exchange: `SH600000` and `600000.SS` both give ("600000", "sh")."""
    code, exchange = re.sub(r"[-./_ ]+", ".", unicodedata.normalize("NFKC", ticker).casefold()).rstrip("."), ""
    if (parts := re.fullmatch(r"([a-z]*)\.?(\d{6})\.?([a-z]*)", code)) and parts[1] + parts[3] in CHINESE_EXCHANGES:
        code, exchange = parts[2], CHINESE_EXCHANGES[parts[1] + parts[3]]
    elif parts := re.fullmatch(rf"(.+?)\.({OTHER_EXCHANGES})", code):
        code, exchange = parts[1], parts[2]
    elif re.fullmatch(r"0\d{4}", code):  # Hong Kong's codes have five digits
        exchange = "hk"
    return re.sub(r"(?<=[a-z])\.", "", code).lstrip("0") or code, exchange
