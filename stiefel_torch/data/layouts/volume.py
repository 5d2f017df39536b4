"""Volume on the scale of the adjusted prices, so that the two multiply to the value traded."""

import math

import numpy as np
import pandas as pd

from stiefel_torch.data.layouts.quotes import last_before, last_positive

_LEAST_SPLIT = 1.2  # a smaller step is lost in the noise of volume, or in the day's range of prices
_SPLIT_ROWS = 10  # on either side of a split, over which volume is compared
_BENEFIT_OF_DOUBT = 0.15  # for the usual kind of volume, since that of a single split may mislead
_STEADY = 0.02  # in logs to base ten: a close is seldom 5% from its day's mean price
_STRAY_SHARE = 0.01  # of the rows, in which a stated amount may just be wrong


def adjust_volume(
    fields: dict[str, np.ndarray], scale: np.ndarray, *, is_raw: bool, up_to_download: bool = False
) -> None:
    """Make the adjusted price times volume the value traded. `scale` is that price over the one that was traded.

    Value traded does not jump at a split. So volume that jumps there is as it was traded, and volume that does not has
    been adjusted for splits. Where no split tells, `is_raw` is what such a file usually has. A vendor's own
    adjustment runs `up_to_download`, so it also holds the splits after the file's end, and so does adjusted volume.
    """
    if (volume := fields.get("volume")) is None:
        return
    steps = scale / last_before(scale)
    log_steps = np.log(steps)
    is_split = np.isfinite(steps) & (abs(log_steps) > math.log(_LEAST_SPLIT))
    rows, stocks = np.nonzero(is_split)
    offsets = np.arange(-_SPLIT_ROWS, _SPLIT_ROWS)[:, None]
    nearby = (rows + offsets).clip(0, len(volume) - 1)
    window = pd.DataFrame(np.log(volume[nearby, stocks]))
    window = window.where(np.isfinite(window))
    jumps = (window[_SPLIT_ROWS:].median() - window[:_SPLIT_ROWS].median()).dropna()
    sizes = log_steps[rows, stocks][jumps.index]
    followed = jumps @ sizes / (sizes @ sizes)  # 1 for raw volume, 0 for adjusted, and NaN without a split
    if is_raw and followed < 0.5 - _BENEFIT_OF_DOUBT:
        splits = np.where(is_split, steps, 1).cumprod(axis=0)
        volume *= splits / splits[-1]  # back to the shares of each day
        if up_to_download:
            volume *= last_positive(scale)
    if is_raw or followed > 0.5 + _BENEFIT_OF_DOUBT:
        volume /= scale


def match_amount(fields: dict[str, np.ndarray], close: np.ndarray, amount: np.ndarray) -> bool:
    """Make volume from the stated value traded, if the two disagree, and say whether they did.

    Vendors count lots or thousands, so a power of ten that the stocks share in their last rows is no disagreement.
    """
    if "volume" not in fields:
        return False
    excess = pd.DataFrame(np.log10(close * fields["volume"] / amount), copy=False)
    excess = excess.where(np.isfinite(excess))
    is_value_traded = excess.diff().abs().median().median() < _STEADY  # and no other amount, such as a dividend
    unit = np.round(excess.ffill().iloc[-1].median())
    disagreements = ((excess - unit).abs() > np.log10(_LEAST_SPLIT)).to_numpy().sum()
    if not is_value_traded or disagreements <= _STRAY_SHARE * excess.count().sum():
        return False
    np.copyto(fields["volume"], 10**unit * amount / close, where=excess.notna().to_numpy())
    return True
