"""A policy says what to hold, given what is held. The one that is backtested also gives today's orders."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from stiefel_torch.maths.cross_section import count
from stiefel_torch.portfolio.market import Market

_DUST = 1e-12  # what rounding leaves of a position when its last tranche is closed


def drifted(positions: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """What positions are worth after these returns, with nothing traded."""
    return positions * (1 + returns)


class Policy(ABC):
    """Weights are shares of the capital, with one for each of the market's stocks."""

    # If so, it orders numbers of shares, valued at the last close that it saw, for a fund whose capital compounds.
    # If not, it orders weights to reach at the trade's own close, on a constant capital.
    in_shares: ClassVar[bool] = False

    def __init__(self, market: Market) -> None:
        self.market = market

    def start(self, returns: np.ndarray) -> np.ndarray:
        """Begin a simulation in which the order of row t earns `returns[t]`, and give the first holdings."""
        return np.zeros(len(self.market.stocks), np.float32)

    def order(self, row: int, held: np.ndarray) -> np.ndarray | None:
        """The weights to trade to; None in a period in which the book is left alone."""
        return self.weights(row, held) if self.market.rebalances[row] else None

    @abstractmethod
    def weights(self, row: int, held: np.ndarray) -> np.ndarray:
        """What it wants, from the market's rows before `row`."""

    def must_close(self, fills_all: bool) -> np.ndarray:
        """(periods, stocks): the positions that are closed whatever it orders."""
        return self.market.must_close & (not fills_all)

    def settled(self, row: int, held: np.ndarray, filled: np.ndarray) -> np.ndarray:
        """What it holds after its order of `row`, of which the market would fill as far as `filled`."""
        return filled

    def drifted(self, weights: np.ndarray, returns: np.ndarray) -> np.ndarray:
        return drifted(weights, returns)


class Fixed(Policy):
    """Weights (periods, stocks) that do not depend on the holdings.

    With several `tranches`, each row's get that share of the capital, and are held for as many periods (Jegadeesh and
    Titman, 1993).
    """

    def __init__(self, weights: np.ndarray, market: Market, tranches: int = 1) -> None:
        super().__init__(market)
        self._each = self._summed = weights
        self._tranches = tranches

    def start(self, returns: np.ndarray) -> np.ndarray:
        if self._tranches > 1:
            self._summed = _overlapped(self._each, returns, self._tranches)
        return super().start(returns)

    def weights(self, row: int, held: np.ndarray) -> np.ndarray:
        return self._summed[row]


class Given(Fixed):
    """Weights that were made elsewhere, and are held as they are in every period."""

    def order(self, row: int, held: np.ndarray) -> np.ndarray:
        return self.weights(row, held)


class Top(Policy):
    """Long 1, equally in the best `book.top` stocks, by the rule of qlib's TopkDropoutStrategy.

    At each rebalance, the best `book.replace` newcomers compete with the stocks held. More come in only to fill the
    places of stocks that had to go. A halted stock keeps its place.
    """

    def __init__(self, scores: np.ndarray, market: Market) -> None:
        super().__init__(market)
        self._scores = scores
        self._has_choice = count(~np.isnan(scores)).max() > market.book.top

    def weights(self, row: int, held: np.ndarray) -> np.ndarray:
        market, weights = self.market, np.zeros(len(held), np.float32)
        if not self._has_choice:
            return weights
        size, merit = market.book.top, self._scores[row].copy()
        is_held = (held > 0) & market.linked
        merit[is_held & market.halted[row] & market.member[row]] = np.inf
        kept, outside = (np.flatnonzero(among & ~np.isnan(merit)) for among in (is_held, ~is_held))

        openings = min(max(market.book.replace, size - len(kept)), len(outside))
        newcomers = outside[np.argpartition(-merit[outside], openings - 1)[:openings]]
        candidates = np.concatenate([kept, newcomers])
        chosen = candidates[np.argsort(-merit[candidates], kind="stable")[:size]]
        weights[chosen] = 1 / max(len(chosen), 1)
        return weights


def _overlapped(weights: np.ndarray, returns: np.ndarray, tranches: int) -> np.ndarray:
    """The mean of the last `tranches` books, each grown by its stocks' returns since it was opened."""
    means = np.zeros_like(weights)
    summed, growth = np.zeros(weights.shape[1]), np.ones(weights.shape[1])
    shares = np.zeros((tranches, weights.shape[1]))  # each open book over the growth up to its opening
    for row in range(len(returns)):
        if row:
            growth *= np.maximum(1 + returns[row - 1], 1e-6)  # a total loss must not divide by zero
        opened = weights[row] / growth
        summed += opened - shares[row % tranches]
        shares[row % tranches] = opened
        means[row] = summed * growth / tranches
    np.copyto(means, 0, where=np.abs(means) < _DUST)
    return means
