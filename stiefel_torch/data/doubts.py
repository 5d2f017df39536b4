"""Returns that may not be what they seem. They are marked, and never deleted."""

from enum import IntEnum


class Doubt(IntEnum):
    """Why a return is doubtful. Zero, in an array of these, is a sound return."""

    STALE = 1  # at or after a price that may only repeat the one before
    GAP = 2  # it spans periods without trade
    SPIKE = 3  # a large move that a later one undoes: the one mark that is made with hindsight
    REBOUND = 4  # the move that undoes a spike
    SPLIT = 5  # the size of a split, in prices that are not known to be adjusted
    LIMIT = 6  # past data.max_rise or data.max_fall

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
}

# A wrong price is corrected by a later one, which passes for a forecast. Leaving these out takes that away.
WRONG_PRICES = (Doubt.STALE, Doubt.GAP, Doubt.SPIKE, Doubt.REBOUND)
