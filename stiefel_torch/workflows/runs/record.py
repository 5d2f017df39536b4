"""A Result as the files of a run, and back."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from stiefel_torch.data.panel import Panel
from stiefel_torch.text import csv_text
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.estimates import ProtocolScores
from stiefel_torch.validation.panels.facts import PanelFacts
from stiefel_torch.validation.result import Facts, Result, Sweep
from stiefel_torch.validation.tables.facts import TableFacts
from stiefel_torch.workflows.runs import storage
from stiefel_torch.workflows.runs.folder import RunFolder, SavedRun
from stiefel_torch.workflows.runs.storage import Lazy, read_arrays, read_table

_FIELD = "field:"  # begins the name of each of the market's fields among its arrays

type Content = pd.DataFrame | Mapping[str, np.ndarray]


def finish(folder: RunFolder, result: Result) -> None:
    """Write all of `result`, and mark the run as finished."""

    def write(name: str, content: Content) -> None:
        folder.write(name, _packed(name, content))

    files = _files(result)
    with ThreadPoolExecutor(2) as threads:  # one packs while the other waits for the disk
        list(threads.map(write, files, files.values()))
    folder.finish(
        {
            "kind": result.kind,
            "model": result.model,
            "metric": result.metric,
            "answers": result.answers,
            "verdict": result.verdict,
            "notes": result.notes,
            **result.details,
            "protocols": {name: protocol.to_json() for name, protocol in result.protocols.items()},
            "books": None if result.books is None else result.books.to_json(),
            "predicted": list(result.predictions),
            "tables": list(result.tables),
        }
    )


def load(run: SavedRun) -> Result:
    """The Result of a finished run, of any format. Large tables are read when they are first used."""
    if run.format == 1:
        from stiefel_torch.workflows.runs import format_1

        return format_1.load(run)
    saved = run.metrics
    facts, books = read_facts(saved), None
    if saved["books"] is not None:
        series = read_table(run, storage.BOOKS) if run.has(storage.BOOKS) else None
        positions = read_table(run, storage.POSITIONS) if run.has(storage.POSITIONS) else None
        books = Books.from_json(saved["books"], series, positions)
    return Result(
        kind=saved["kind"],
        model=saved["model"],
        metric=saved["metric"],
        horizon=saved["horizon"],
        protocols=read_protocols(saved),
        scores=read_table(run, storage.LONG_SCORES),
        answers=saved["answers"],
        verdict=saved["verdict"],
        facts=facts,
        config=run.config,
        caveats=saved.get("caveats", []),
        notes=saved["notes"],
        predictions=_read_predictions(run, saved["predicted"], saved["model"]),
        books=books,
        market=read_market(run, facts),
        arrays=read_arrays(run, storage.MODEL),
        refits=read_arrays(run, storage.REFITS),
        tables=storage.lazy_tables(run, {name: name for name in saved["tables"]}),
        sweep=read_sweep(saved),
    )


def read_config(run: SavedRun) -> dict[str, Any]:
    """The run's settings, in today's form."""
    if run.format == 1:
        from stiefel_torch.workflows.runs import format_1

        return format_1.config_of(run)
    return run.config


def read_facts(metrics: Mapping[str, Any]) -> Facts:
    """Those of a panel or of a table, whichever metrics.json has the keys of."""
    return TypeAdapter(PanelFacts | TableFacts).validate_python(metrics)


def read_protocols(metrics: Mapping[str, Any]) -> dict[str, ProtocolScores]:
    return {name: ProtocolScores.from_json(name, saved) for name, saved in metrics["protocols"].items()}


def read_sweep(metrics: Mapping[str, Any]) -> Sweep | None:
    return TypeAdapter(Sweep).validate_python(metrics["sweep"]) if "sweep" in metrics else None


def read_market(run: SavedRun, facts: Facts) -> Panel | None:
    """The panel that the run's books trade on, if it has one."""
    if not run.has(storage.RETURNS):
        return None
    assert isinstance(facts, PanelFacts)
    returns = pd.concat([read_table(run, name) for name in (storage.EARLIER_RETURNS, storage.RETURNS) if run.has(name)])
    arrays = read_arrays(run, storage.MARKET)
    fields = {
        name.removeprefix(_FIELD): pd.DataFrame(values, returns.index, returns.columns, copy=False)
        for name, values in arrays.items()
        if name.startswith(_FIELD)
    }
    groups = read_table(run, storage.GROUPS)["group"] if run.has(storage.GROUPS) else None
    return Panel(
        returns,
        facts.data,
        arrays.get("doubts"),
        fields,
        arrays.get("members"),
        groups,
        benchmark=arrays.get("benchmark"),
    )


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
    marks = {"doubts": market.doubts, "members": market.members, "benchmark": market.benchmark}
    return {
        storage.RETURNS: market.returns.iloc[-predicted:],
        storage.EARLIER_RETURNS: market.returns.iloc[:-predicted],
        storage.MARKET: arrays | {name: values for name, values in marks.items() if values is not None},
        storage.GROUPS: None if market.groups is None else market.groups.to_frame("group"),
    }


def _predictions(result: Result) -> dict[str, Content]:
    """The other methods' files are numbered, since a name may be any text.

    A frame of floats alone has the model's labels, and is saved as a bare array, which is several times as fast.
    """
    files: dict[str, Content] = {}
    for number, (method, frame) in enumerate(result.predictions.items()):
        if method == result.model:
            files[storage.PREDICTIONS] = frame
        elif all(dtype.kind == "f" for dtype in frame.dtypes):
            files[f"predictions/{number}.safetensors"] = {"by_stock": frame.to_numpy().T}
        else:
            files[f"predictions/{number}.parquet"] = frame
    return files


def _read_predictions(run: SavedRun, methods: list[str], model: str) -> Lazy:
    def read(number: int) -> pd.DataFrame:
        if methods[number] == model:
            return read_table(run, storage.PREDICTIONS)
        if run.has(f"predictions/{number}.parquet"):
            return read_table(run, f"predictions/{number}.parquet")
        values = read_arrays(run, f"predictions/{number}.safetensors")["by_stock"].T
        return pd.DataFrame(values, predictions[model].index, predictions[model].columns, copy=False)

    predictions = Lazy({method: partial(read, number) for number, method in enumerate(methods)})
    return predictions
