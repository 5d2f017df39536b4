"""What a reader of a run should know, beside its verdict."""

from stiefel_torch.config.model import GOALS
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.training import HEADS
from stiefel_torch.data import submission
from stiefel_torch.data.panel import Panel
from stiefel_torch.methods.ensemble.models import HEAD_NOT_SAVED, lacks_its_head
from stiefel_torch.validation.dataset import Outcome
from stiefel_torch.validation.splits import IN_SAMPLE, LATER_DATES

_FOR_CHANNELS_TOO = {"whitening", "noise_edge"}  # of the [forecast] table


def makes_submission(config: TrainConfig) -> bool:
    """Whether the model is one that the challenge takes."""
    right_size = (config.depth, config.factors) == (submission.DEPTH, submission.FACTORS)
    return right_size and GOALS[config.goal].protocol != LATER_DATES


def notes_on(panel: Panel, config: TrainConfig, outcome: Outcome, market: str) -> list[str]:
    """`market` says how its move was removed from the scores."""
    notes = []
    if panel.summary.layout == "simulated":
        notes.append("The market is simulated, with a planted effect: these scores say nothing of real stocks.")
    if panel.summary.layout == "challenge" and GOALS[config.goal].protocol == LATER_DATES:
        notes.append("This file has the challenge's layout. For a submission, use: stiefel train challenge --data FILE")
    elif panel.summary.layout == "challenge" and not makes_submission(config):
        notes.append(
            f"No submission.csv: the challenge needs depth {submission.DEPTH} and {submission.FACTORS} factors."
        )
    if market == "none" and LATER_DATES in outcome.refits:
        notes.append("The market's move is left in, as in the challenge, so a cosine also rewards market direction.")
    for goal, table in (("transfer", config.transfer), ("forecast", config.forecast)):
        unused = set(table.model_dump(exclude_defaults=True))
        if config.uses_channels(panel.fields):
            unused -= _FOR_CHANNELS_TOO if goal == "forecast" else set()
        elif goal == config.goal:
            continue
        if unused:
            keys = ", ".join(sorted(unused))
            notes.append(f"These [{goal}] settings were not used, being for that goal's plain filter: {keys}.")
    if config.sweep.space:
        notes.append("The [sweep] settings were not used; stiefel sweep runs them.")
    has_own_head = config.head not in HEADS.built_in and IN_SAMPLE in outcome.refits
    if has_own_head and lacks_its_head(outcome.methods[outcome.model].arrays()):
        notes.append(HEAD_NOT_SAVED)
    fits = [refit for refits in outcome.refits.values() for refit in refits[outcome.model]]
    if unfinished := sum(fit.training.get("reason") == "step limit" for fit in fits):
        notes.append(f"{unfinished} of the fits reached training.steps ({config.training.steps}) before converging.")
    return notes
