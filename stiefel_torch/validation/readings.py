"""Whether an answer holds under each plausible reading of a file. `forecasts` and `pays` both end here.

A file of prices or labels says less than a trader needs to know: whether an order could have been filled and at what
price, which values are wrong, and what became of a stock that vanished. So a result is worked out several times. The
first reading takes the file at its word, and each later one drops one more assumption.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from stiefel_torch.validation.significance import Estimate

YES, NO, NOT_SHOWN, NOT_TESTED = "yes", "no", "not shown", "not tested"

_FIGURES = {
    "yearly_return": ("{} a year", ",.1%"),
    "ic": ("an IC of {}", ".4f"),
    "rank_ic": ("a rank IC of {}", ".4f"),
    "factor_return": ("a factor return of {}", ".3%"),
}


class Assumption(NamedTuple):
    """What a file leaves open: a phrase for when it is `granted`, one for when it is `dropped`, and the `remedy`."""

    granted: str
    dropped: str
    remedy: str


class Reading(NamedTuple):
    """A result, once an assumption has been dropped.

    Attributes:
        figures: By name, the estimates that must all lie on one side of zero. Empty if none can be made.
        assumption: The one that the reading before still made.
    """

    figures: Mapping[str, Sequence[Estimate]]
    assumption: Assumption | None = None

    @property
    def answer(self) -> str:
        sides = {side_of(estimate) for estimates in self.figures.values() for estimate in estimates}
        return sides.pop() if len(sides) == 1 else NOT_SHOWN


def same_close(is_table: bool) -> Assumption:
    """Nobody can trade at the close that made a score. What is gone a period later may be only bid-ask bounce."""
    remedy = "set delay=1 to train for that"
    if is_table:
        remedy = "set table.delay=1 if a label starts only after its features are known"
    return Assumption("from the very close that made the score", "one period later", remedy)


def last_price(delisting_return: float) -> Assumption:
    return Assumption(
        "if stocks that vanish after a fall are sold at their last price",
        f"if they lose {-delisting_return:.0%}",
        "set book.delisting_return to what they paid",
    )


NO_LIMITS = Assumption(
    "if a stock can be bought at its upper price limit and sold at its lower",
    "if not",
    "set book.price_limit to the exchange's limit, or to off if it has none",
)
NO_SPREADS = Assumption(
    "without the bid-ask spreads that the prices show", "with them", "set book.half_spread_bps if you know better"
)
NO_DRIFT = Assumption(
    "over its benchmark",
    "over the same fund with no view, which also drifts away from that benchmark",
    "set data.benchmark to the weights that you would otherwise hold",
)
RIGHT_PRICES = Assumption(
    "with the doubtful returns as read",
    "without them",
    "correct them in the file, or set data.bad_ticks=none if its large moves are right",
)


def side_of(estimate: Estimate) -> str:
    """`yes` if its interval lies above zero, and `no` if below."""
    if estimate.low is None or estimate.high is None or estimate.low <= 0 <= estimate.high:
        return NOT_SHOWN
    return YES if estimate.low > 0 else NO


def objection(readings: Sequence[Reading], question: str) -> str:
    """One sentence on the assumption that the answer to `question` turns on; empty if every reading agrees.

    That is the last one to take away a `yes`, or failing that the last to change the answer at all.
    """
    turns = [(before, after) for before, after in pairwise(readings) if before.answer != after.answer]
    if not turns:
        return ""
    before, after = max(reversed(turns), key=lambda turn: turn[0].answer == YES)
    assert after.assumption is not None
    granted, dropped, remedy = after.assumption
    start = f"Whether it {question} is not shown"
    departures = [
        (name, estimate)
        for name, estimates in after.figures.items()
        for estimate in estimates
        if side_of(estimate) != before.answer
    ]
    if not departures:
        return f"{start}: it holds {granted}, but the ids do not last long enough to tell {dropped}; {remedy}."
    name, estimate = departures[0]
    if name not in before.figures:
        return f"{start}: {dropped}, it has {_figure(name, estimate)}; {remedy}."
    earlier = min(before.figures[name], key=lambda estimate: estimate.mean or 0.0)
    return f"{start}: it has {_figure(name, earlier)} {granted}, but {_figure(name, estimate)} {dropped}; {remedy}."


def _figure(name: str, estimate: Estimate) -> str:
    words, form = _FIGURES[name]
    return f"{words.format(format(estimate.mean or 0.0, form))} ({interval_text(estimate, form)})"


def interval_text(estimate: Estimate, form: str) -> str:
    return (
        "too few periods for an interval"
        if estimate.low is None
        else f"{estimate.low:{form}} to {estimate.high:{form}}"
    )
