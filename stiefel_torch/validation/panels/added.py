"""What a user's own scores add to the model's."""

from dataclasses import replace

import numpy as np

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.run import BASELINES
from stiefel_torch.maths.cross_section import cosine
from stiefel_torch.portfolio.skill import standardised
from stiefel_torch.validation.dataset import Outcome
from stiefel_torch.validation.panels.scoring import Scorer
from stiefel_torch.validation.readings import NO, NOT_SHOWN, YES, interval_text, side_of
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.significance import estimate
from stiefel_torch.validation.splits import LATER_DATES

# Until their records say otherwise, the two count alike: each starts with this IC, for a quarter of a year.
_USUAL_IC, _PRIOR_PERIODS = 0.02, 60
_WORDS = {YES: "adds to", NO: "takes from", NOT_SHOWN: "is not shown to add to"}


def with_additions(result: Result, outcome: Outcome, settings: ModelSettings) -> Result:
    """`result` with what each of a user's methods adds, on later dates, to the first model of ours."""
    users = [name for name, method in outcome.methods.items() if method.is_users]
    model = next((name for name in outcome.methods if name not in users and name not in BASELINES), None)
    if not users or model is None or result.market is None:
        return result
    ours, rows = result.predictions[model], len(result.market.returns)
    scorer = Scorer(result.market, range(rows - len(ours), rows), settings, with_history=ours.notna().to_numpy())
    eligible = True if result.market.eligible is None else result.market.eligible[-len(ours) - 1 : -1]

    def ics(scores: np.ndarray) -> np.ndarray:
        """(treatments, periods)."""
        return np.array([by_metric["ic"].values for by_metric in scorer.score(scores, ["ic"]).values()])

    def z_scores(name: str) -> np.ndarray:
        return standardised(np.where(eligible & ours.notna().to_numpy(), result.predictions[name], np.nan))

    first, sentences = z_scores(model), []
    alone = ics(first)
    for name in users:
        second = z_scores(name)
        is_covered = second.any(1)
        records = np.where(is_covered, [alone[-1], ics(second)[-1], cosine(first, second)], np.nan)
        share = (_share_so_far(records, wait=settings.delay + settings.horizons[0]) * is_covered)[:, None]
        gains = (ics((1 - share) * first + share * second) - alone)[:, is_covered]
        added = min((estimate(gain, result.horizon) for gain in gains), key=lambda gain: gain.mean or 0.0)
        result.protocols[LATER_DATES].added[name] = added
        if added.mean is not None:
            sentences.append(
                f"{name!r} {_WORDS[side_of(added)]} {model}: blended by their records so far, the two have an IC that "
                f"differs from that of {model} alone by {added.mean:+.4f} ({interval_text(added, '.4f')})."
            )
    return replace(result, verdict=[*result.verdict, *sentences])


def _share_so_far(records: np.ndarray, wait: int) -> np.ndarray:
    """For each period, the second score's share of the best blend, by the periods at least `wait` before it.

    `records` has three rows: each score's IC, and the correlation of the two.
    """
    first_ics, second_ics, correlations = records

    def mean_so_far(values: np.ndarray, prior: float) -> np.ndarray:
        known = np.r_[np.full(wait, np.nan), values][: len(values)]
        return (np.nancumsum(known) + prior * _PRIOR_PERIODS) / (np.cumsum(~np.isnan(known)) + _PRIOR_PERIODS)

    first, second = mean_so_far(first_ics, _USUAL_IC), mean_so_far(second_ics, _USUAL_IC)
    correlation = mean_so_far(correlations, 0.0)
    # A regression on two correlated scores gives them these weights. Neither is turned upside down.
    weights = np.array([first - correlation * second, second - correlation * first]).clip(min=1e-9)
    return weights[1] / weights.sum(0)
