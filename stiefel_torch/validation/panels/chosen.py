"""Recognising the data that chose a config's settings, so that a run which is scored on them can say so.

A fingerprint is one stock's ups and downs over some consecutive periods, as the bits of a number after a leading one.
It survives renaming, rounding, another file format, and rows or stocks that are added or taken away.
"""

from collections.abc import Iterable

import numpy as np

from stiefel_torch.config.run import ChosenOn
from stiefel_torch.data.panel import Panel
from stiefel_torch.validation.splits import Protocol

_PERIODS = 48  # in a fingerprint: a chance match among ten million returns then has odds of a few in a million
_PLACES, _STOCKS_AT_EACH = 8, 8  # so that a file with a tenth of the stocks still holds one of them


def chosen_on(panel: Panel, seen: Panel, trials: int, earlier: ChosenOn | None) -> ChosenOn:
    """The record of a choice among `trials` on `seen`, a cut of `panel`. It takes in that of any `earlier` choice."""
    length = min(_PERIODS, len(seen.returns))
    patterns, generator = _patterns(seen.returns.to_numpy(), length), np.random.default_rng(0)
    fingerprints = []
    for row in np.linspace(0, len(patterns) - 1, _PLACES).astype(int):
        # A stock that seldom rises, or is missing, has a pattern that unrelated data share.
        telling = sorted(generator.permutation(patterns[row]).tolist(), key=_evenness, reverse=True)
        fingerprints += [f"{pattern:x}" for pattern in telling[:_STOCKS_AT_EACH] if _evenness(pattern)]
    dates, last = panel.returns.index.astype(str), len(seen.returns) - 1
    if earlier is not None:
        fingerprints, trials = fingerprints + earlier.fingerprints.split(), trials + earlier.trials
        last = max([last, *np.flatnonzero(dates == earlier.last_date)])
    return ChosenOn(trials=trials, last_date=dates[last], fingerprints=" ".join(dict.fromkeys(fingerprints)))


def already_chosen_on(chosen: ChosenOn, panel: Panel, protocols: Iterable[Protocol]) -> str | None:
    """A sentence for the verdict, if `protocols` score data that made the choice."""
    fingerprints = [int(text, 16) for text in chosen.fingerprints.split()]
    rows = min(np.flatnonzero(panel.returns.index.astype(str) == chosen.last_date) + 1, default=len(panel.returns))
    returns, recognised = panel.returns.to_numpy()[:rows], np.zeros(panel.returns.shape[1], bool)
    for length in {bits.bit_length() - 1 for bits in fingerprints if bits > 1}:
        recognised |= np.isin(_patterns(returns, length), fingerprints).any(axis=0)
    for split in (split for protocol in protocols for split in protocol.splits):
        stocks = recognised if split.score_stocks is None else recognised[list(split.score_stocks)]
        if split.score_periods.start < rows and stocks.any():
            return (
                f"These settings won among {chosen.trials} trials of a sweep on these very data, up to "
                f"{chosen.last_date}. The scores here flatter them, so no answer is yes: quote the sweep's own score."
            )
    return None


def _patterns(returns: np.ndarray, length: int) -> np.ndarray:
    """(periods - length + 1, stocks): the fingerprint of every `length` consecutive periods."""
    patterns, bits = np.empty(returns.shape, np.int64), np.zeros(returns.shape[1], np.int64)
    for row, ups in enumerate(returns > 0):
        bits = (2 * bits + ups) % 2**length
        patterns[row] = 2**length + bits
    return patterns[length - 1 :]


def _evenness(pattern: int) -> int:
    """The count of ups or of downs, whichever is lower. A third of the periods is as good as a half."""
    length, ups = pattern.bit_length() - 1, pattern.bit_count() - 1
    return min(ups, length - ups, length // 3)
