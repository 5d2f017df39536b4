"""A user's file of what is held now."""

from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.numbers import parse_numbers
from stiefel_torch.data.files.table import HeaderAloneError
from stiefel_torch.data.market.lists import stock_table, ticker_column, value_column
from stiefel_torch.errors import StiefelError

_WEIGHT = ("weight", "weights", "held", "holding", "holdings", "position", "score")
_MOST_LEVERAGE = 10  # more than any broker lends: such holdings are in shares, money or percent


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
    holdings = pd.Series(weights, np.where(positions >= 0, stocks[positions], table[tickers].astype(str)), name="held")
    _check_weights(holdings)
    return holdings


def _check_weights(holdings: pd.Series) -> None:
    unknown = [str(stock) for stock in holdings.index[~np.isfinite(holdings)]]
    if unknown:
        raise StiefelError(f"the holdings give no weight for {names.listing(unknown, 3)}; write 0 for none")
    if (size := holdings.abs().sum()) > _MOST_LEVERAGE:
        raise StiefelError(
            f"the holdings' sizes add up to {size:,.0f}, so they are not shares of the capital: "
            "divide each position's value by the capital, so that 2% is 0.02"
        )
