"""Ways for later data to reach a prediction, which no split can close."""

from dataclasses import replace

import numpy as np

from stiefel_torch.data.files.names import BARS
from stiefel_torch.data.panel import Panel
from stiefel_torch.maths.cross_section import cosine, demean
from stiefel_torch.methods.ready import ReadyScores
from stiefel_torch.methods.user import UserModel
from stiefel_torch.validation.dataset import Outcome
from stiefel_torch.validation.readings import YES, side_of
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.significance import estimate
from stiefel_torch.validation.splits import LATER_DATES, Split

_UNBELIEVABLE_IC = 0.8  # a good signal has 0.05
_SUSPECT_IC = 0.3  # for scores that nothing else can check: what one later day gives in a sum of ten
_WELL_COVERED = 0.95


def with_leaks_noted(result: Result, panel: Panel, outcome: Outcome) -> Result:
    """`result` with a sentence on each model that may know the dates it was scored on. The judged one gets no `yes`."""
    source = " or ".join(repr(name) for name in panel.fields if name not in BARS)
    for name, method in outcome.methods.items():
        if isinstance(method, ReadyScores):
            result = _with_ready_scores_noted(result, name)
        if not isinstance(method, UserModel):
            continue
        if method.ignores_its_data(panel):
            note = f"{name!r} does not predict from the data given, so it could not be checked for look-ahead."
            result = replace(result, verdict=[*result.verdict, note])
            source = "the model's signal" if name == result.model else source
        elif _was_fitted_before(method, panel, outcome.protocols[LATER_DATES].splits[0]):
            note = (
                f"The scores of {name!r} are no evidence: it predicts the held-out dates before any fit, from numbers "
                "that it already holds. Pass a model that has not been fitted."
            )
            is_judged = name == result.model
            result = result.with_caveats(note) if is_judged else replace(result, verdict=[*result.verdict, note])

    _, ic = result.protocols[LATER_DATES].leading(result.model, "ic")
    if source and (ic.mean or 0) > _UNBELIEVABLE_IC:
        return result.with_caveats(f"No forecast is so close to its target: {source} seems to hold a later return.")
    return result


def _with_ready_scores_noted(result: Result, name: str) -> Result:
    """Scores that were made elsewhere can be checked only by how good they are, and by the dates that they cover."""
    is_covered = result.predictions[name].notna().any(axis=1)
    note = f"{name!r} was made elsewhere, so it could not be checked for look-ahead."
    result = replace(result, notes=[*result.notes, note])
    if is_covered.mean() < _WELL_COVERED:
        gaps = (
            f"{name!r} has scores on only {is_covered.sum():,} of the {len(is_covered):,} tested periods, and earns "
            "nothing on the others; validation.test_from and data.end choose the periods."
        )
        result = replace(result, verdict=[*result.verdict, gaps])
    ics = result.series(LATER_DATES, "ic")[name]
    if abs(ic := ics[is_covered[ics.index]].mean()) > _SUSPECT_IC:
        note = (
            f"No real forecast has an IC of {ic:.2f}, so {name!r} seems to hold a later return. Date each score by the "
            "close at which it was known."
        )
        return result.with_caveats(note) if name == result.model else replace(result, verdict=[note, *result.verdict])
    return result


def _was_fitted_before(model: UserModel, panel: Panel, first: Split) -> bool:
    """Whether it came with a memory that predicts the scored dates, and that a fit does not erase."""
    predicted = model.predictions_from_memory(panel)
    if predicted is None:
        return False
    settings = model.settings
    returns = panel.returns.rolling(settings.horizons[0]).sum().shift(1 - settings.delay - settings.horizons[0])
    ics = cosine(demean(predicted), demean(returns.to_numpy()))[first.score_periods.start :]
    if side_of(estimate(np.nan_to_num(ics), settings.horizons[0])) != YES:
        return False
    return not model.learns_as_if_new(panel.cut(first.fit_periods), panel)
