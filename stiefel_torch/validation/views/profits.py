"""A result's books: chosen rows of their table, their curves, and the same scores traded on other terms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from stiefel_torch.config.loading import with_changes
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.result import Result

Row = dict[str, Any]

TRADING_TABLES = ("report", "book")  # of a config: the settings that no fit depends on


def has_positions(books: Books | None) -> bool:
    """Whether the model's book ever held anything."""
    return books is not None and books.model in books.headline.index


def rows(books: Books, across: str, **fixed: Any) -> dict[Any, Row]:
    """The table's row for each value of the column `across`.

    The other keys are as `fixed` says, or else the headline's: the model, the judged timing, the main cost, and the
    least favourable treatment.
    """
    keys = {"method": books.model, "timing": books.timing, "cost_bps": books.cost_bps, "leads": True} | fixed
    del keys["leads" if across == "treatment" else across]
    table = books.table[books.table[list(keys)].eq(pd.Series(keys)).all(axis=1)]
    if across == "treatment":
        table = table.sort_values(["leads", "yearly_return"], ascending=[False, True])
    return {row[across]: row for row in table.to_dict("records")}


def series(books: Books, method: str, timing: str) -> pd.DataFrame:
    """A book's `gross`, `net` and `turnover` by date, under its least favourable treatment."""
    assert books.series is not None
    every, treatment = books.series, rows(books, "timing", method=method)[timing]["treatment"]
    chosen = (every["method"] == method) & (every["timing"] == timing) & (every["treatment"] == treatment)
    return every[chosen].set_index("date")[["gross", "net", "turnover"]]


def curves(books: Books, timing: str) -> pd.DataFrame:
    """The model's summed returns: `net` of costs, and `gross`."""
    return series(books, books.model, timing)[["net", "gross"]].cumsum()


def net_curves(books: Books) -> pd.DataFrame:
    """Each method's summed returns after costs at the judged timing, the model's first."""
    methods = sorted(books.headline.index, key=lambda method: method != books.model)
    return pd.DataFrame({method: series(books, method, books.timing)["net"] for method in methods}).cumsum()


def traded_again[AnyResult: Result](result: AnyResult, changes: Mapping[str, Any]) -> AnyResult:
    """`result`, with its saved predictions traded under these dotted keys of `[report]` and `[book]`.

    Nothing is refitted. The books, the answer to `pays` and its sentence change, and a veto stays in force.
    """
    for key in changes:
        if key.partition(".")[0] not in TRADING_TABLES:
            raise StiefelError(f"{key} needs a new fit: only the [report] and [book] settings can change afterwards")
    if changes and result.books is None:
        raise StiefelError("[report] and [book] settings have no effect here: this run has no books")
    return replace(result, config=with_changes(result.config, changes)).traded()
