"""Whether a book pays, and the sentence that says which book that is."""

from collections.abc import Mapping, Sequence
from typing import Any

from stiefel_torch.config.book import BookSettings

Row = Mapping[str, Any]


def least_favourable(rows: Sequence[Row]) -> Row:
    """Of one book's rows under each treatment, the one with the lowest return."""
    return min(rows, key=lambda row: row["yearly_return"])


def answer(rows: Sequence[Row]) -> str:
    """Yes if the return's interval lies above zero under every treatment, and no if the lowest return's lies below."""
    if all(map(_pays, rows)):
        return "yes"
    high = least_favourable(rows)["yearly_return_high"]
    return "no" if high is not None and high < 0 else "not shown"


def describe(book: BookSettings, quantiles: int, holding: int, is_weights: bool) -> str:
    """The book and its holding period."""
    if is_weights:
        parts = ["The model's own weights, rebalanced every period"]
    else:
        kinds = {
            "quantile": f"Long the top and short the bottom of {quantiles} quantiles",
            "proportional": "Long and short in proportion to the score",
            "top": f"Long the top {book.top} against the universe's mean, replacing up to {book.replace} at a time",
        }
        parts = [kinds[book.kind]]
        parts.append(f"held for {_periods(holding)}" if book.rebalance == "period" else f"rebalanced {book.rebalance}")
    if book.neutral:
        parts.append("within groups")
    if book.most_traded:
        parts.append(f"in the {book.most_traded:,} most traded stocks")
    if book.min_traded_value:
        parts.append(f"in stocks that trade {book.min_traded_value:,.12g} a period")
    return ", ".join(parts)


def evidence(description: str, judged: Sequence[Row], other_timing: Row | None, borrow_bps: float) -> str:
    """`judged` has the book's row under each treatment, and `other_timing` its leading row at the other timing."""
    row = least_favourable(judged)
    fee = f" and {borrow_bps:g} bp a year to borrow" if borrow_bps else ""
    text = f"{description}, traded {_when(row)}, at {row['cost_bps']:g} bp{fee}: {_yearly(row)}"
    doubting = [treated for treated in judged if _pays(row) and not _pays(treated)]
    other = max(doubting or judged, key=lambda treated: treated["yearly_return"])
    if doubting or other["yearly_return"] - row["yearly_return"] > 1e-3:  # the last digit that is shown
        text += f" {row['treatment']}, and {_yearly(other)} {other['treatment']}"
    return f"{text}. Traded {_when(other_timing)}: {_yearly(other_timing)}." if other_timing else f"{text}."


def spread(description: str, row: Row) -> str:
    """What can be said of normalised labels."""
    figure = _with_interval(row, ".3g", "")
    return (
        f"{description}: a spread of {figure} in the label's units. The labels are not returns, so this is no profit."
    )


def _pays(row: Row) -> bool:
    return row["yearly_return_low"] is not None and row["yearly_return_low"] > 0


def _yearly(row: Row) -> str:
    return _with_interval(row, ",.1%", " a year")


def _with_interval(row: Row, form: str, unit: str) -> str:
    low, high = row["yearly_return_low"], row["yearly_return_high"]
    interval = "too few periods for an interval" if low is None else f"{low:{form}} to {high:{form}}"
    return f"{row['yearly_return']:{form}}{unit} ({interval})"


def _when(row: Row) -> str:
    return f"{_periods(row['delay'])} late" if row["delay"] else "without delay"


def _periods(count: int) -> str:
    return "1 period" if count == 1 else f"{count} periods"
