"""Moves that no market made: bad ticks, slips of unit and unadjusted splits. No rule reads a later row."""

from collections import Counter

import numpy as np

from stiefel_torch.config.data import DataSettings
from stiefel_torch.errors import StiefelError

_LARGE = np.log(1.3)
_SPLITS = np.log([2, 3, 4])
_SPLIT_TOLERANCE = 0.05
_SPLIT_DAYS = 7
_MARKET_CRASH = 0.1
_UNDONE_TOLERANCE = 0.15
_UNDONE_ROWS = 10
_DISTRUST_ROWS = 250


def set_aside_bad_ticks(returns: np.ndarray, days: np.ndarray, settings: DataSettings, set_aside: Counter[str]) -> None:
    """Make bad moves NaN in `returns`, of shape (dates, stocks). `days` is the time that each row spans.

    Sizes are log price ratios. The limits hold for one to four days, grow with the square root of longer spans,
    and are halved within a trading session.
    """
    if settings.bad_ticks == "none":
        return
    scale = np.where(days < 0.25, 0.5, np.sqrt(np.maximum(days / 4, 1)))
    rise, fall = np.log1p(settings.max_rise), np.log1p(-settings.max_fall)
    upper, lower = np.expm1(min(rise, _LARGE) * scale), np.expm1(max(fall, -_LARGE) * scale)
    is_large = returns > upper[:, None]
    is_large |= returns < lower[:, None]
    stock, row = np.divmod(np.flatnonzero(is_large.T), len(returns))
    move = np.log(np.clip(1 + returns[row, stock], 1e-300, 1e300))

    impossible = (move > rise * scale[row]) | (move < fall * scale[row])
    if impossible.sum() > 20 and impossible.sum() > 0.1 * np.count_nonzero(~np.isnan(returns)):
        raise StiefelError(
            f"{impossible.sum():,} moves are past data.max_rise or data.max_fall, too many to be bad ticks; "
            "check data.values, or set data.bad_ticks=none"
        )
    causes = {"moves past the limits": impossible}
    if settings.bad_ticks == "all":
        causes["moves the size of a split"] = _split_sized(move, returns, row) & (days[row] <= _SPLIT_DAYS)
        causes["flickers between price levels"] = _flickers(move, stock, row, np.abs(move) > _LARGE * scale[row])
    taken = np.zeros(len(move), bool)
    for cause, found in causes.items():
        set_aside[cause] += int((found & ~taken).sum())
        taken |= found
    returns[row[taken], stock[taken]] = np.nan


def _split_sized(move: np.ndarray, returns: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Moves within 5% of a ratio of 2, 3 or 4, unless most other stocks crash or soar with them."""
    found = (np.abs(np.abs(move)[:, None] - _SPLITS) < _SPLIT_TOLERANCE).any(axis=1)
    rows, inverse = np.unique(row[found], return_inverse=True)
    day = returns[rows]
    up, down = (day > _MARKET_CRASH).sum(axis=1), (day < -_MARKET_CRASH).sum(axis=1)
    others_along = np.where(move[found] > 0, up[inverse], down[inverse]) - 1
    others = (~np.isnan(day)).sum(axis=1)[inverse] - 1
    found[found] = (others_along < 2) | (2 * others_along <= others)
    return found


def _flickers(move: np.ndarray, stock: np.ndarray, row: np.ndarray, is_large: np.ndarray) -> np.ndarray:
    """A large move that undoes the stock's last one within 10 rows, and its large moves in the 250 rows after that.

    The moves come sorted by stock and then by row.
    """
    found = np.zeros(len(move), bool)
    # Stocks are laid end to end on one clock, further apart than any rule reaches.
    clock = (stock * (row.max(initial=0) + _DISTRUST_ROWS + 1) + row)[is_large]
    move = move[is_large]
    undoes = np.zeros(len(move), bool)
    undoes[1:] = (np.abs(move[1:] + move[:-1]) < _UNDONE_TOLERANCE * np.abs(move[:-1])) & (
        np.diff(clock) <= _UNDONE_ROWS
    )
    last_undone = np.maximum.accumulate(np.where(undoes, clock, -_DISTRUST_ROWS - 1))
    found[is_large] = clock - last_undone <= _DISTRUST_ROWS
    return found
