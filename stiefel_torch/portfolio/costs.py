"""What a trade costs. The optimiser weighs the same formula that the accounts charge."""

from typing import Any, NamedTuple

import numpy as np


class Costs(NamedTuple):
    """Trading x, a share of the capital, costs `linear` · |x| + `impact` · |x|^1.5.

    A sale pays `tax` · |x| too. Each is a number, or has one for each stock.
    """

    linear: Any = 0.0
    tax: Any = 0.0
    impact: Any = 0.0

    def of(self, trades: np.ndarray) -> np.ndarray:
        size = np.abs(trades)
        return (self.linear + self.impact * np.sqrt(size)) * size - self.tax * np.minimum(trades, 0)

    def best_trade(self, gain: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """The x that maximises gain · x - (curvature / 2) · x² - cost(x): zero unless the gain covers the cost."""
        left = np.maximum(gain - self.linear, 0) + np.minimum(gain + (self.linear + self.tax), 0)
        # At the best x, curvature · |x| + 1.5 · impact · √|x| = |left|, which is a quadratic equation in √|x|.
        half = 0.75 * self.impact
        root = (np.sqrt(half * half + curvature * np.abs(left)) - half) / curvature
        return np.copysign(root * root, left)
