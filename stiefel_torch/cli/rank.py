"""Ranking runs, in the terminal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stiefel_torch.cli.display import interval, number, progress, say, show_table
from stiefel_torch.cli.results import show_verdict
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.validation.significance import Estimate


def run(config: RankConfig, out: Path | None, scheduler: str | None) -> None:
    """Carry out a backtest, and print its leaderboard."""
    from stiefel_torch.workflows import rank

    with progress() as report:
        folder, result = rank.run(config, out, scheduler, report)
    metrics = result.details
    guided = metrics["protocol"] == "same_period"
    rows = [
        [
            *_scores(entry),
            interval(Estimate(**entry["behind"])),
            number(entry["final_score"], ".2f"),
            f"{entry['seconds']:.1f}",
        ]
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
    )
    show_verdict(folder, result)


def _scores(entry: Mapping[str, Any]) -> list[str]:
    return [entry["method"], *(interval(Estimate(**entry[metric])) for metric in ("spearman", "ndcg"))]
