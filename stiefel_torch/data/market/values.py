"""Whether a file's numbers are prices or returns, and in what unit."""

import numpy as np

from stiefel_torch.data.files import names
from stiefel_torch.data.layouts.quotes import Reading
from stiefel_torch.errors import StiefelError

_MISSING_CODES = np.array([-99.99, -999, -999.99, -9999], np.float32)
_SAMPLE_CELLS = 100_000
_LARGEST_DAILY_MOVE = 0.06


def find_values(values: np.ndarray, periods_per_year: float, reading: Reading) -> str:
    """The `data.values` that fits `values`, of shape (dates, stocks); an error if more than one does."""
    labels = {names.plain(column) for column in reading.columns}
    named_prices, named_returns = labels & set(names.PRICE), labels & set(names.RETURN)
    if named_prices and named_returns:
        raise StiefelError(f"the files mix prices and returns ({names.listing(reading.columns)}); set data.column")
    if reading.has_percent_signs:
        return "returns"
    if any("%" in column for column in reading.columns):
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
    daily = size * np.sqrt(periods_per_year / 252)
    if daily < _LARGEST_DAILY_MOVE or reading.layout == "challenge":
        return "returns"
    # No return is below -100%, so such values are percentages.
    if np.mean(numbers < -1) > 0.02 and daily < 100 * _LARGEST_DAILY_MOVE:
        return "percent_returns"
    raise _ambiguous(f"have a typical size of {size:.3g}", "returns, percent_returns or prices")


def check_values(values: np.ndarray, kind: str) -> None:
    """Refuse a `data.values` that the numbers plainly contradict, as when a run's settings meet another file."""
    numbers, stocks = _sample(values)
    if len(numbers) < 20:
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


def to_fractions(values: np.ndarray, kind: str, reading: Reading) -> np.ndarray:
    """Returns of any kind as simple returns, in which 0.01 is 1%."""
    if kind == "percent_returns" and not reading.has_percent_signs:
        return values / 100
    if kind == "log_returns":
        return np.expm1(np.minimum(values, 100))
    return values - 1 if kind == "gross_returns" else values


def _sample(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nonzero numbers of a few stocks, one stock after another, and the stock of each."""
    quoted = np.flatnonzero(~np.isnan(values).all(axis=0))
    sample = values[:, quoted[:: max(1, len(quoted) // max(16, _SAMPLE_CELLS // len(values)))]].T
    usable = np.isfinite(sample) & (sample != 0) & ~missing_codes(sample)
    if not usable.any():
        raise StiefelError("every value is missing or zero")
    return sample[usable], np.nonzero(usable)[0]


def _is_persistent(numbers: np.ndarray, stocks: np.ndarray) -> bool:
    """A price is near the one before it, and a return is not."""
    with np.errstate(over="ignore"):
        steps = np.abs(np.diff(numbers) / numbers[:-1])[np.diff(stocks) == 0]
    return len(steps) > 0 and bool(np.median(steps) < 0.3)


def _looks_gross(numbers: np.ndarray, stocks: np.ndarray) -> bool:
    """Prices wander, so they differ more ten rows apart than one row apart; gross returns do not."""
    near, far = (np.abs(numbers[lag:] - numbers[:-lag])[stocks[lag:] == stocks[:-lag]] for lag in (1, 10))
    return len(far) >= 20 and abs(np.median(numbers) - 1) < 0.03 and np.median(far) < 1.4 * np.median(near)


def _ambiguous(evidence: str, choices: str) -> StiefelError:
    return StiefelError(f"cannot tell what the numbers are, as they {evidence}; set data.values={choices}")
