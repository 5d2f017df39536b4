"""`stiefel rank`: read a table, run the backtest's refits, score them and record the run."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from stiefel_torch.config.ranking import RankConfig, TableSettings
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.data.tables.reading import read_ranking_table
from stiefel_torch.data.tables.table import RankingTable
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.result import SCORES, Result
from stiefel_torch.validation.tables.results import METRICS, result_of
from stiefel_torch.validation.tables.study import Forecasts, Refit, Study, built_in, run_refit
from stiefel_torch.validation.tables.wording import SIMULATED_NOTE
from stiefel_torch.workflows.inputs import Reporter
from stiefel_torch.workflows.parallel import check_scheduler, run_tasks
from stiefel_torch.workflows.runs import record
from stiefel_torch.workflows.runs.board import Board
from stiefel_torch.workflows.runs.folder import RunFolder, claim, resolved, to_toml
from stiefel_torch.workflows.runs.storage import HISTORY, pack_arrays, unpack_arrays

_SIMULATED = "the built-in simulated table"
_ROW_GROUP = 10_000_000  # values of the history that are written at a time


def run(config: RankConfig, out: Path | None, scheduler: str | None, report: Reporter) -> tuple[Path, Result]:
    """Carry out or resume a backtest, and return its folder and its result."""
    makers = built_in(config.methods)
    check_scheduler(scheduler)
    study = Study.of(load_table(config), config, makers)
    with claim(out, "rank", study.config, study.table.fingerprint()) as folder:
        folder.write(HISTORY, _history(study.table, config.table))  # first, while memory holds little else
        forecasts, total = dict(_kept(study, folder)), len(study.refits())
        waiting = [refit for refit in study.refits() if refit not in forecasts]
        report("refits", len(forecasts), total)
        for refit, found in run_tasks(run_refit, study, waiting, scheduler, study.seconds_to_share(len(waiting))):
            folder.keep(_file(study, refit), _packed(found))
            forecasts[refit] = found
            report("refits", len(forecasts), total)
        result = result_of(study, forecasts, config.data.path or _SIMULATED)
        result.config = resolved(study.config)
        if config.data.path is None:
            result.notes.append(SIMULATED_NOTE)
        _draw(study.config, result, folder.path)
        record.finish(folder, result)
    return folder.path, result


def load_table(config: RankConfig) -> RankingTable:
    """The config's table, or the simulated one if it names none."""
    if config.data.path is None and not config.table.is_challenge:
        raise StiefelError(f"this config needs --data FILE: a table with the column {config.table.target!r}")
    return read_ranking_table(config.data.path or simulated_table(seed=config.seed), config.table, config.data)


def _history(table: RankingTable, settings: TableSettings) -> bytes:
    """The table as Parquet, for `predict` to refit from."""
    step, content = max(1, len(table.periods) * _ROW_GROUP // table.cells), io.BytesIO()
    parts = (
        pa.Table.from_pandas(table.training_frame(table.periods[start : start + step], settings), preserve_index=False)
        for start in range(0, len(table.periods), step)
    )
    first = next(parts)
    with parquet.ParquetWriter(content, first.schema, use_dictionary=False, write_statistics=False) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part)
    return content.getvalue()


def _file(study: Study, refit: Refit) -> str:
    return f"tasks/{refit.method}/{study.splits[refit.split].score_periods.start:04}.safetensors"


def _packed(found: Forecasts) -> bytes:
    choices = np.frombuffer(json.dumps(found.choices).encode(), np.uint8)
    return pack_arrays({"scores": found.scores, "choices": choices, "seconds": found.seconds} | found.arrays)


def _kept(study: Study, folder: RunFolder) -> Iterator[tuple[Refit, Forecasts]]:
    """What an interrupted run has finished, and is still undamaged."""
    for refit in study.refits():
        if (content := folder.kept(_file(study, refit))) is not None:
            arrays = unpack_arrays(content)
            scores, choices, seconds = (arrays.pop(name) for name in ("scores", "choices", "seconds"))
            yield refit, Forecasts(scores, json.loads(choices.tobytes()), seconds, arrays)


def _draw(config: RankConfig, result: Result, path: Path) -> None:
    """One series for each method: its scores by predicted period, and its row of the HParams table."""
    with Board(path) as board:
        board.text("config", to_toml(config))
        for method, scores in result.tables[SCORES].groupby("method", sort=False):
            for metric in METRICS:
                for step, value in scores[metric].reset_index(drop=True).dropna().items():
                    board.scalar(f"period/{metric}", value, step, method)
        for entry in result.details["leaderboard"]:
            settings = {"kind": "rank", "method": entry["method"], **config.model_dump(exclude={"methods"})}
            board.hparams(settings, {f"score/{metric}": entry[metric]["mean"] for metric in METRICS}, entry["method"])
