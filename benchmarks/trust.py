"""How often markets that only seem to pay get a `yes`, and how often lasting effects do. Prints a table of the manual.

python benchmarks/trust.py RUNS
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch import StiefelFactors, backtest, read_bars, validate

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.traps import COLUMNS, LASTING, TRAPS, as_table, some_wide_spreads


def yeses(prices: pd.DataFrame, late: bool) -> dict[tuple[str, str], bool]:
    """With default costs, as prices and as a table of past returns. A `late` model aims a period ahead."""
    model, table = StiefelFactors("trade" if late else "forecast", depth=12), as_table(prices, delay=int(late))
    results = {
        "prices": validate(read_bars(prices), model, baselines=False, validation={"folds": 0}),
        "table": backtest(table, ["ridge"], columns=COLUMNS, windows={"gap": int(late)}),
    }
    questions = ("forecasts", "pays")
    return {(form, asked): result.answers[asked] == "yes" for form, result in results.items() for asked in questions}


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    seeds = range(1000, 1000 + int(sys.argv[1]))  # the tests use the first few
    counts = {}
    for market in (*TRAPS, some_wide_spreads, *LASTING):
        runs = [yeses(market(np.random.default_rng(seed)), late=market is some_wide_spreads) for seed in seeds]
        counts[market.__name__] = pd.DataFrame(runs).sum()
    print(pd.DataFrame(counts).T.to_string())
