"""`stiefel report`: one self-contained page from a run's saved files."""

import io
from collections.abc import Sequence
from pathlib import Path

from stiefel_torch.config.loading import parse_overrides, with_changes
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.errors import StiefelError
from stiefel_torch.workflows.runs.folder import SavedRun, write_atomically

REPORT = "report.html"


def write_report(run: SavedRun, overrides: Sequence[str] = ()) -> Path:
    """Write RUN/report.html, by the run's own `[report]` settings as changed by `overrides`. Nothing is refitted."""
    page = _ranking(run, overrides) if run.kind == "rank" else _training(run, overrides)
    write_atomically(run.path / REPORT, page)
    return run.path / REPORT


def _training(run: SavedRun, overrides: Sequence[str]) -> str:
    changes = parse_overrides(overrides, only=("report",))
    settings = TrainConfig.parse(with_changes({"report": run.config["report"]}, changes)).report
    from stiefel_torch.report.training import training_page

    return training_page(run, settings)


def _ranking(run: SavedRun, overrides: Sequence[str]) -> str:
    if overrides:
        raise StiefelError(f"--set {overrides[0]} has no effect: the report of a ranking run has no settings")
    import pandas as pd

    from stiefel_torch.report.ranking import ranking_page
    from stiefel_torch.workflows.runs.storage import BETAS, LOADINGS, SCORES

    names = [name for name in (SCORES, LOADINGS, BETAS) if run.has(name)]
    return ranking_page(run, *(pd.read_csv(io.BytesIO(run.read(name)), converters={"period": str}) for name in names))
