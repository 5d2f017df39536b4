"""python qlib_folders.py STOCKS DAYS FOLDER writes simulated bars in qlib's format, twice.

FOLDER/all has every stock, and FOLDER/members only those that are ever in the list `index`. That has 300 members, of
which a tenth change each year.
"""

import sys
from pathlib import Path

import numpy as np

from stiefel_torch import simulate_bars

MEMBERS, YEAR = 300, 252

if __name__ == "__main__":
    bars, home = simulate_bars(int(sys.argv[1]), int(sys.argv[2]), seed=7), Path(sys.argv[3])
    dates, stocks = bars.returns.index.strftime("%Y-%m-%d"), bars.returns.columns
    spells = [
        (stock, dates[start], dates[start : start + YEAR][-1])
        for year, start in enumerate(range(0, len(dates), YEAR))
        for stock in stocks[year * MEMBERS // 10 :][:MEMBERS]
    ]
    for name, written in {"all": stocks, "members": {spell[0] for spell in spells}}.items():
        for part in ("calendars", "instruments"):
            (home / name / part).mkdir(parents=True)
        (home / name / "calendars/day.txt").write_text("\n".join(dates))
        (home / name / "instruments/index.txt").write_text("\n".join(map("\t".join, spells)))
        for stock in written:
            (folder := home / name / "features" / stock.lower()).mkdir(parents=True)
            for field, values in bars.fields.items():
                np.r_[0, values[stock]].astype("<f4").tofile(folder / f"{field}.day.bin")
