"""A training run's results, turned into its files and its metrics."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data import submission
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.canonical import Factors
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.baselines.suite import UNFITTED
from stiefel_torch.methods.goals.fitting import task_of
from stiefel_torch.validation.splits import IN_SAMPLE, LATER_DATES, Protocol
from stiefel_torch.validation.validation import Validation, estimate_daily, pool, summarise, verdict
from stiefel_torch.workflows.runs import storage
from stiefel_torch.workflows.runs.folder import RunFolder


class Outcome(NamedTuple):
    """One protocol's scores, the model's filters (splits, horizons, depth), and how many fits hit the step limit."""

    protocol: Protocol
    validation: Validation | None = None
    refits: Tensor | None = None
    unfinished: int = 0


def record(
    folder: RunFolder, config: TrainConfig, panel: Panel, returns: Tensor, factors: Factors, outcomes: list[Outcome]
) -> dict[str, Any]:
    """Write the model and what was held out. The result lists the protocols in the order of `outcomes`."""
    arrays = dict(zip(("A", "beta", "determined"), (each.numpy() for each in factors), strict=True))
    folder.write(storage.MODEL, storage.pack_arrays(arrays))
    if _is_submission(config):
        _write_submission(folder, arrays["A"], arrays["beta"][:, 0])
    _write_validation(folder, panel.returns, outcomes)

    protocols = {each.protocol.name: _protocol_metrics(each, config, returns) for each in outcomes}
    verdicts = [
        verdict(name.replace("_", " "), each["scores"])
        for name, each in protocols.items()
        if each["scores"] and name != IN_SAMPLE
    ]
    return {
        "verdict": verdicts or ["Nothing was held out, so these scores are no evidence of skill."],
        "notes": _notes(config, panel, outcomes),
        "protocols": protocols,
    }


def _is_submission(config: TrainConfig) -> bool:
    return config.goal != "forecast" and (config.depth, config.factors) == (submission.DEPTH, submission.FACTORS)


def _write_submission(folder: RunFolder, a: np.ndarray, beta: np.ndarray) -> None:
    folder.write(storage.SUBMISSION, submission.submission_text(a, beta))
    written, _ = submission.read_submission(folder.path / storage.SUBMISSION)
    if not (error := submission.orthonormality_error(written)) <= submission.TOLERANCE:
        (folder.path / storage.SUBMISSION).unlink()
        raise StiefelError(f"the submission as written was {error:.1e} from orthonormal, and would score -1")


def _write_validation(folder: RunFolder, returns: pd.DataFrame, outcomes: list[Outcome]) -> None:
    daily, refits = [], {}
    for protocol, validation, filters, _ in outcomes:
        if validation is None or filters is None:
            continue
        if protocol.name != IN_SAMPLE:
            refits[protocol.name] = filters.numpy()
        for method, scores in validation.scores.items():
            columns = {"protocol": protocol.name, "method": method, "date": returns.index}
            daily.append(pd.DataFrame(columns | {name: each.values for name, each in scores.items()}))
        if validation.predictions is not None:
            scored = returns.iloc[protocol.splits[0].score_days.start :]
            predictions = pd.DataFrame(validation.predictions.T.numpy(), scored.index, scored.columns)
            folder.write(storage.PREDICTIONS, storage.pack_table(predictions))
            folder.write(storage.RETURNS, storage.pack_table(scored))
    folder.write(storage.REFITS, storage.pack_arrays(refits))
    folder.write(storage.DAILY, storage.pack_table(pd.concat(daily).dropna(subset="cosine").reset_index(drop=True)))


def _protocol_metrics(outcome: Outcome, config: TrainConfig, returns: Tensor) -> dict[str, Any]:
    protocol = outcome.protocol
    metrics: dict[str, Any] = {"meaning": protocol.meaning, "splits": protocol.fingerprint, "scores": {}}
    if outcome.validation is not None and outcome.refits is not None:
        metrics["scores"] = summarise(outcome.validation, config.horizons[0], UNFITTED)
        if len(config.horizons) > 1:
            metrics["by_horizon"] = {
                str(horizon): _horizon_score(returns, config, protocol, horizon, outcome.refits[:, position])
                for position, horizon in enumerate(config.horizons)
            }
    return metrics


def _horizon_score(
    returns: Tensor, config: TrainConfig, protocol: Protocol, horizon: int, filters: Tensor
) -> dict[str, Any]:
    task, dailies = task_of(config)._replace(horizons=(horizon,)), []
    for split, weights in zip(protocol.splits, filters, strict=True):
        scorer = split.scorer(returns, task, config.market_removal)
        dailies.append(scorer.cosines(scorer.predict(weights)))
    return asdict(estimate_daily(pool(protocol.splits, dailies, returns.shape), protocol, horizon))


def _notes(config: TrainConfig, panel: Panel, outcomes: list[Outcome]) -> list[str]:
    notes = []
    if panel.summary.layout == "simulated":
        notes.append("The market is simulated, with a planted filter: these scores say nothing of real stocks.")
    if panel.summary.layout == "challenge" and config.goal == "forecast":
        notes.append("This file has the challenge's layout. For a submission, use: stiefel train challenge --data FILE")
    if config.market_removal == "none" and any(
        each.protocol.name == LATER_DATES and each.refits is not None for each in outcomes
    ):
        notes.append("The market's move is left in, as in the challenge, so a cosine also rewards market direction.")
    if panel.summary.layout == "challenge" and config.goal != "forecast" and not _is_submission(config):
        notes.append(
            f"No submission.csv: the challenge needs depth {submission.DEPTH} and {submission.FACTORS} factors."
        )
    for goal, own in (("transfer", config.transfer), ("forecast", config.forecast)):
        if goal != config.goal and own.model_dump() != type(own)().model_dump():
            notes.append(f"The [{goal}] settings were not used, since the goal is {config.goal}.")
    if config.sweep.space:
        notes.append("The [sweep] settings were not used; stiefel sweep runs them.")
    if unfinished := sum(each.unfinished for each in outcomes):
        notes.append(f"{unfinished} of the fits reached training.steps ({config.training.steps}) before converging.")
    return notes
