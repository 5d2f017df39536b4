"""What vendors call their columns. Each list runs from the most to the least preferred."""

import re
from collections.abc import Sequence
from functools import lru_cache

DATE = (
    "date", "datetime", "tradedate", "tradingdate", "tradingday", "datadate", "pricedate", "dlycaldt", "caldt",
    "timestamp", "dates", "datum", "fecha", "day", "days", "dayid", "week", "month", "year", "period", "time",
)  # fmt: skip
STOCK = (
    "permno", "ticker", "symbol", "stocksid", "stockid", "stock", "tic", "ric", "asset", "assetid", "instrument",
    "security", "securityid", "tscode", "stockcode", "code", "isin", "sedol", "cusip", "gvkey", "tickers", "symbols",
    "stocks", "sid", "id", "name", "company",
)  # fmt: skip
_ADJUSTED = (
    "adjclose", "adjustedclose", "closeadj", "closeadjusted", "adjcloseprice", "adjustedcloseprice",
    "adjustedclosingprice", "adjprice", "adjustedprice", "adjusted",
)  # fmt: skip
LOG_RETURN = ("logreturn", "logreturns", "logret")
RETURN = (
    "totalreturn", "return", "returns", "ret", "dlyret", "dailyreturn", "dailyreturns", "weeklyreturn",
    "monthlyreturn", "simplereturn", "pctchange", *LOG_RETURN,
)  # fmt: skip
_CLOSE = (
    "close", "closeprice", "closingprice", "closing", "closelast", "pxlast", "prccd", "dlyprc", "prc", "settle",
    "schlusskurs", "schluss", "price", "prices", "lastprice", "last", "nav",
)  # fmt: skip
PRICE = _ADJUSTED + _CLOSE
VALUE = _ADJUSTED + RETURN + _CLOSE
FIELD = frozenset(VALUE) | {
    "open", "high", "low", "volume", "vol", "bid", "ask", "openprice", "openingprice", "highprice", "lowprice",
    "averageprice", "totalvolume", "turnover", "trades", "change", "dividends", "dividend", "stocksplits",
    "capitalgains", "adjopen", "adjhigh", "adjlow", "adjvolume", "openint", "vwap", "prevclose", "value",
}  # fmt: skip
KNOWN = FIELD | {*DATE, *STOCK}


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without letter case, punctuation or a unit in brackets: `Adj. Close (USD)` gives `adjclose`."""
    return re.sub(r"(?<=\S)\s*\((?!adj).*\)|[\W_]", "", name.casefold())


def best(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The position in `names` of the most preferred of `wanted`."""
    found = [plain(name) for name in names]
    return next((found.index(name) for name in wanted if name in found), None)


def listing(names: Sequence[str], most: int = 8) -> str:
    """A few names, quoted for a message."""
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
