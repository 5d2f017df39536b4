"""Finished training runs, in the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from stiefel_torch.cli.display import interval, number, say, show_table
from stiefel_torch.errors import StiefelError
from stiefel_torch.workflows.runs.folder import SavedRun

_PROTOCOLS = ("later_dates", "other_stocks", "in_sample")
_TRIALS_SHOWN = 5


def show_run(run: SavedRun) -> None:
    from stiefel_torch.data.panel import Summary

    metrics = run.metrics
    say(*Summary(**metrics["data"]).lines(), "")
    if "sweep" in metrics:
        _show_trials(metrics["sweep"])
    say(f"Goal: {metrics['goal']}. {_training(metrics['training'])}", "")
    protocols = metrics["protocols"]
    show_table(
        ["", "mean cosine", "IR", ">0", "rank IC", "IR", "model's edge"],
        [
            [[_title(name)], *(_row(method, scores) for method, scores in protocol["scores"].items())]
            for name, protocol in protocols.items()
            if protocol["scores"]
        ],
    )
    say("", *(f"{_title(name)}: {protocol['meaning']}" for name, protocol in protocols.items()))
    say("±: 95% interval. IR: mean over standard deviation. >0: share of periods. Edge: the paired difference.")
    for name, protocol in protocols.items():
        if "by_horizon" in protocol and name != "in_sample":
            scores = ", ".join(f"{horizon}: {interval(score)}" for horizon, score in protocol["by_horizon"].items())
            say(f"{_title(name)}, mean cosine by horizon: {scores}")
    say("", *metrics["verdict"], *metrics["notes"], "", f"Saved in {run.path}")
    if run.has("submission.csv"):
        say(f"Submission, read back and checked: {run.path / 'submission.csv'}")


def show_comparison(runs: Sequence[SavedRun]) -> None:
    if ranking := [run for run in runs if run.kind == "rank"]:
        if len(ranking) < len(runs):
            raise StiefelError(f"{ranking[0].path} is a ranking run, whose scores do not compare with a training run's")
        from stiefel_torch.cli.rank import compare

        compare(runs)
        return
    metrics = [run.metrics for run in runs]
    rows = [
        [str(run.path), f"{run.kind}, {own['goal']}", *(_own_score(own["protocols"][name]) for name in _PROTOCOLS)]
        for run, own in zip(runs, metrics, strict=True)
    ]
    show_table(["mean cosine", "", *map(_title, _PROTOCOLS)], [rows])
    say("", "Each score holds out what its column names; in sample holds out nothing.")
    for run, own in zip(runs[1:], metrics[1:], strict=True):
        if differences := _differences(runs[0], metrics[0], run, own):
            say(f"{run.path} and {runs[0].path} are not like for like: they differ in {', '.join(differences)}.")
        else:
            say(f"{run.path} has the same data and splits as {runs[0].path}.")
        if changed := changed_settings(runs[0], run):
            say(f"  Its settings: {changed}")


def changed_settings(first: SavedRun, second: SavedRun) -> str:
    from stiefel_torch.config.base import flatten

    before = flatten(first.config)
    return _settings({key: value for key, value in flatten(second.config).items() if before.get(key) != value})


def _differences(first: SavedRun, ours: Mapping[str, Any], second: SavedRun, theirs: Mapping[str, Any]) -> list[str]:
    if first.manifest["data_hash"] != second.manifest["data_hash"]:
        return ["their data"]
    found = [
        f"the splits of {name.replace('_', ' ')}"
        for name in _PROTOCOLS
        if ours["protocols"][name]["splits"] != theirs["protocols"][name]["splits"]
    ]
    if first.config["min_history"] != second.config["min_history"]:
        found.append("which stocks are scored")
    return found + [
        words for key, words in (("market", "market removal"), ("horizon", "horizon")) if ours[key] != theirs[key]
    ]


def _title(protocol: str) -> str:
    return protocol.replace("_", " ").capitalize()


def _own_score(protocol: Mapping[str, Any]) -> str:
    return next((interval(scores["cosine"]) for scores in protocol["scores"].values()), "not run")


def _row(method: str, scores: Mapping[str, Any]) -> list[str]:
    cosine, rank_ic = scores["cosine"], scores["rank_ic"]
    return [
        f" {method}",
        interval(cosine),
        number(cosine["information_ratio"], ".2f"),
        number(cosine["positive"], ".0%"),
        number(rank_ic["mean"]),
        number(rank_ic["information_ratio"], ".2f"),
        interval(scores.get("cosine_edge")),
    ]


def _training(training: Mapping[str, Any]) -> str:
    if "draws" in training:
        return f"The model is the random search: draw {training['winner']} of {training['draws']} won, counting from 0."
    return f"Training stopped after {training['steps']} steps: {training['reason']}."


def _settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}" for key, value in settings.items()
    )


def _show_trials(sweep: Mapping[str, Any]) -> None:
    scored = sorted((each for each in sweep["results"] if each["error"] is None), key=lambda each: -each["score"])
    failed = [each for each in sweep["results"] if each["error"] is not None]
    rows = [[f"{each['trial']}: {_settings(each['settings'])}", number(each["score"])] for each in scored]
    show_table([f"The best of {sweep['trials']} trials", "selection score"], [rows[:_TRIALS_SHOWN]])
    say("The winner was picked by this score, which therefore flatters it. Its own score is below.")
    say(
        *(
            f"Trial {each['trial']} ({_settings(each['settings'])}) failed: {each['error']}"
            for each in failed[:_TRIALS_SHOWN]
        )
    )
    if len(failed) > _TRIALS_SHOWN:
        say(f"{len(failed)} trials failed in all; metrics.json lists them.")
    say("")
