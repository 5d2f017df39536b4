"""Running an experiment in a run folder, with TensorBoard."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stiefel_torch.config.base import Section
from stiefel_torch.validation.experiment import Experiment
from stiefel_torch.validation.result import Result
from stiefel_torch.validation.runner import Reporter, Runner
from stiefel_torch.workflows.runs import record
from stiefel_torch.workflows.runs.board import Board
from stiefel_torch.workflows.runs.curves import Curves, draw_result
from stiefel_torch.workflows.runs.folder import RunFolder, claim, to_toml


@dataclass(frozen=True)
class Recording:
    """An unfinished run: its folder, its TensorBoard events, and the runner that keeps its finished tasks there."""

    folder: RunFolder
    board: Board
    runner: Runner

    def run(self, experiment: Experiment) -> Result:
        """Carry out `experiment`, and draw it as it goes."""
        self.board.text("config", to_toml(experiment.dataset.config))
        result = experiment.run(self.runner, Curves.maker(self.board, experiment))
        draw_result(self.board, experiment, result)
        return result

    def finish(self, result: Result) -> tuple[Path, Result]:
        """Save `result`, and mark the run as finished. Returns its folder and the result."""
        self.runner.report("saving", 0, 1)
        record.finish(self.folder, result)
        return self.folder.path, result


@contextmanager
def recording(
    out: Path | None,
    kind: str,
    config: Section,
    data_hash: str,
    report: Reporter,
    scheduler: str | None = None,
    inputs_hash: str = "",
) -> Iterator[Recording]:
    """Hold the folder `out`, or a new one. An unfinished run of the same kind, config and data is resumed."""
    with claim(out, kind, config, data_hash, inputs_hash) as folder, Board(folder.path) as board:
        yield Recording(folder, board, Runner(scheduler, folder, report))
