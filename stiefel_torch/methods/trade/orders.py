"""From what is held now to the trades that the model wants."""

from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.numbers import parse_numbers
from stiefel_torch.data.files.table import HeaderAloneError
from stiefel_torch.data.market.activity import idle_periods, stopped
from stiefel_torch.data.market.lists import stock_table, ticker_column, value_column
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.trade.method import TradeModel

UNKNOWN, UNSCORED = "Closed, being absent from the data", "Closed, having no weight"
HALTED, IN_BAND = "Kept, having not traded in the last row", "Kept, being inside the no-trade band"

_WEIGHT = ("weight", "weights", "held", "holding", "holdings", "position", "score")
_MOST_LEVERAGE = 10  # more than any broker lends: such holdings are in shares, money or percent
_ROUNDING = 1e-6  # of a weight that was written to a file


def read_holdings(source: str | Path | pd.DataFrame, stocks: pd.Index, settings: DataSettings) -> pd.Series:
    """Each stock's share of the capital, negative if short, from a table with a ticker and a weight in each row.

    An earlier output of `predict` will do, and a header alone means that nothing is held. Tickers are spelt as in
    `stocks`, or kept as they are if not there.
    """
    nothing = pd.Series(index=stocks[:0], dtype=float, name="held")
    try:
        table = stock_table(source, stocks, settings)
        if table.empty:
            return nothing
        tickers, positions = ticker_column(table, stocks)
        column = value_column(table, tickers, _WEIGHT)
        weights = parse_numbers(table[[column]], DataSettings())[column].to_numpy()
    except HeaderAloneError:
        return nothing
    except StiefelError as error:
        raise StiefelError(f"the holdings: {error}") from None
    return pd.Series(weights, np.where(positions >= 0, stocks[positions], table[tickers].astype(str)), name="held")


def trades(model: TradeModel, data: Panel, holdings: pd.Series) -> pd.DataFrame:
    """The trades after the data's last row, as shares of the capital.

    A holding inside the model's no-trade band is kept. Any other, and a stock that is not held, goes to the model's
    weight. A stock that has no weight is sold, unless it is a member whose trading has only just been halted.

    Returns:
        A row for each stock that is held or wanted: what is `held`, the `trade`, the `weight` after it, and a `note`.
    """
    _check(holdings)
    book, held = model.next_book(data), holdings.groupby(level=0, sort=False).sum()
    book = book.reindex(book.index.union(held.index[held != 0], sort=False))
    held = held.reindex(book.index, fill_value=0.0)

    is_member = True if data.members is None else data.members[-1]
    is_halted = is_member & (idle_periods(data)[-1] > 0) & ~stopped(data)[-1]
    halted = book.index.isin(data.returns.columns[is_halted]) & book["weight"].isna()
    in_band = (held != 0) & held.between(book["low"] - _ROUNDING, book["high"] + _ROUNDING)
    weight = book["weight"].fillna(0).mask(in_band | halted, held)
    notes = {
        UNKNOWN: ~book.index.isin(data.returns.columns),
        HALTED: halted,
        UNSCORED: book["weight"].isna(),
        IN_BAND: in_band,
    }
    note = np.select(list(notes.values()), list(notes), "")
    return pd.DataFrame({"held": held, "trade": weight - held, "weight": weight, "note": note}).rename_axis("stock")


def _check(holdings: pd.Series) -> None:
    if len(unknown := holdings.index[~np.isfinite(holdings)]):
        raise StiefelError(
            f"the holdings give no weight for {names.listing(list(map(str, unknown)), 3)}; write 0 for none"
        )
    if (size := holdings.abs().sum()) > _MOST_LEVERAGE:
        raise StiefelError(
            f"the holdings' sizes add up to {size:,.0f}, so they are not shares of the capital: "
            "divide each position's value by the capital, so that 2% is 0.02"
        )
