"""The `[data]` table: which file to read, and the answers to what a file can leave open."""

from typing import Literal
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from stiefel_torch.config.base import Section
from stiefel_torch.config.dates import Date


class DataSettings(Section):
    """Where the data is, and how to read it. Only `path` is needed unless a message asks for more."""

    path: str | None = Field(None, min_length=1, description="The data file, or a folder with one file per ticker.")
    universe: int | str | None = Field(
        None,
        description="Which stocks are scored and held on each date: a file of spells or of lists by date, a qlib "
        "instruments list, or a rule such as `top 300` for the most traded.",
    )
    groups: str | None = Field(
        None, min_length=1, description="A file that gives each stock's group, such as its sector."
    )
    benchmark: str | None = Field(
        None,
        min_length=1,
        description="What a long-only book is measured against: an index among the data's tickers, or a file of its "
        "levels or of its weights. If unset, the members' mean.",
    )
    start: Date | None = Field(None, description="Leave out the rows before this date, month, quarter or year.")
    end: Date | None = Field(None, description="Leave out the rows after it.")

    table: int | str | None = Field(
        None, description="Which table or sheet to read when there are several: its number from 1, or its title."
    )
    where: str | None = Field(
        None,
        description="Which rows to read, by the text in a column: `SERIES=EQ`, or `SERIES=EQ,BE; EXCHANGE=NSE`.",
    )
    layout: Literal["auto", "dates_down", "stocks_down", "long"] = Field(
        "auto", description="What a row is: a date, a stock, or one stock on one date."
    )
    date_column: str | None = Field(None, description="The column of dates, if it is not found by name or content.")
    stock_column: str | None = Field(None, description="The column of tickers, if it is not found by name.")
    column: str | None = Field(
        None, description="The column of prices or returns; by default adjusted close, then returns, then close."
    )
    values: Literal["auto", "prices", "returns", "percent_returns", "log_returns", "gross_returns"] = Field(
        "auto", description="What the numbers are; `auto` tells from their name, signs and sizes."
    )
    adjust: bool = Field(
        True, description="Whether to adjust closes by the file's own adjustment factor, previous close or change."
    )

    encoding: str = Field("utf-8", description="The encoding of a text file, such as `cp1252` or `utf-16`.")
    separator: str | None = Field(
        None, min_length=1, max_length=1, description="The field separator, if not a comma, semicolon, tab or bar."
    )
    short_rows: Literal["refuse", "pad"] = Field(
        "refuse", description="Whether a row with fewer fields than the header is an error, or ends in missing values."
    )
    decimal: Literal["auto", "point", "comma"] = Field(
        "auto", description="The decimal mark; `auto` needs one number that settles it."
    )
    missing: list[str] = Field([], description="More spellings of a missing value, beside the usual ones.")
    date_format: str = Field(
        "auto",
        description="`auto`, `day_first`, `month_first`, `year_first`, `serial` (spreadsheet day numbers), "
        "`labels` (plain numbers) or a `strptime` pattern such as `%Y`.",
    )
    timezone: str | None = Field(
        None,
        description="The market's clock, such as `Asia/Tokyo`, if the file's stamps are in UTC and leave the day open.",
    )
    periods_per_year: float | None = Field(
        None,
        ge=0.01,
        le=1e8,
        description="Rows in a year, for annual figures; by default from the dates, and 252 for day labels.",
    )

    holidays: Literal["auto", "drop", "keep"] = Field(
        "auto",
        description="Whether to drop rows on which almost no stock is quoted or moves; "
        "`auto` keeps them only in the challenge's layout.",
    )
    max_gap: int = Field(
        0, ge=0, description="How many missing prices a return may span and not be doubtful, beside exchange holidays."
    )
    bad_ticks: Literal["auto", "all", "limits", "none"] = Field(
        "auto",
        description="Which large moves are marked. `all` adds splits and spikes to `limits`; "
        "`auto` is `all`, but `none` in the challenge's layout.",
    )
    max_rise: float = Field(1.0, gt=0, description="A larger rise in a day is doubtful; 1.0 is +100%.")
    max_fall: float = Field(0.75, gt=0, lt=1, description="A larger fall in a day is doubtful; 0.75 is -75%.")
    simulated: Literal["returns", "bars"] = Field(
        "returns", description="Which simulated market is used when there is no `path`: returns, or whole bars."
    )
    max_cells: int = Field(200_000_000, gt=0, description="The size limit, in dates times stocks.")

    @field_validator("benchmark", mode="before")
    @classmethod
    def _code_as_text(cls, name: object) -> object:
        return str(name) if type(name) is int else name  # as TOML reads 399300

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        assert name is None or name in available_timezones(), "a name such as Asia/Tokyo or UTC"
        return name

    @field_validator("separator", mode="before")
    @classmethod
    def _typed_tab(cls, value: object) -> object:
        return "\t" if value == "\\t" else value
