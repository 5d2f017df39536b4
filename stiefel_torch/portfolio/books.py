"""From `[book]` and one method's scores to the policy that trades them."""

from typing import NamedTuple

import numpy as np

from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.portfolio.market import Market
from stiefel_torch.portfolio.optimal import Optimal
from stiefel_torch.portfolio.policy import Fixed, Policy, Top
from stiefel_torch.portfolio.positions import simulate
from stiefel_torch.portfolio.skill import Skill, skill_so_far
from stiefel_torch.portfolio.weights import book_weights, percentiles_within_groups


class Terms(NamedTuple):
    """What a policy needs to know beside `[book]`.

    Attributes:
        quantiles: How many the ranking is cut into.
        tranches: How many books are held at once.
        cost_bps: The linear cost that the optimiser expects.
        delay: The periods from a score to its trade.
        skill: A `Skill`, or one for each row, if the method measured it. Otherwise it is what the earlier scores show.
    """

    quantiles: int
    tranches: int
    cost_bps: float
    delay: int
    skill: Skill | np.ndarray | None = None


def policy_for(scores: np.ndarray, market: Market, terms: Terms) -> Policy:
    """`scores` are (periods, stocks), with NaN where a position cannot be opened."""
    book = market.book
    if book.is_optimal:
        skill = skill_so_far(scores, market.outlook.moves, terms.delay)[:-1] if terms.skill is None else terms.skill
        return Optimal(scores, np.broadcast_to(skill, (len(scores), 2)), market, terms.cost_bps)
    if book.kind != "top":
        return Fixed(book_weights(scores, market, terms.quantiles), market, terms.tranches)
    top = Top(percentiles_within_groups(scores, market) if book.neutral else scores, market)
    if terms.tranches == 1:
        return top
    return Fixed(simulate(top, market, None, AS_READ, 0).positions, market, terms.tranches)
