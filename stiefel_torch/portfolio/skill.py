"""What a method's scores are worth, by their record on dates that it was not fitted on."""

from typing import NamedTuple

import numpy as np

from stiefel_torch.maths.cross_section import inner, reciprocal, z_score

# These were chosen on the years before the tests of six panels; see docs/evidence.md.
_HOLDING = 20  # periods: each later return counts a twentieth less, since the position may be gone by then
_KEPT = 0.4  # of the measured gain: a position must be closed again too, and skill fades out of sample
_USUAL_GAIN = 0.3  # what real forecasts earn, in volatilities; a gain that is measured more roughly counts less
_LARGEST_SCORE = 3.0  # standard deviations: beyond lie mostly wrong prices
_FEWEST_PERIODS = 40


class Skill(NamedTuple):
    """A score one standard deviation up is worth `size` of its stock's volatilities, over about so many `periods`."""

    size: float = 0.0
    periods: float = float(_HOLDING)


def standardised(scores: np.ndarray) -> np.ndarray:
    """Each period's z-scores, with outliers pulled in and zero for NaN."""
    return z_score(scores).clip(-_LARGEST_SCORE, _LARGEST_SCORE)


def skill_so_far(scores: np.ndarray, moves: np.ndarray, delay: int) -> np.ndarray:
    """(periods + 1, 2): row t is the `Skill` that the rows before t show. It is zero until they show one.

    Args:
        scores: (periods, stocks). Row t aims at the return of row t + `delay`. NaN where there is none.
        moves: The returns less the market's, in units of each stock's volatility.
    """
    aimed = np.zeros_like(scores)
    aimed[delay:] = standardised(scores)[: max(len(scores) - delay, 0)]
    # Each move is credited to the score that aimed at it, and less and less to the earlier ones.
    credited = aimed.copy()
    for row in range(1, len(credited)):
        credited[row] += (1 - 1 / _HOLDING) * credited[row - 1]
    stocks = np.count_nonzero(aimed, axis=1)
    first, lasting = (inner(moves, part) * reciprocal(stocks.astype(float)) for part in (aimed, credited))

    periods = (stocks > 0).cumsum().clip(min=1)
    gain, first_gain = lasting.cumsum() / periods, first.cumsum() / periods
    squared_error = (np.square(lasting).cumsum() / periods - gain**2) / periods
    size = _KEPT * gain.clip(min=0) / (1 + squared_error / _USUAL_GAIN**2) * (periods >= _FEWEST_PERIODS)
    # With no forecast to replace it, a position is held for long.
    duration = np.where((size > 0) & (first_gain > 0), (gain * reciprocal(first_gain)).clip(1, _HOLDING), _HOLDING)
    return np.vstack([Skill(), np.c_[size, duration]])
