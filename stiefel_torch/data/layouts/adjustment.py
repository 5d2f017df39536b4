"""From the fields as a file writes them to prices that allow for splits and dividends, by the file's own account.

A *step* is the ratio by which a day's price move must be multiplied: 2 on the day of a 2-for-1 split, and otherwise 1.
Steps accumulate forwards, so the first price stays as written and no adjustment reaches an earlier row.
"""

from dataclasses import replace

import numpy as np

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.layouts.fields import AMOUNT, DIVIDEND_FACTOR, FACTOR, MOVE, RAW_CLOSE
from stiefel_torch.data.layouts.quotes import Quotes, ReadLog, last_before, last_positive
from stiefel_torch.data.layouts.volume import adjust_volume, match_amount
from stiefel_torch.data.market.periods import chosen_rows
from stiefel_torch.errors import StiefelError

_ROUNDING = 1e-4  # twice the rounding error of a percentage with two decimals
_DECISIVE_MOVES = 8  # in median moves, about five standard deviations: steps this large cannot be mistaken for noise
_MOST_STEPS = 0.4  # the share of rows with a step; quarterly dividends put one in a third of monthly rows


def adjust(raw: Quotes, reading: ReadLog, settings: DataSettings) -> Quotes:
    """`raw`, whose fields are keyed by role, with all prices adjusted alike, and with only bars and inputs left."""
    fields, values = dict(raw.fields), raw.values
    kinds = {names.plain(column) for column in reading.columns}
    is_adjusted = bool(kinds) and kinds <= {*names.ADJUSTED, *names.ADJUSTED_RETURN}
    are_prices = settings.values in ("auto", "prices") and not kinds & set(names.RETURN)
    close, scale, traded = values if are_prices else None, None, fields.get(RAW_CLOSE)

    with np.errstate(all="ignore"):
        if traded is not None and are_prices:
            scale = values / traded
            # Only files of a folder that have no adjusted close lack the raw one throughout.
            scale[:, np.isnan(traded).all(axis=0)] = 1
        elif traded is not None:
            _drop_returns_without_a_price(values, traded)
            if (steps := _stated_steps(traded, values)) is None:
                _check_timing(traded, values, reading)
            scale = _accumulated(steps)
            close = traded if scale is None else traded * scale
        elif are_prices:
            factor = names.plain(reading.roles.get(FACTOR, ""))
            steps = _factor_steps(values, fields.get(FACTOR), 0 if is_adjusted else names.FACTORS.get(factor, 0))
            # A column that is called just `factor`, or by a name that is not known, may be anything.
            is_adjusted |= steps is not None and factor in names.FACTORS.keys() - {"factor"}
            used = {FACTOR: steps, DIVIDEND_FACTOR: _factor_steps(values, fields.get(DIVIDEND_FACTOR), 1)}
            used[MOVE] = _stated_steps(values, fields[MOVE]) if steps is None and MOVE in fields else None
            reading.roles = {role: name for role, name in reading.roles.items() if used.get(role, True) is not None}
            if (scale := _accumulated(*used.values())) is not None:
                traded, values[:] = values.copy(), values * scale
            elif steps is not None and factor in names.LEADING_BACK:  # the prices came adjusted
                ends_as_traded = factor != "factor" and kinds <= set(names.FORWARD_ADJUSTED)
                level = fields[FACTOR] / (last_positive(fields[FACTOR]) if ends_as_traded else 1)
                traded = values / level
                adjust_volume(fields, level, is_raw=factor != "factor")
            elif not is_adjusted:
                traded = values
        if scale is not None:
            scale[~(scale > 0) | np.isinf(scale)] = np.nan
            as_traded = [name for name in names.BARS if names.plain(reading.roles.get(name, "")) in names.BARS[name]]
            for name in fields.keys() & as_traded:
                if name == "volume":
                    adjust_volume(fields, scale, is_raw=True, up_to_download=RAW_CLOSE in fields and are_prices)
                else:
                    fields[name] *= scale

        if not (close is not None and AMOUNT in fields and match_amount(fields, close, fields[AMOUNT])):
            reading.roles.pop(AMOUNT, None)

        # An index or a currency has a volume of zero throughout, and some files an open of zero.
        bars = {name: fields[name] for name in names.BARS if name in fields and (fields[name] > 0).any()}
        is_needed = bars or reading.further_inputs or "close" in (reading.inputs or ())
        if is_needed and close is not None and _are_closes(close, kinds):
            bars["close"] = close.astype(np.float32)
    reading.roles = {role: name for role, name in reading.roles.items() if role in bars or role not in names.BARS}
    further = {name: fields[name] for name in reading.further_inputs if np.isfinite(fields.get(name, np.nan)).any()}
    fields = {name: bars[name] for name in names.BARS if name in bars} | further
    last_prices = None if traded is None else last_positive(traded[: chosen_rows(raw.dates, settings).stop])
    return replace(raw, fields=fields, adjusted=raw.adjusted or is_adjusted, last_prices=last_prices)


def _drop_returns_without_a_price(returns: np.ndarray, close: np.ndarray) -> None:
    """A close of zero, before a later one, is a day without trade. The return after it is from the close before."""
    if (is_zero := close == 0).any():
        priced = np.where(close > 0, close, np.nan)
        resumes = np.roll(is_zero, 1, axis=0) & (close > 0)
        returns[is_zero & ~np.isnan(last_before(priced[::-1])[::-1])] = np.nan
        np.copyto(returns, priced / last_before(priced) - 1, where=resumes & np.isinf(returns))


def _are_closes(values: np.ndarray, kinds: set[str]) -> bool:
    """Under a name that says nothing, the numbers may yet turn out to be returns."""
    if kinds <= set(names.VALUE) and kinds:
        return True
    are_positive = bool(np.count_nonzero(values < 0) < 0.1 * np.count_nonzero(values > 0))
    return are_positive and not kinds & (names.FIELD - {"value"})


def _check_timing(close: np.ndarray, returns: np.ndarray, reading: ReadLog) -> None:
    """Refuse a column of returns that are those of the next row's close, or of the last row's."""
    for shift, which in ((1, "next"), (-1, "previous")):
        if _stated_steps(close, np.roll(returns, shift, axis=0)) is not None:
            raise StiefelError(
                f"{reading.columns[0]!r} holds the {which} row's return, by the closes beside it; "
                "name the closes with data.column"
            )


def _factor_steps(close: np.ndarray, factor: np.ndarray | None, usual_power: int) -> np.ndarray | None:
    """The steps of a column of adjustment factors; None if there is none, or it changes too often to be one.

    Vendors multiply by a factor or divide by it, and some list it beside prices that are adjusted already, or on the
    eve of the split. Where the steps are large enough to tell, the reading that leaves the smallest moves is taken.
    """
    if factor is None or not (factor >= 0).any():
        return None
    close = np.where(close > 0, close, np.nan)
    filled = np.where(np.isnan(close), np.nan, np.where(factor > 0, factor, 1))
    is_set = (filled != 1) & ~np.isnan(filled)
    is_for_the_day_alone = 2 * np.count_nonzero(is_set & (last_before(filled) == 1)) > np.count_nonzero(is_set)
    levels = np.where((factor > 0) & ~np.isnan(close), factor, np.nan)
    steps = np.nan_to_num(filled if is_for_the_day_alone else levels / last_before(levels), nan=1, posinf=1)

    moves = np.log(close / last_before(close))
    stepped = (np.abs(steps - 1) > _ROUNDING) & np.isfinite(moves)
    if np.count_nonzero(stepped) > _MOST_STEPS * np.count_nonzero(np.isfinite(moves)):
        return None
    sizes = np.log(steps[stepped])
    if not stepped.any() or np.linalg.norm(sizes) <= _DECISIVE_MOVES * np.nanmedian(np.abs(moves)):
        return steps**usual_power

    def change_in_moves(reading: tuple[int, int]) -> float:
        power, rows_later = reading
        met = np.roll(moves, -rows_later, axis=0)[stepped]
        return np.nansum(np.abs(met + power * sizes) - np.abs(met))

    power, rows_later = min([(0, 0), (1, 0), (-1, 0), (1, 1), (-1, 1)], key=change_in_moves)
    return np.vstack([np.ones_like(steps[:rows_later]), steps[: len(steps) - rows_later]]) ** power


def _stated_steps(close: np.ndarray, stated: np.ndarray) -> np.ndarray | None:
    """The steps that make `close` move as a column states; None unless the two agree on most rows.

    The column may be the previous close, or the change from it as a fraction, in percent or in money.
    """
    before = last_before(np.where(close > 0, close, np.nan))
    for previous in (stated, close / (1 + stated), close / (1 + stated / 100), close - stated):
        steps = before / previous
        known = np.isfinite(steps) & (steps > 0)
        agrees = np.abs(steps - 1) <= _ROUNDING
        moved = known & (np.abs(close / before - 1) > 10 * _ROUNDING)  # on a still day, all four agree
        if np.count_nonzero(agrees & moved) > (1 - _MOST_STEPS) * np.count_nonzero(moved):
            return np.where(known & ~agrees & ~_after_missing_rows(close, known, agrees), steps, 1)
    return None


def _after_missing_rows(close: np.ndarray, known: np.ndarray, agrees: np.ndarray) -> np.ndarray:
    """The quotes after gaps, if the stocks traded in those gaps, so that a step there would erase a real move.

    After a suspension the stated move is from the last close, unless a split fell in it. If it mostly is not, the
    file has only left rows out.
    """
    resumed = known & np.isnan(np.roll(close, 1, axis=0))
    are_left_out = np.count_nonzero(resumed & ~agrees) > max(2, np.count_nonzero(resumed) / 2)
    return resumed & are_left_out


def _accumulated(*steps: np.ndarray | None) -> np.ndarray | None:
    """What multiplies each price; None if no step does."""
    given = [step for step in steps if step is not None and (step != 1).any()]
    return np.asfortranarray(np.prod(given, axis=0).cumprod(axis=0)) if given else None
