"""CPU time of a frame's checks and marks, which every fit in Python pays, and of finding twins.

python benchmarks/doubts.py
"""

import time
import timeit
from functools import partial

import numpy as np

from stiefel_torch.data.frames import as_panel
from stiefel_torch.data.simulated import simulate_market
from stiefel_torch.validation.panels.twins import twin_groups


def main() -> None:
    print("stocks x days    checks   and marks       twins   (ms, best of 5)")
    for stocks, days in [(50, 754), (500, 2520), (3000, 5000)]:
        # Prices in cents repeat now and then, as real ones do.
        prices = (50 * (1 + simulate_market(stocks, days + 1, weights=np.zeros(1))).cumprod()).round(2)
        returns = prices.pct_change()[1:].copy()
        work = [
            partial(as_panel, returns, marks=False),
            partial(as_panel, returns),
            partial(twin_groups, as_panel(returns)),
        ]
        seconds = [min(timeit.repeat(each, timer=time.process_time, repeat=5, number=1)) for each in work]
        print(f"{stocks:>5} x {days:<5}" + "".join(f"{1e3 * each:>11.2f}" for each in seconds))


if __name__ == "__main__":
    main()
