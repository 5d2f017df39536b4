"""Whether a file's numbers are prices or returns, and in what unit."""

import numpy as np

from stiefel_torch.data.files import names
from stiefel_torch.data.layouts.quotes import ReadLog
from stiefel_torch.errors import StiefelError

_MISSING_CODES = np.array([-99.99, -999, -999.99, -9999], np.float32)
_SAMPLE_CELLS = 100_000
_FRAME_SAMPLE = 500, 4  # rows and stocks: a frame is checked at every fit, and a small fit takes milliseconds
_LARGEST_DAILY_MOVE = 0.06  # no market's median move is this large; stocks have about 0.01
_BENEFIT_OF_DOUBT = 1.5  # lets a frame's median move reach 0.09 a day, as a wild coin's or a made-up market's may
_TELLING_COUNT = 20  # so many returns share one sign about once in a million times
_LONGEST_CRASH = 60  # rows: for a few weeks, as in March 2020, a market's moves can pass for percentages
_NOT_RETURNS = {
    "prices": "the values look like prices; pass returns, as read_returns or pct_change gives them",
    "gross_returns": "the values stay near 1, like gross returns; subtract 1, so that 0.01 is 1%",
    "too large": "the values are too large for returns in which 0.01 is 1%; divide percentages by 100, "
    "or pass read_bars(frame, values='returns') if they are fractions",
}


def find_values(values: np.ndarray, periods_per_year: float, reading: ReadLog) -> str:
    """The `data.values` that fits `values`, of shape (dates, stocks); an error if more than one does."""
    labels = {names.plain(column) for column in reading.columns}
    named_prices, named_returns = labels & set(names.PRICE), labels & set(names.RETURN)
    if named_prices and named_returns:
        raise StiefelError(f"the files mix prices and returns ({names.listing(reading.columns)}); set data.column")
    if reading.has_percent_signs:
        return "returns"
    if any("%" in column for column in reading.columns) or labels & set(names.PERCENT_RETURN):
        return "percent_returns"

    numbers, stocks = _sample(values)
    size, negative = np.median(np.abs(numbers)), np.mean(numbers < 0)
    is_persistent = _is_persistent(numbers, stocks)
    if not named_returns and negative < 0.5 and (is_persistent or (negative < 0.1 and (named_prices or size >= 1))):
        if _looks_gross(numbers, stocks):
            raise _ambiguous("stay near 1, like gross returns", "gross_returns or prices")
        return "prices"
    if named_returns and negative == 0 and is_persistent and size > 0.5:
        raise _ambiguous("are named returns but move like prices", "prices, gross_returns or returns")
    if not named_returns and reading.layout != "challenge" and not 0.1 <= negative <= 0.9:
        raise _ambiguous(f"have one sign and a typical size of {size:.3g}", "prices or returns")
    if labels & set(names.LOG_RETURN):
        return "log_returns"
    if kind := "returns" if reading.layout == "challenge" else _unit(numbers, size, periods_per_year):
        return kind
    raise _ambiguous(f"have a typical size of {size:.3g}", "returns, percent_returns or prices")


def frame_is_in_percent(values: np.ndarray, periods_per_year: float) -> bool:
    """Whether numbers that were handed over as returns are in percent; an error if they are not returns at all."""
    rows, stocks = _FRAME_SAMPLE
    if _frame_kind(values[-rows:, :: max(1, values.shape[1] // stocks)], periods_per_year) == "returns":
        return False
    kind = _frame_kind(values, periods_per_year)
    if kind in _NOT_RETURNS:
        raise StiefelError(_NOT_RETURNS[kind])
    return kind == "percent_returns"


def check_values(values: np.ndarray, kind: str) -> None:
    """Refuse a `data.values` that the numbers plainly contradict, as when a run's settings meet another file."""
    numbers, stocks = _sample(values)
    if len(numbers) < _TELLING_COUNT:
        return
    negative, is_persistent = np.mean(numbers < 0), _is_persistent(numbers, stocks)
    if kind in ("prices", "gross_returns"):
        evidence = "change sign from row to row, like returns" if negative > 0.2 and not is_persistent else ""
    else:
        evidence = "are positive and move little, like prices" if negative < 0.02 and is_persistent else ""
    if kind == "gross_returns" and not evidence and abs(np.median(numbers) - 1) > 0.5:
        evidence = "are far from 1"
    if evidence:
        raise StiefelError(f"data.values cannot be {kind!r}: the numbers {evidence}; change it, or set it to auto")


def missing_codes(values: np.ndarray) -> np.ndarray:
    """Where a file of returns has -99.99 or the like for a missing value."""
    coded = values < -99
    if coded.any():
        coded[coded] = np.isin(np.maximum(values[coded], -1e6).astype(np.float32), _MISSING_CODES)
    return coded


def to_fractions(values: np.ndarray, kind: str, reading: ReadLog) -> np.ndarray:
    """Returns of any kind as simple returns, in which 0.01 is 1%."""
    if kind == "percent_returns" and not reading.has_percent_signs:
        return values / 100
    if kind == "log_returns":
        return np.expm1(np.minimum(values, 100))
    return values - 1 if kind == "gross_returns" else values


def _frame_kind(values: np.ndarray, periods_per_year: float) -> str:
    """Like `find_values`, but the caller has said that these are returns, and a few rows cannot prove otherwise."""
    numbers, stocks = _usable(values)
    if len(numbers) < _TELLING_COUNT:
        return "too few"
    size, has_history = _median(np.abs(numbers)), np.count_nonzero(np.diff(stocks) == 0) >= _TELLING_COUNT
    is_positive = numbers.min() > 0 and (size > 0.5 or len(values) >= _TELLING_COUNT)
    if is_positive or (has_history and _is_persistent(numbers, stocks)):
        return "gross_returns" if _looks_gross(numbers, stocks) else "prices"
    # With no loss past -100%, the caller's word counts for more than a size that is only unusual.
    size = size / _BENEFIT_OF_DOUBT if numbers.min() >= -1 else size
    return _unit(numbers, size, periods_per_year) or ("too large" if len(values) > _LONGEST_CRASH else "too few")


def _unit(numbers: np.ndarray, size: float, periods_per_year: float) -> str:
    """`returns` or `percent_returns`, from their median `size`; empty if neither is plain."""
    daily = size * np.sqrt(periods_per_year / 252)
    if daily < _LARGEST_DAILY_MOVE:
        return "returns"
    # No return is below -100%, so such values are percentages.
    return "percent_returns" if np.mean(numbers < -1) > 0.02 and daily < 100 * _LARGEST_DAILY_MOVE else ""


def _sample(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`_usable` of a few stocks."""
    quoted = np.flatnonzero(~np.isnan(values).all(axis=0))
    numbers, stocks = _usable(values[:, quoted[:: max(1, len(quoted) // max(16, _SAMPLE_CELLS // len(values)))]])
    if not len(numbers):
        raise StiefelError("every value is missing or zero")
    return numbers, stocks


def _usable(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nonzero numbers, one stock after another, and the stock of each."""
    numbers = values.T.ravel()
    usable = np.flatnonzero(np.isfinite(numbers) & (numbers != 0) & ~missing_codes(numbers))
    return numbers[usable], usable // len(values)


def _median(numbers: np.ndarray) -> float:
    """The upper median, in a fraction of `np.median`'s time on a small sample."""
    return float(np.partition(numbers, len(numbers) // 2)[len(numbers) // 2])


def _is_persistent(numbers: np.ndarray, stocks: np.ndarray) -> bool:
    """A price is near the one before it, and a return is not."""
    with np.errstate(over="ignore"):
        steps = np.abs(np.diff(numbers) / numbers[:-1])[np.diff(stocks) == 0]
    return len(steps) > 0 and _median(steps) < 0.3


def _looks_gross(numbers: np.ndarray, stocks: np.ndarray) -> bool:
    """Prices wander, so they differ more ten rows apart than one row apart; gross returns do not."""
    near, far = (np.abs(numbers[lag:] - numbers[:-lag])[stocks[lag:] == stocks[:-lag]] for lag in (1, 10))
    return len(far) >= 20 and abs(np.median(numbers) - 1) < 0.03 and np.median(far) < 1.4 * np.median(near)


def _ambiguous(evidence: str, choices: str) -> StiefelError:
    return StiefelError(f"cannot tell what the numbers are, as they {evidence}; set data.values={choices}")
