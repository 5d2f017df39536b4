"""Closes at an exchange's daily limit. At the upper one nobody sells, and at the lower one nobody buys."""

import bottleneck
import numpy as np

from stiefel_torch.data.panel import Panel

_SMALLEST_LIMIT, _LARGEST_LIMIT = 0.01, 0.32  # with room round India's 2% and Korea's 30%
_SMALLEST_SHARED_LIMIT = 0.018  # smaller moves pile up at whole ticks
_LARGEST_RISE = 100.0  # so that a corrupt value cannot overflow float32
_TOLERANCE = 0.03  # of a limit: rounding to a tick leaves a close at 10% between 9.7% and 10.3%
_ROUGH_TOLERANCE = 0.07  # for moves that are worked out from overlapping returns
_OWN_TOLERANCE = 0.005  # one stock has so few large moves that only exact repeats tell
_MONTH, _HALF_YEAR = 21, 126  # rows
_SAME_PRICE = 1e-3  # adjusted prices are rounded one by one
_LOCKED_FROM = 0.045  # a whole day at one price, this far from the last close, needs no other evidence


def limit_closes(panel: Panel, limit: float | str, span: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """(dates, stocks): which closes are at the upper limit, and which at the lower.

    `limit` is the setting `book.price_limit`. Under "auto", limits are found stock by stock, since they differ by board
    and change with time. Such a close is at its bar's end, where bars tell, and its move has a size at which moves pile
    up: among all the stocks, or among its own. Each of the panel's returns spans `span` rows.
    """
    if limit == "off":
        never = np.zeros(panel.returns.shape, bool)
        return never, never
    moves = panel.returns.to_numpy().clip(-1, _LARGEST_RISE).astype(np.float32)
    moves = np.nan_to_num(moves if span == 1 else _first_moves(moves, span))
    if limit != "auto":
        return moves >= limit, -moves >= limit
    sound = moves if panel.doubts is None else np.where(panel.doubts == 0, moves, 0)
    at_own_limit = _at_own_limit(np.abs(sound)) | _at_limit_in_money(sound)
    tolerance = _TOLERANCE if span == 1 else _ROUGH_TOLERANCE

    def closes(side: int) -> np.ndarray:
        at_bar_end, is_locked = _bar_evidence(panel, side)
        gains = side * moves
        at_limit = at_bar_end & (gains > _SMALLEST_SHARED_LIMIT) & _is_furthest(gains, side * sound, _MONTH, tolerance)
        at_limit[at_limit] = _pile_up(np.log(gains[at_limit]), tolerance, standard_errors=5)
        at_limit |= at_own_limit & at_bar_end & (gains > 0)
        return (at_limit & (gains < _LARGEST_LIMIT)) | (is_locked & (gains >= _LOCKED_FROM))

    return closes(1), closes(-1)


def _first_moves(returns: np.ndarray, span: int) -> np.ndarray:
    """The one-period move with which each of these overlapping returns begins.

    Two successive returns differ by the move that one gains and the other loses, which lie `span` rows apart. Adding up
    those differences gives every `span`th move, but for a constant, and that is set so that their median is zero.
    """
    logs = np.log1p(returns.clip(min=-0.99))
    steps = np.zeros_like(logs)
    steps[span:] = np.nan_to_num(np.diff(logs, axis=0))[: max(len(logs) - span, 0)]
    for start in range(min(span, len(logs))):
        moves = np.where(np.isnan(logs[start::span]), np.nan, steps[start::span].cumsum(0))
        logs[start::span] = moves - bottleneck.nanmedian(moves, axis=0)
    return np.expm1(logs.clip(max=1))


def _at_own_limit(sizes: np.ndarray) -> np.ndarray:
    """Which moves are their stock's largest, at a size that it keeps repeating."""
    largest = _is_largest(sizes) & (sizes > _SMALLEST_LIMIT)
    rows, stocks = np.nonzero(largest)
    # A hundred in logs sets each stock's sizes apart from the next one's.
    largest[rows, stocks] = _pile_up(np.log(sizes[rows, stocks]) + 100.0 * stocks, _OWN_TOLERANCE, standard_errors=4)
    return largest


def _at_limit_in_money(moves: np.ndarray) -> np.ndarray:
    """Tokyo's limits are sums of money. They show where the price changes twice running by its most in half a year."""
    with np.errstate(all="ignore"):
        changes = np.cumprod(1 + moves, axis=0) * moves / (1 + moves)
        repeats = np.abs(np.diff(changes, axis=0, prepend=np.float32(0))) < _SAME_PRICE * np.abs(changes)
    sizes = np.abs(changes)
    return repeats & (np.abs(moves) > _SMALLEST_SHARED_LIMIT) & _is_largest(sizes)


def _is_largest(sizes: np.ndarray) -> np.ndarray:
    """Which are their stock's largest of the half-year before, or of that after."""
    earlier, later = (_is_furthest(rows, rows, _HALF_YEAR, _OWN_TOLERANCE) for rows in (sizes, sizes[::-1]))
    return earlier | later[::-1]


def _is_furthest(moves: np.ndarray, others: np.ndarray, rows: int, tolerance: float) -> np.ndarray:
    """Which `moves` none of the last `rows` of `others` has passed."""
    return moves * (1 + 2 * tolerance) >= bottleneck.move_max(others, min(rows, len(others)), min_count=1, axis=0)


def _bar_evidence(panel: Panel, side: int) -> tuple[np.ndarray | bool, np.ndarray | bool]:
    """Which closes may be at their bar's end on this `side`, and which bars are known to have a single price."""
    if not panel.fields.keys() >= {"high", "low", "close"}:
        return True, False
    high, low, close = (panel.fields[name].to_numpy() for name in ("high", "low", "close"))
    room = high - close if side > 0 else close - low
    return ~(room > _SAME_PRICE * close), high == low


def _pile_up(log_sizes: np.ndarray, tolerance: float, standard_errors: float) -> np.ndarray:
    """Which sizes are twice as common as the sizes round them, and by more than chance would give."""
    ordered = np.sort(log_sizes)

    def count_within(distance: float) -> np.ndarray:
        return ordered.searchsorted(log_sizes + distance) - ordered.searchsorted(log_sizes - distance)

    alike = count_within(tolerance)
    expected = (count_within(5 * tolerance) - alike) / 4
    return (alike > 2 * expected) & (alike >= expected + standard_errors * np.sqrt(expected + 1))
