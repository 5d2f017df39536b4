"""A Result as the files of a run, and back."""

import io
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stiefel_torch.data.panel import Panel, Summary
from stiefel_torch.data.text import csv_text
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.result import Evidence, Lazy, Result
from stiefel_torch.workflows.runs import storage
from stiefel_torch.workflows.runs.folder import RunFolder, SavedRun

_FIELD = "field:"

Content: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray]


def finish(folder: RunFolder, result: Result) -> None:
    """Write all of `result`, and mark the run as finished."""
    with ThreadPoolExecutor(2) as threads:  # one packs while the other waits for the disk
        list(threads.map(lambda file: folder.write(file[0], _packed(*file)), _files(result).items()))
    folder.finish(
        {
            "kind": result.kind,
            "model": result.model,
            "metric": result.metric,
            "answers": result.answers,
            "verdict": result.verdict,
            "notes": result.notes,
            **result.details,
            "protocols": {name: each.to_json() for name, each in result.protocols.items()},
            "books": None if result.books is None else result.books.to_json(),
            "predicted": list(result.predictions),
            "tables": list(result.tables),
        }
    )


def load(run: SavedRun) -> Result:
    """The Result of a finished run, of any format. Large tables are read when they are first used."""
    if run.manifest["format"] == 1:
        from stiefel_torch.workflows.runs.format_1 import migrated

        return migrated(run)
    saved = run.metrics
    model, books = saved.pop("model"), saved.pop("books")
    series, positions = (
        read_table(run, name) if run.has(name) else None for name in (storage.BOOKS, storage.POSITIONS)
    )
    return Result(
        kind=saved.pop("kind"),
        model=model,
        metric=saved.pop("metric"),
        protocols={name: Evidence.from_json(name, each) for name, each in saved.pop("protocols").items()},
        scores=read_table(run, storage.LONG_SCORES),
        answers=saved.pop("answers"),
        verdict=saved.pop("verdict"),
        notes=saved.pop("notes"),
        predictions=_read_predictions(run, saved.pop("predicted"), model),
        books=None if books is None else Books.from_json(books, series, positions),
        market=read_market(run, saved["data"]),
        arrays=read_arrays(run, storage.MODEL),
        refits=read_arrays(run, storage.REFITS),
        tables=lazy_tables(run, {name: name for name in saved.pop("tables")}),
        details=saved,
        config=run.config,
    )


def read_table(run: SavedRun, name: str) -> pd.DataFrame:
    if name.endswith(".csv"):
        labels = dict.fromkeys(("method", "period", "stock", "feature", "time_period", "index"), str)
        return pd.read_csv(io.BytesIO(run.read(name)), converters=labels)
    return storage.unpack_table(run.read(name))


def lazy_tables(run: SavedRun, files: Mapping[str, str]) -> Lazy:
    """For each key of `files`, the table in that file."""
    return Lazy({key: partial(read_table, run, name) for key, name in files.items()})


def read_arrays(run: SavedRun, name: str) -> dict[str, np.ndarray]:
    return storage.unpack_arrays(run.read(name)) if run.has(name) else {}


def read_market(run: SavedRun, summary: Mapping[str, Any]) -> Panel | None:
    """The panel that the run's books trade on, if it has one."""
    if not run.has(storage.RETURNS):
        return None
    returns = pd.concat([read_table(run, name) for name in (storage.EARLIER_RETURNS, storage.RETURNS) if run.has(name)])
    arrays = read_arrays(run, storage.MARKET)
    fields = {
        name.removeprefix(_FIELD): pd.DataFrame(values, returns.index, returns.columns, copy=False)
        for name, values in arrays.items()
        if name.startswith(_FIELD)
    }
    groups = read_table(run, storage.GROUPS)["group"] if run.has(storage.GROUPS) else None
    return Panel(returns, Summary(**summary), arrays.get("doubts"), fields, arrays.get("members"), groups)


def _files(result: Result) -> dict[str, Content]:
    """What each file holds, by name."""
    files: dict[str, Content | None] = {storage.LONG_SCORES: result.scores, **result.tables, **_predictions(result)}
    files |= {storage.MODEL: result.arrays or None, storage.REFITS: result.refits or None}
    if result.books is not None:
        files |= {storage.BOOKS: result.books.series, storage.POSITIONS: result.books.positions}
    if result.market is not None:
        files |= _market(result.market, len(result.predictions[result.model]))
    return {name: content for name, content in files.items() if content is not None}


def _packed(name: str, content: Content) -> bytes | str:
    if not isinstance(content, pd.DataFrame):
        return storage.pack_arrays(content)
    return csv_text(content) if name.endswith(".csv") else storage.pack_table(content)


def _market(market: Panel, predicted: int) -> dict[str, Content | None]:
    arrays = {_FIELD + name: values.to_numpy() for name, values in market.fields.items()}
    marks = {"doubts": market.doubts, "members": market.members}
    return {
        storage.RETURNS: market.returns.iloc[-predicted:],
        storage.EARLIER_RETURNS: market.returns.iloc[:-predicted],
        storage.MARKET: arrays | {key: each for key, each in marks.items() if each is not None},
        storage.GROUPS: None if market.groups is None else market.groups.to_frame("group"),
    }


def _predictions(result: Result) -> dict[str, Content]:
    """The other methods' files are numbered, since a name may be any text. A panel's hold bare arrays, which are
    written several times as fast as a wide table."""
    files: dict[str, Content] = {}
    for number, (method, table) in enumerate(result.predictions.items()):
        if method == result.model:
            files[storage.PREDICTIONS] = table
        elif result.kind == "rank":
            files[f"predictions/{number}.parquet"] = table
        else:
            files[f"predictions/{number}.safetensors"] = {"by_stock": table.to_numpy().T}
    return files


def _read_predictions(run: SavedRun, methods: list[str], model: str) -> Lazy:
    def read(number: int) -> pd.DataFrame:
        if methods[number] == model:
            return read_table(run, storage.PREDICTIONS)
        if run.kind == "rank":
            return read_table(run, f"predictions/{number}.parquet")
        values = storage.unpack_arrays(run.read(f"predictions/{number}.safetensors"))["by_stock"].T
        return pd.DataFrame(values, predictions[model].index, predictions[model].columns, copy=False)

    predictions = Lazy({method: partial(read, number) for number, method in enumerate(methods)})
    return predictions
