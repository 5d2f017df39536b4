"""From what is held now to the trades that reach a model's book."""

import numpy as np
import pandas as pd

from stiefel_torch.data.market.activity import idle_periods, stopped
from stiefel_torch.data.panel import Panel

UNKNOWN = "Closed, being absent from the data"
UNSCORED = "Closed, having no weight"
HALTED = "Kept, having not traded in the last row"
IN_BAND = "Kept, being inside the no-trade band"

_ROUNDING = 1e-6  # of a weight that was written to a file


def orders(book: pd.DataFrame, panel: Panel, holdings: pd.Series) -> pd.DataFrame:
    """The trades after the panel's last row, as shares of the capital.

    A holding inside its no-trade band is kept. Any other, and a stock that is not held, goes to the book's weight. A
    stock that has no weight is sold, unless it is a member whose trading has only just been halted.

    Args:
        book: For each stock that can be held, its `weight`, between the `low` and `high` ends of its band.
        panel: The data up to today.
        holdings: Each stock's share of the capital now.

    Returns:
        A row for each stock that is held or wanted: what is `held`, the `trade`, the `weight` after it, and a `note`.
    """
    held = holdings.groupby(level=0, sort=False).sum()
    book = book.reindex(book.index.union(held.index[held != 0], sort=False))
    held = held.reindex(book.index, fill_value=0.0)

    is_member = True if panel.members is None else panel.members[-1]
    just_halted = is_member & (idle_periods(panel)[-1] > 0) & ~stopped(panel)[-1]
    halted = book.index.isin(panel.returns.columns[just_halted]) & book["weight"].isna()
    in_band = (held != 0) & held.between(book["low"] - _ROUNDING, book["high"] + _ROUNDING)
    weight = book["weight"].fillna(0).mask(in_band | halted, held)

    notes = {
        UNKNOWN: ~book.index.isin(panel.returns.columns),
        HALTED: halted,
        UNSCORED: book["weight"].isna(),
        IN_BAND: in_band,
    }
    note = np.select(list(notes.values()), list(notes), "")
    return pd.DataFrame({"held": held, "trade": weight - held, "weight": weight, "note": note}).rename_axis("stock")
