"""Returns that may not be what they seem. They are marked, and never deleted."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np

SPIKE_ROWS = 21  # a month of days: how long a wrong price may last, and still be known by the move that ends it


class Doubt(IntEnum):
    """Why a return is doubtful. Zero, in an array of these, is a sound return."""

    STALE = 1  # at or after a price that may only repeat the one before, or after one that was interpolated
    GAP = 2  # it spans periods without trade
    SPIKE = 3  # a large move that a later one undoes: the one mark that is made with hindsight
    REBOUND = 4  # the move that undoes a spike
    SPLIT = 5  # the size of a split, in prices that are not known to be adjusted
    LIMIT = 6  # past data.max_rise or data.max_fall
    OUTSIDE = 7  # at or after a close that lies outside its own low and high

    @property
    def cause(self) -> str:
        """The doubt in words."""
        return _CAUSES[self]


_CAUSES = {
    Doubt.STALE: "at or after a stale price",
    Doubt.GAP: "across a gap",
    Doubt.SPIKE: "a spike that is undone",
    Doubt.REBOUND: "undoes a spike",
    Doubt.SPLIT: "the size of a split",
    Doubt.LIMIT: "past the limits",
    Doubt.OUTSIDE: "at or after a close outside its bar",
}

# A wrong price is corrected by a later one, which passes for a forecast. Leaving these out takes that away.
WRONG_PRICES = (Doubt.STALE, Doubt.GAP, Doubt.SPIKE, Doubt.REBOUND, Doubt.OUTSIDE)

# Every score and profit is worked out under each treatment, which leaves these doubts out, and the least favourable
# result leads. Leaving them all out is not enough. A stale price or a spike passes for a forecast if it stays, but a
# real crash flatters a book if it goes, and one file can hold both.
AS_READ = "as read"
TREATMENTS: dict[str, tuple[Doubt, ...]] = {
    AS_READ: (),
    "without wrong prices": WRONG_PRICES,
    "without doubtful values": tuple(Doubt),
}


def treatments_of(doubts: np.ndarray | None) -> list[str]:
    """The treatments that differ on `doubts`. Of two that leave out the same returns, the later name is kept."""
    present = set() if doubts is None else {cause for cause in Doubt if np.any(doubts == cause.value)}
    names = {frozenset(present.intersection(causes)): name for name, causes in TREATMENTS.items()}
    return list((names | {frozenset(): AS_READ}).values())


def as_bits(doubts: np.ndarray) -> np.ndarray:
    """Each doubt as its own bit of a byte, and a sound return as bit zero. One `&` then tests for several causes."""
    return np.uint8(1) << doubts.astype(np.uint8)


def bits_of(causes: Iterable[Doubt]) -> np.uint8:
    """The bits that `as_bits` gives to `causes`."""
    return np.uint8(sum(1 << cause for cause in causes))


def count_doubts(doubts: np.ndarray | None) -> dict[str, int]:
    """How many returns are doubtful for each cause that occurs."""
    if doubts is None:
        return {}
    counts = {doubt.cause: int(np.count_nonzero(doubts == doubt.value)) for doubt in Doubt}
    return {cause: count for cause, count in counts.items() if count}


def without_hindsight(doubts: np.ndarray, on_the_day: np.ndarray) -> np.ndarray:
    """`doubts`, in which a spike that is undone only after the last row has the mark that it had on its day."""
    last = doubts[-SPIKE_ROWS:]
    rebound_follows = np.logical_or.accumulate(last[::-1] == Doubt.REBOUND.value)[::-1]
    unknown = (last == Doubt.SPIKE.value) & ~rebound_follows
    if not unknown.any():
        return doubts
    doubts = doubts.copy(order="K")
    np.copyto(doubts[-SPIKE_ROWS:], on_the_day[-SPIKE_ROWS:], where=unknown)
    return doubts
