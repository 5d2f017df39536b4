"""What to check and to say about the last rows of the data, before anyone trades on them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.layouts.quotes import show_date
from stiefel_torch.data.market.activity import idle_periods, stopped
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.panel import PanelMethod

_RECENT_ROWS = 10  # after these, a stock that was not updated counts as having stopped, and is left out
_NAMED = 8  # stocks in one note; the rest are counted
_UNUSUAL = 10  # median absolute deviations from the median score: about seven standard deviations


def check_last_row(panel: Panel, config: TrainConfig) -> None:
    """Refuse data whose newest row holds only some of the stocks: the ranking would be partly yesterday's."""
    if config.data.holidays == "keep":
        return
    if any(row["moved"] for row in panel.summary.dropped_last_rows):
        raise StiefelError(panel.summary.last_row_warning())
    priced = (idle_periods(panel)[-_RECENT_ROWS:] == 0).sum(1)
    before, now = priced.max(), priced[-1]
    if before - now > max(before / 2, 3):
        raise StiefelError(
            f"only {now:,} stocks have a new price on {panel.summary.last_date}, where {before:,} had one lately; "
            "finish updating the data, or set data.holidays=keep to rank them as they are"
        )


def notes_on_ranking(panel: Panel, model: PanelMethod, latest: pd.Series, trained_per_year: float) -> list[str]:
    """`latest` has the scores of the stocks that were ranked."""
    stocks, summary, settings = panel.returns.columns, panel.summary, model.settings
    gives_weights = settings.goal == "trade"
    ranked, gone = stocks.isin(latest.index), stopped(panel)[-1]
    member = np.ones_like(ranked) if panel.members is None else panel.members[-1]
    when = {0: "for the period that follows", 1: "to trade at the next close"}.get(
        settings.delay, f"to trade {settings.delay} closes later"
    )
    notes = [
        f"{'Weights' if gives_weights else 'Scores'} of {len(latest):,} of {len(stocks):,} stocks, from data to "
        f"{summary.last_date}, {when}; rank 1 is the highest."
    ]
    distance = (latest - latest.median()).abs()
    outlying = len(latest) >= 10 and not gives_weights
    named = {
        "Left out, having stopped trading": stocks[member & gone],
        f"Left out, with under {settings.min_history:.0%} of their recent returns": stocks[member & ~gone & ~ranked],
        "Ranked, but with a missing or stale last price": stocks[ranked & (idle_periods(panel)[-1] > 0)],
        "Ranked on a doubtful move": _doubtful_moves(panel, ranked, model.lookback or settings.depth),
        "Far from all other scores, so check their recent prices for a bad tick": (
            latest.index[distance > _UNUSUAL * distance.median()] if outlying else []
        ),
    }
    notes += [f"{title}: {_briefly(listed)}" for title, listed in named.items() if len(listed)]
    if not member.all():
        notes.append(f"Left out, being outside the universe: {(~member).sum():,} stocks")
    if warning := summary.last_row_warning():
        notes.append(warning)
    if not 0.5 < summary.periods_per_year / trained_per_year < 2:
        given = summary.periods_per_year
        notes.append(f"The model was trained on {trained_per_year:.0f} periods a year, but this file has {given:.0f}.")
    return notes


def notes_on_orders(orders: pd.DataFrame) -> list[str]:
    """`orders` is what `portfolio.orders.orders` gives."""
    trade, weight = orders["trade"], orders["weight"]
    summary = (
        f"{(trade != 0).sum():,} trades, worth {trade.abs().sum():.1%} of the capital, leave the book "
        f"{weight.clip(lower=0).sum():.1%} long and {abs(weight.clip(upper=0).sum()):.1%} short."
    )
    if "cost" in orders:
        summary += f" They are expected to cost {orders['cost'].sum():,.0f}."
    return [summary, *(f"{note}: {_briefly(rows.index)}" for note, rows in orders.groupby("note") if note)]


def _doubtful_moves(panel: Panel, ranked: np.ndarray, lookback: int) -> list[str]:
    """Those among the inputs of the ranked stocks, newest first. Stale prices have a note of their own."""
    days = len(panel.returns)
    table = panel.cut(range(max(0, days - lookback), days), np.flatnonzero(ranked).tolist()).doubt_table()
    table = table[table["cause"] != Doubt.STALE.cause]
    table = table.assign(gap=table["cause"] == Doubt.GAP.cause).sort_values(["gap", "date"], ascending=[True, False])
    return [f"{stock} ({move:+.0%} on {show_date(date)}, {cause})" for stock, date, cause, move, _ in table.to_numpy()]


def _briefly(names: Iterable[object]) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:_NAMED]) + (f" and {len(texts) - _NAMED:,} more" if len(texts) > _NAMED else "")
