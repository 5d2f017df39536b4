"""Ranking runs, in the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stiefel_torch.cli.display import interval, number, progress, say, show_table
from stiefel_torch.cli.results import changed_settings
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.workflows.runs.folder import SavedRun

if TYPE_CHECKING:
    import pandas as pd


def run(config: RankConfig, out: Path | None, scheduler: str | None) -> None:
    """Carry out a backtest, and print its leaderboard."""
    from stiefel_torch.workflows import rank

    with progress() as report:
        folder = rank.run(config, out, scheduler, report)
    metrics = SavedRun.open(folder).metrics
    guided = metrics["protocol"] == "same_period"
    rows = [
        [*_scores(entry), interval(entry["behind"]), number(entry["final_score"], ".2f"), f"{entry['seconds']:.1f}"]
        + [entry["guide_rows"]] * guided
        for entry in metrics["leaderboard"]
    ]
    say(*metrics["data"]["lines"], "")
    show_table(["method", "Spearman", "NDCG", "behind", "final", "CPU s"] + ["guide"] * guided, [rows])
    say(
        "",
        "±: the 95% interval. Behind: the paired gap in Spearman to the first. Final: the challenge's mean of four "
        "ranks, lower is better." + " Guide: whether a method fits on the guide rows or selects with them." * guided,
        *metrics["held_out"],
        "",
        *metrics["verdict"],
        "",
        f"Saved in {folder}",
    )


def predict(saved: SavedRun, data_path: Path, overrides: Sequence[str]) -> "pd.DataFrame":
    """The ranking of the data's last period. Notes go to standard error."""
    from stiefel_torch.workflows import rank_predict

    ranking, notes = rank_predict.predict(saved, data_path, overrides)
    say(*notes, stderr=True)
    return ranking


def compare(runs: Sequence[SavedRun]) -> None:
    """Each run's leaderboard, and whether the runs are like for like."""
    sections = [
        [[f"{each.path} ({each.metrics['protocol']})"], *map(_scores, each.metrics["leaderboard"])] for each in runs
    ]
    show_table(["", "Spearman", "NDCG"], sections)
    say("", "strict holds out later periods. same_period holds out only other stocks, and is not a forecast.")
    first = runs[0]
    for other in runs[1:]:
        if differences := [name for name, value in _terms(other).items() if value != _terms(first)[name]]:
            say(f"{other.path} and {first.path} are not like for like: they differ in {', '.join(differences)}.")
        else:
            say(f"{other.path} has the same data, protocol and scored rows as {first.path}.")
        if changed := changed_settings(first, other):
            say(f"  Its settings: {changed}")


def _terms(saved: SavedRun) -> dict[str, str]:
    metrics = saved.metrics
    return {
        "their data": saved.manifest["data_hash"],
        "their protocol": metrics["protocol"],
        "the scored rows": metrics["scored_rows_hash"],
    }


def _scores(entry: Mapping[str, Any]) -> list[str]:
    return [entry["method"], interval(entry["spearman"]), interval(entry["ndcg"])]
