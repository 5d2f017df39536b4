"""Whether a forecast holds under each of the `readings`. Prices and a table's labels are both given as a panel."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.market.activity import idle_periods
from stiefel_torch.data.panel import Panel
from stiefel_torch.portfolio.failures import possible_failures
from stiefel_torch.portfolio.market import Labels
from stiefel_torch.validation import readings
from stiefel_torch.validation.panels.scoring import Scorer
from stiefel_torch.validation.readings import NO, NOT_SHOWN, YES, Assumption, Reading
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.significance import estimate
from stiefel_torch.validation.splits import LATER_DATES

_CAPPED_MOVES = Assumption(
    "by a correlation", "with every move counted in full", "look for rare large losses among its highest scores"
)


def with_forecast_checked(
    result: Result,
    predictions: pd.DataFrame,
    market: Panel,
    settings: ModelSettings,
    delisting_return: float,
    labels: Labels | None = None,
) -> Result:
    """`result`, in which `forecasts` is `not shown`, with the reason, unless every reading gives the same answer.

    Args:
        result: Its answer is that of the scores as they are reported.
        predictions: The model's, for the last rows of `market`.
        market: Returns, or a table's `labels`.
        settings: How the predictions are scored.
        delisting_return: What a stock that vanishes after a fall may have returned.
    """
    if result.answers["forecasts"] not in (YES, NO):
        return result
    correlation = "rank_ic" if labels else "ic"
    reported = result.protocols[LATER_DATES].each_way(result.model, result.metric)
    ladder = [Reading({correlation: list(reported.values())})]

    linked, span = (labels.linked, labels.span) if labels else (True, 1)
    too_soon = not settings.delay and not (labels and labels.delay)
    tradable = settings.model_copy(update={"delay": 1}) if too_soon else settings
    periods = range(len(market.returns) - len(predictions), len(market.returns))
    # The factor return has a mean of zero in any fair game. It can take away a yes, but a no does not rest on it.
    metrics = [correlation, "factor_return"] if result.answers["forecasts"] == YES else [correlation]

    def reading(returns: np.ndarray, assumption: Assumption) -> Reading:
        panel = replace(market, returns=pd.DataFrame(returns, market.returns.index, market.returns.columns, copy=False))
        scorer = Scorer(panel, periods, tradable, with_history=predictions.notna().to_numpy())
        by_treatment = scorer.score(predictions.to_numpy(), metrics).values()
        figures = {name: [estimate(scores[name].values, result.horizon) for scores in by_treatment] for name in metrics}
        return Reading(figures, assumption)

    returns = _ending_in_cash(market, settings.horizons[0])
    if too_soon:
        same_close = readings.same_close(is_table=labels is not None)
        ladder.append(reading(returns, same_close) if linked else Reading({}, same_close))
    else:
        ladder.append(reading(returns, _CAPPED_MOVES))
    if linked and delisting_return and len((failures := possible_failures(market, span))[0]):
        returns = returns.copy()
        returns[failures] = delisting_return
        ladder.append(reading(returns, readings.last_price(delisting_return)))

    for step, later in enumerate(ladder[1:], start=1):
        if later.answer != ladder[0].answer:
            sentence = readings.objection(ladder[step - 1 : step + 1], "forecasts")
            answers = result.answers | {"forecasts": NOT_SHOWN}
            return replace(result, answers=answers, verdict=[*result.verdict, sentence])
    return result


def _ending_in_cash(market: Panel, horizon: int) -> np.ndarray:
    """The returns, with zeros after a stock's last, so that every target which spans that last one is counted."""
    returns = market.returns.to_numpy()
    if horizon == 1:
        return returns
    after_end = np.arange(len(returns))[:, None] - (len(returns) - idle_periods(market)[-1])
    return np.where((after_end >= 0) & (after_end < horizon) & np.isnan(returns), 0, returns)
