"""A user's file of what is held now."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.names import listing, plain
from stiefel_torch.data.lists import names
from stiefel_torch.data.lists.listing import Form, Listing
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError

_AMOUNTS = {"weight": names.WEIGHT, "value": names.VALUE, "shares": names.SHARES, "holding": names.HELD}  # best first
_FORM = Form(
    "the holdings",
    "ticker,weight  (or shares or value, with a row for CASH)\nAAPL,-0.02",
    {
        **_AMOUNTS,
        "price": names.PRICE,
        "side": names.SIDE,
        "date": names.AS_OF,
        "owner": names.OWNER,
        "currency": names.CURRENCY,
    },
    harmless=names.ABOUT_HOLDINGS,
    reads_amounts=True,
)
_WORD = "[A-Z][a-z]{2}|[一-龥]"
# More than any broker lends, in one stock and in all: such holdings are in shares, money or percent.
_MOST_IN_ONE, _MOST_LEVERAGE = 1.5, 10


class Held(NamedTuple):
    """Each stock's share of the capital, an `account` of how the file was read, and its `capital` if it is in money."""

    weights: pd.Series
    account: str
    capital: float | None


def read_holdings(source: Any, panel: Panel, settings: DataSettings, in_shares: bool = False) -> Held:
    """An earlier output of `predict` will do, and a header alone means that nothing is held.

    Tickers are spelt as in the panel, or kept as they are if not there. For orders `in_shares`, the file's shares come
    before its values and weights, and are valued as the orders are.
    """
    capital, stocks = None, panel.returns.columns
    with _FORM.explaining():
        rows = Listing(source, _FORM, stocks, settings)
        rows.check_unused()
        if {"held", "trade"} <= {*rows.rows}:  # an earlier output, whose side and shares are those of its orders
            rows.columns = {role: rows.columns[role] for role in ("ticker", "weight", "date") if role in rows.columns}
        preferred = ("shares", "value", *_AMOUNTS) if in_shares else _AMOUNTS
        if (kind := next((kind for kind in preferred if kind in rows.columns), None)) is None:
            raise StiefelError(f"none of {listing(list(rows.rows))} is a weight, a value or a number of shares")
        if "date" in rows.columns and len(dated := rows.filled("date")) and dated.nunique() > 1:
            rows.check_whole_lists(dates := rows.dates(rows["date"]))
            rows.set_aside(pd.Series(dates < dates.max(), rows.rows.index), "of earlier dates")

        is_cash = rows.labels().map(plain).str.fullmatch(names.CASH) & (rows.positions < 0)
        rows.require(is_cash | (rows["ticker"] != ""), "ticker")
        _check_are_tickers(rows, is_cash, stocks)
        amounts = rows.numbers(kind)
        if kind == "shares" and "value" in rows.columns:  # where a broker writes the cash
            amounts = amounts.mask(is_cash, rows.numbers("value").fillna(amounts))
        amounts = _signed(amounts, rows, is_cash)
        rows.require(np.isfinite(amounts) | (is_cash & (kind in ("weight", "holding"))), kind)
        if kind in ("weight", "holding"):
            weights = _as_fractions(amounts[~is_cash], rows, kind)
        else:
            values = amounts * (_prices(rows, panel, is_cash, in_shares) if kind == "shares" else 1)
            capital = float(_capital(values, rows, is_cash))
            weights = values[~is_cash] / capital
        if weights.abs().max() > _MOST_IN_ONE or weights.abs().sum() > _MOST_LEVERAGE:
            raise StiefelError(
                f"the sizes in {rows.columns[kind]!r} add up to {weights.abs().sum():,.0f} times the capital; "
                "name the column 'weight (%)', 'shares' or 'value' if it is one of those, and check the cash"
            )
    for role in {*_AMOUNTS, "price"} - {kind, "price" if kind == "shares" else ""}:
        rows.columns.pop(role, None)
    tickers = np.where(rows.positions >= 0, stocks[rows.positions], rows["ticker"])[~is_cash]
    held = pd.Series(weights.to_numpy(), tickers, name="held")
    is_dated = rows.columns.get("date") == "as_of" and isinstance(panel.returns.index, pd.DatetimeIndex)
    if is_dated and kind == "weight" and len(held):
        with _FORM.explaining():
            held = _drifted(held, rows, panel.returns)
    return Held(held, rows.account(), capital)


def _drifted(held: pd.Series, rows: Listing, returns: pd.DataFrame) -> pd.Series:
    """Weights that were valued at the close `as_of`, valued at the data's last."""
    as_of = rows.dates_like(returns.index, rows.filled("date")[:1], with_times=True)
    since = returns[returns.index > as_of.max()].reindex(columns=held.index).fillna(0)
    if since.empty:
        return held
    rows.notes.append(f"moved with the prices of the {len(since):,} rows since its date")
    gains = (1 + since).prod().to_numpy() - 1
    return held * (1 + gains) / max(1 + held @ gains, 1e-6)


def _check_are_tickers(rows: Listing, is_cash: pd.Series, stocks: pd.Index) -> None:
    """A row that is named in words may be a total, unless the data's stocks are named so too."""
    others = rows["ticker"][(rows.positions < 0) & ~is_cash]
    if len(worded := others[others.str.match(_WORD)]) and not stocks.astype(str).str.match(_WORD).any():
        raise StiefelError(
            f"row {worded.index[0]}, {worded.iloc[0]!r}, is no ticker, cash or total; remove or rename it"
        )
    if repeats := rows["ticker"][~is_cash].duplicated().sum():
        rows.notes.append(f"{repeats:,} rows are added to an earlier one of their ticker")


def _signed(amounts: pd.Series, rows: Listing, is_cash: pd.Series) -> pd.Series:
    """Negative where a column of sides says short."""
    if "side" not in rows.columns:
        return amounts
    signs = rows["side"].str.casefold().map(names.SIGNS).mask(is_cash | (amounts == 0), np.sign(amounts))
    rows.require(signs.notna() | is_cash, "side, long or short,")
    rows.require(~((signs > 0) & (amounts < 0)), "positive amount, as a long position has,")
    return signs * amounts.abs()


def _as_fractions(amounts: pd.Series, rows: Listing, kind: str) -> pd.Series:
    """A number with a percent sign has been divided already. Others are in percent if their column's name says so."""
    name, are_bare = rows.columns[kind], ~rows[kind].str.contains("%")[amounts.index]
    if kind == "holding" and amounts.any() and (amounts % 1 == 0).all():
        raise StiefelError(f"the whole numbers in {name!r} may be shares or money; name it 'shares' or 'value'")
    if not (re.search(r"(?i)%|pct|percent", name) and amounts[are_bare].any()):
        return amounts
    if amounts[are_bare].abs().max() < 1 and amounts.abs().sum() < 3:  # as a spreadsheet stores what it shows as 5%
        raise StiefelError(f"{name!r} may hold fractions or percent; name it 'weight' for fractions, or write 0.5%")
    return amounts.mask(are_bare, amounts / 100)


def _prices(rows: Listing, panel: Panel, is_cash: pd.Series, in_shares: bool) -> pd.Series:
    """The file's own, or the last at which each stock traded in the data. Cash is counted in money."""
    last = np.full(panel.returns.shape[1], np.nan) if panel.last_prices is None else panel.last_prices
    prices = pd.Series(np.where(rows.positions >= 0, last[rows.positions], np.nan), rows.rows.index)
    if in_shares or "price" not in rows.columns:
        rows.notes.append("shares are valued at the data's last closes")
    if "price" in rows.columns:
        prices = prices.fillna(rows.numbers("price")) if in_shares else rows.numbers("price")
    rows.require((prices > 0) | is_cash, "price")
    return prices.mask(is_cash, 1)


def _capital(values: pd.Series, rows: Listing, is_cash: pd.Series) -> float:
    """The positions' net value, with the cash."""
    if "currency" in rows.columns and len(currencies := rows.filled("currency").unique()) > 1:
        raise StiefelError(f"its amounts are in several currencies ({listing(list(currencies), 3)}); give weights")
    if not is_cash.any():
        if (values < 0).any():
            raise StiefelError("a book with shorts needs a row for CASH, to tell its capital")
        rows.notes.append("no row is cash, so none is taken to be held")
    if len(values) and values.sum() <= 0:
        raise StiefelError(f"the positions and the cash add up to {values.sum():,.0f}, which leaves no capital")
    return values.sum()
