"""The `[data]` table: which file to read, and the answers to what a file can leave open."""

from typing import Literal

from pydantic import Field

from stiefel_torch.config.base import Section


class DataSettings(Section):
    """Where the data is, and how to read it. Only `path` is needed unless a message asks for more."""

    path: str | None = Field(None, description="The data file, or a folder with one file per ticker.")
    values: Literal["auto", "prices", "returns", "percent_returns", "log_returns"] = Field(
        "auto", description="What the numbers are; `auto` tells from their names, signs and sizes."
    )
    date_order: Literal["auto", "day_first", "month_first"] = Field(
        "auto", description="How to read a date such as 01/02/2024; `auto` needs one date that settles it."
    )
    decimal: Literal["auto", "point", "comma"] = Field(
        "auto", description="The decimal mark; `auto` needs one number that settles it."
    )
