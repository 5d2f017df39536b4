"""TensorBoard events."""

import textwrap
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from stiefel_torch.config.base import flatten
from stiefel_torch.workflows.runs.folder import EVENTS


class Board:
    """Writes under RUN/tensorboard. Each `series` is a subfolder, so one tag's series share a chart.

    Events are written as they happen, by the calling thread: a watcher sees each at once, and a full disk is an
    ordinary error.
    """

    def __init__(self, run: Path) -> None:
        self._root = run / EVENTS
        self._writers: dict[str, RecordWriter] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for series in list(self._writers):
            self.close(series)

    def scalar(self, tag: str, value: float, step: int, series: str = "") -> None:
        self._write(series, summary=summary.scalar(tag, value), step=step)

    def image(self, tag: str, pixels: np.ndarray, step: int) -> None:
        """`pixels` is (height, width, 3) in uint8."""
        self._write("", summary=summary.image(tag, pixels, dataformats="HWC"), step=step)

    def text(self, tag: str, text: str) -> None:
        """Indented, so that Markdown shows it as it is."""
        self._write("", summary=summary.text(tag, textwrap.indent(text, "    ")))

    def hparams(self, settings: Mapping[str, Any], scores: Mapping[str, float | None], series: str = "") -> None:
        """A row of the HParams table. Nested `settings` get dotted names."""
        given = {key: value for key, value in flatten(settings).items() if value is not None}
        row = {key: value if isinstance(value, int | float) else str(value) for key, value in given.items()}
        known = {tag: score for tag, score in scores.items() if score is not None}
        # With no experiment summary, TensorBoard takes its columns from all runs and not only from the first.
        _, start, end = summary.hparams(row, known)
        self._write(series, summary=start)
        for tag, score in known.items():
            self.scalar(tag, score, 0, series)
        self._write(series, summary=end)

    def close(self, series: str) -> None:
        self._writers.pop(series).close()

    def _write(self, series: str, **fields: Any) -> None:
        if series not in self._writers:
            (self._root / series).mkdir(parents=True, exist_ok=True)
            path = self._root / series / f"events.out.tfevents.{time.time_ns()}"
            self._writers[series] = RecordWriter(path.open("wb"))
            self._write(series, file_version="brain.Event:2")
        self._writers[series].write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._writers[series].flush()
