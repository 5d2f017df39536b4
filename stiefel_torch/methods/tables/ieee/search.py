"""The stepwise search that chooses periods in section III, and features in sections IV and VI."""

from collections.abc import Callable, Iterable

import numpy as np

_GAIN = 1e-12  # less than this is rounding


def toggle_search(
    start: np.ndarray, order: Iterable[int], score: Callable[[np.ndarray], float], undo: bool = True
) -> np.ndarray:
    """Flip each entry of the mask `start` in `order`, keep the flips that raise `score`, and repeat until none does.

    Without `undo`, a flip that was kept stays. The empty mask is never scored or returned.
    """
    chosen, order = start.copy(), list(order)
    best, improved = score(chosen) if chosen.any() else -np.inf, True
    while improved:
        improved = False
        for entry in order:
            candidate = chosen.copy()
            candidate[entry] ^= True
            allowed = candidate.any() and (undo or chosen[entry] == start[entry])
            if allowed and (value := score(candidate)) > best + _GAIN:
                chosen, best, improved = candidate, value, True
    return chosen
