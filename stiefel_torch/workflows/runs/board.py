"""TensorBoard events."""

import textwrap
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch.utils.tensorboard import SummaryWriter, summary

from stiefel_torch.config.base import flatten
from stiefel_torch.errors import writing
from stiefel_torch.workflows.runs.folder import EVENTS


class Board:
    """Writes under RUN/tensorboard, as things happen. Each `series` is a subfolder, so a tag's series share a chart."""

    def __init__(self, run: Path) -> None:
        self._root = run / EVENTS
        self._writers: dict[str, SummaryWriter] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as closing:  # closes all, even if one fails
            for series in self._writers:
                closing.callback(self.close, series)

    def scalar(self, tag: str, value: float, step: int, series: str = "") -> None:
        with self._writer(series) as writer:
            writer.add_scalar(tag, value, step)

    def image(self, tag: str, pixels: np.ndarray, step: int) -> None:
        """`pixels` is (height, width, 3) in uint8."""
        with self._writer("") as writer:
            writer.add_image(tag, pixels, step, dataformats="HWC")

    def text(self, tag: str, text: str) -> None:
        """Indented, so that Markdown shows it as it is."""
        with self._writer("") as writer:
            writer.add_text(tag, textwrap.indent(text, "    "))

    def hparams(self, settings: Mapping[str, Any], scores: Mapping[str, float | None], series: str = "") -> None:
        """A row of the HParams table. Nested `settings` get dotted names."""
        given = {key: value for key, value in flatten(settings).items() if value is not None}
        row = {key: value if isinstance(value, int | float) else str(value) for key, value in given.items()}
        known = {tag: score for tag, score in scores.items() if score is not None}
        # `add_hparams` also writes an experiment summary, and TensorBoard then shows only the first run's columns.
        _, start, end = summary.hparams(row, known)
        with self._writer(series) as writer:
            writer.file_writer.add_summary(start)
            for tag, score in known.items():
                writer.add_scalar(tag, score, 0)
            writer.file_writer.add_summary(end)

    def close(self, series: str) -> None:
        with writing(self._root / series):
            self._writers.pop(series).close()

    @contextmanager
    def _writer(self, series: str) -> Iterator[Any]:
        with writing(self._root / series):
            if series not in self._writers:
                self._writers[series] = SummaryWriter(str(self._root / series))
            yield self._writers[series]
