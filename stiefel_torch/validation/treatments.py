"""Every score and profit is worked out with and without the doubtful returns, and the least favourable one leads.

Leaving them all out is not enough. A stale price or a spike passes for a forecast if it stays, but a real crash
flatters a book if it goes, and one file can hold both.
"""

import numpy as np

from stiefel_torch.data.doubts import WRONG_PRICES, Doubt
from stiefel_torch.data.panel import Panel

AS_READ = "as read"
TREATMENTS: dict[str, tuple[Doubt, ...]] = {
    AS_READ: (),
    "without wrong prices": WRONG_PRICES,
    "without doubtful values": tuple(Doubt),
}


def treatments_of(data: Panel) -> list[str]:
    """The treatments that differ on `data`. Of two that leave out the same returns, the later name is kept."""
    present = set() if data.doubts is None else {cause for cause in Doubt if np.any(data.doubts == cause.value)}
    names = {frozenset(present.intersection(causes)): name for name, causes in TREATMENTS.items()}
    return list((names | {frozenset(): AS_READ}).values())
