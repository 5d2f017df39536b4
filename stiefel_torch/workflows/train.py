"""`stiefel train` and `stiefel baseline`: read, split, fit, score, record."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.canonical import Factors
from stiefel_torch.engine.device import choose_device
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.baselines.random_search import Search
from stiefel_torch.methods.baselines.suite import RANDOM_SEARCH, Baselines
from stiefel_torch.methods.goals.fitting import Fit, Job, check_size, fit_many, succeeded, task_of
from stiefel_torch.methods.goals.fitting import Snapshot as Progress
from stiefel_torch.validation import splits
from stiefel_torch.validation.splits import IN_SAMPLE, LATER_DATES, OTHER_STOCKS, Protocol
from stiefel_torch.validation.validation import validate
from stiefel_torch.workflows.inputs import Reporter, as_tensor, load_panel, saved_start
from stiefel_torch.workflows.record import Outcome, record
from stiefel_torch.workflows.runs.board import Board
from stiefel_torch.workflows.runs.folder import RunFolder, claim, to_toml
from stiefel_torch.workflows.runs.storage import table_hash
from stiefel_torch.workflows.watching import Curve, log_pictures

MODEL_NAME = "stiefel"
_VALUES_AT_ONCE = 2**23  # a fold is a copy of the panel, so only so many are cut at a time


class Session(NamedTuple):
    """What every stage of one run needs. `kind` is "baseline" if the random search stands in for the model."""

    kind: str
    config: TrainConfig
    panel: Panel
    returns: Tensor
    report: Reporter


def run(kind: str, config: TrainConfig, out: Path | None, report: Reporter) -> Path:
    """Carry out a "train" or "baseline" run, and return its folder."""
    session = open_session(kind, config, report)
    config, returns, task = session.config, session.returns, task_of(session.config)
    held_out = [
        splits.stock_folds(returns, task, config.validation, config.seed),
        splits.walk_forward(returns, task, config.validation),
    ]
    with claim(out, kind, config, table_hash(session.panel.returns)) as folder, Board(folder.path) as board:
        folder.finish(train_and_record(session, held_out, folder, board))
    return folder.path


def open_session(kind: str, config: TrainConfig, report: Reporter) -> Session:
    """Read the data, and refuse what cannot work before any folder is made."""
    choose_device(config.device, 0)
    saved_start(config)
    report("reading", 0, 1)
    panel = load_panel(config)
    if kind == "baseline":
        changes: dict[str, Any] = {"horizons": config.horizons[:1]}
        if panel.summary.layout == "challenge" and "goal" not in config.model_fields_set:
            changes["goal"] = "transfer"  # the organisers' own benchmark, with the market left in
        config = config.model_copy(update=changes)
    returns = as_tensor(panel.returns)
    check_size(returns, config)
    return Session(kind, config, panel, returns, report)


def lead_protocol(config: TrainConfig) -> str:
    return {"forecast": LATER_DATES, "transfer": OTHER_STOCKS, "in_sample": IN_SAMPLE}[config.goal]


def train_and_record(session: Session, held_out: list[Protocol], folder: RunFolder, board: Board) -> dict[str, Any]:
    """Fit on all the data and inside each split of `held_out`, write the results, and return the metrics."""
    config, lead = session.config, lead_protocol(session.config)
    board.text("config", to_toml(config))
    baselines = Baselines(config, task_of(config))
    whole, search, fit = _evaluate(session, splits.in_sample(session.returns, task_of(config)), baselines, board, True)
    if fit is None:
        factors = Factors(search.a, search.beta[:, None], torch.zeros(config.factors, dtype=torch.bool))
        training = {"draws": len(search.scores), "winner": int(search.scores.argmax())}
        for step, best in enumerate(search.scores.cummax(0).values.tolist()):
            board.scalar("best_cosine_by_draw", best, step, "training")
    else:
        factors, training = fit.factors, fit.stop._asdict()
        log_pictures(board, factors, config.horizons, fit.stop.steps)

    outcomes, drawn = [whole], False
    for protocol in sorted(held_out, key=lambda each: each.name != lead):
        outcome = Outcome(protocol)
        if protocol.splits:
            try:
                outcome, drawn = _evaluate(session, protocol, baselines, board, not drawn)[0], True
            except StiefelError as error:
                outcome = Outcome(Protocol(protocol.name, f"not run: in one of its splits, {error}."))
        outcomes.append(outcome)
    outcomes.sort(key=lambda each: (each.protocol.name != lead, each.protocol.name == IN_SAMPLE))

    session.report("saving", 0, 1)
    metrics = {
        "kind": session.kind,
        "goal": config.goal,
        "market": config.market_removal,
        "horizon": config.horizons[0],
        "data": asdict(session.panel.summary),
        "training": training,
        **record(folder, config, session.panel, session.returns, factors, outcomes),
    }
    scores = {
        f"score/{name}": next(iter(each["scores"].values()))["cosine"]["mean"]
        for name, each in metrics["protocols"].items()
        if each["scores"]
    }
    board.hparams({"kind": session.kind, **config.model_dump(exclude={"sweep", "report", "needs_data"})}, scores)
    return metrics


def _evaluate(
    session: Session, protocol: Protocol, baselines: Baselines, board: Board, draw_curve: bool
) -> tuple[Outcome, Search, Fit | None]:
    """Fit the baselines and the model in each split, and score them. The search and fit are the last split's."""
    config, returns, title = session.config, session.returns, protocol.name.replace("_", " ")
    filters = []
    for done, split in enumerate(protocol.splits):
        session.report(f"{title}: baselines", done, len(protocol.splits))
        own, search = baselines.fit(split.training(returns))
        filters.append(own)
    fits: list[Fit] = []
    refits = torch.stack([own[RANDOM_SEARCH] for own in filters])[:, None]
    if session.kind != "baseline":
        fits = _fit(session, protocol, Curve(board, returns, config, protocol, refits[:, 0]) if draw_curve else None)
        refits = torch.stack([fit.filters for fit in fits])
        filters = [{MODEL_NAME: weights[0], **own} for weights, own in zip(refits, filters, strict=True)]
    session.report(f"{title}: scoring", 0, 1)
    validation = validate(returns, task_of(config), config.market_removal, protocol, filters)
    unfinished = sum(fit.stop.reason != "converged" for fit in fits)
    return Outcome(protocol, validation, refits, unfinished), search, fits[-1] if fits else None


def _fit(session: Session, protocol: Protocol, curve: Curve | None) -> list[Fit]:
    config, count = session.config, len(protocol.splits)
    # A saved run may have seen what a split holds out, so only the fit on all the data starts from one.
    start = saved_start(config) if protocol.name == IN_SAMPLE else None
    fits: list[Fit] = []

    def watch(positions: Sequence[int], progress: Progress) -> None:
        session.report(f"{protocol.name.replace('_', ' ')}: training, step {progress.step}", len(fits), count)
        if curve is not None:
            curve.watch([len(fits) + position for position in positions], progress)

    # Walk-forward refits go one by one, so that not even a batch's rounding depends on later data.
    at_once = 1 if protocol.name == LATER_DATES else max(1, _VALUES_AT_ONCE // session.returns.numel())
    while len(fits) < count:
        cuts = protocol.splits[len(fits) : len(fits) + at_once]
        for result in fit_many([Job(split.training(session.returns), config, start) for split in cuts], watch):
            fits.append(succeeded(result))
            if curve is not None:
                curve.finish(len(fits) - 1, fits[-1])
    return fits
