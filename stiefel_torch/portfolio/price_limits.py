"""Closes at an exchange's daily limit. At the upper one nobody sells, and at the lower one nobody buys."""

import bottleneck
import numpy as np

from stiefel_torch.data.panel import Panel

_LIMITS = (0.018, 0.32)  # exchanges' limits run from India's 2% to Korea's 30%
_LARGEST_RISE = 100.0  # so that a corrupt value cannot overflow float32
_TOLERANCE = 0.03  # of a limit: rounding to a tick leaves a close at 10% between 9.7% and 10.3%
_RECENT_ROWS = 21  # a month of days, in which a stock's limit seldom changes
_SAME_PRICE = 1e-3  # adjusted prices are rounded one by one
_LOCKED_FROM = 0.045  # a whole day at one price, this far from the last close, needs no other evidence


def limit_closes(panel: Panel, side: int, limit: float | str) -> np.ndarray:
    """(dates, stocks): which closes are at the upper limit if `side` is 1, or at the lower if it is -1.

    `limit` is the setting `book.price_limit`. Under "auto", limits are found stock by stock, since they differ by board
    and change with time. A close is at a limit if all of these hold:

    - It is the day's high, or its low, where bars tell.
    - The stock has not moved further that way within the last month.
    - Such moves pile up at that very size, among all the stocks.
    """
    moves = side * np.nan_to_num(panel.returns.to_numpy().clip(-1, _LARGEST_RISE).astype(np.float32))
    if limit != "auto":
        return moves >= (np.inf if limit == "off" else limit)
    at_extreme, is_locked = _bar_evidence(panel, side)
    recent = moves if panel.doubts is None else np.where(panel.doubts == 0, moves, 0)
    furthest = bottleneck.move_max(recent, min(_RECENT_ROWS, len(moves)), min_count=1, axis=0)
    is_at_limit = at_extreme & (moves > _LIMITS[0]) & (moves * (1 + 2 * _TOLERANCE) >= furthest)
    is_at_limit[is_at_limit] = _pile_up(moves[is_at_limit])
    return is_at_limit | (is_locked & (moves >= _LOCKED_FROM))


def _bar_evidence(panel: Panel, side: int) -> tuple[np.ndarray | bool, np.ndarray | bool]:
    """Which closes may be at their bar's end on this `side`, and which bars are known to have a single price."""
    if not panel.fields.keys() >= {"high", "low", "close"}:
        return True, False
    high, low, close = (panel.fields[name].to_numpy() for name in ("high", "low", "close"))
    room = high - close if side > 0 else close - low
    return ~(room > _SAME_PRICE * close), high == low


def _pile_up(sizes: np.ndarray) -> np.ndarray:
    """Which of `sizes` are twice as common as the sizes round them, and by more than chance would give."""
    ordered = np.sort(sizes)

    def count_within(share: float) -> np.ndarray:
        return ordered.searchsorted(sizes * (1 + share)) - ordered.searchsorted(sizes * (1 - share))

    alike = count_within(_TOLERANCE)
    expected = (count_within(5 * _TOLERANCE) - alike) / 4
    return (sizes < _LIMITS[1]) & (alike > 2 * expected) & (alike > expected + 5 * np.sqrt(expected + 1))
