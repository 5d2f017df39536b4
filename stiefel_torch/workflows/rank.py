"""`stiefel rank`: read a feature table, let ranking methods compete on it, and save the run."""

import io
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from stiefel_torch.config.ranking import METHODS, RankConfig, TableSettings
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.data.tables.reading import read_ranking_table
from stiefel_torch.data.tables.table import RankingTable
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation import cluster
from stiefel_torch.validation.experiment import Experiment
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.runner import Reporter, silent
from stiefel_torch.validation.tables.dataset import TableDataset
from stiefel_torch.workflows.recording import recording
from stiefel_torch.workflows.runs.storage import HISTORY

_ROW_GROUP = 10_000_000  # values of the history that are written at a time


def rank(
    config: RankConfig, out: Path | None, scheduler: str | None = None, report: Reporter = silent
) -> tuple[Path, Result]:
    """Carry out or resume a backtest. Returns the run's folder and its result."""
    classes = {name: METHODS[name] for name in config.methods}  # one whose libraries are missing is refused now
    cluster.check(scheduler)
    report("reading", 0, 1)
    dataset = TableDataset(open_table(config), config, config.data.path)
    experiment = Experiment("rank", dataset, {name: method(dataset.config) for name, method in classes.items()})
    with recording(out, experiment.kind, dataset.config, dataset.fingerprint(), report, scheduler) as run:
        run.folder.write(HISTORY, _history(dataset.table, config.table))  # first, while memory holds little else
        return run.finish(run.run(experiment))


def open_table(config: RankConfig) -> RankingTable:
    """Read the config's table, or simulate one if it names none."""
    if config.data.path is None and not config.table.is_challenge:
        raise StiefelError(f"this config needs --data FILE: a table with the column {config.table.target!r}")
    return read_ranking_table(config.data.path or simulated_table(seed=config.seed), config.table, config.data)


def _history(table: RankingTable, settings: TableSettings) -> bytes:
    """The table as Parquet, for `predict` to refit from."""
    step, content = max(1, len(table.periods) * _ROW_GROUP // table.cells), io.BytesIO()
    frames = (
        table.training_frame(table.periods[start : start + step], settings)
        for start in range(0, len(table.periods), step)
    )
    parts = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(parts)
    with parquet.ParquetWriter(content, first.schema, use_dictionary=False, write_statistics=False) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part)
    return content.getvalue()
