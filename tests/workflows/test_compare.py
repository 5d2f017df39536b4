import re

import pandas as pd
import pytest

from stiefel_torch.validation.significance import estimate

SMALL = {"depth": 10, "factors": 2, "baseline__draws": 5}


def test_the_paired_difference_is_that_of_the_daily_scores(stiefel, small_file):
    daily = {}
    for command, method in (("train", "stiefel"), ("baseline", "random search")):
        stiefel(command, "--data", small_file, "--out", command, **SMALL)
        table = pd.read_parquet(f"{command}/daily.parquet").query("protocol == 'later_dates'")
        daily[command] = table[table["method"] == method].set_index("date")["cosine"]
    output = stiefel("compare", "baseline", "train")
    expected = estimate(daily["train"] - daily["baseline"])
    mean, margin = map(float, re.search(r"on later dates: (\S+) ±([\d.]+), which is better", output).groups())
    assert (mean, margin) == pytest.approx((expected.mean, expected.high - expected.mean), abs=1e-4)
    assert "Sharpe ratio" in output


@pytest.mark.parametrize(("change", "words"), [({"market": "none"}, "market removal"), ({"delay": 1}, "delay")])
def test_runs_with_other_targets_get_no_paired_difference(stiefel, small_file, change, words):
    stiefel("train", "--data", small_file, "--out", "first", **SMALL)
    stiefel("train", "--data", small_file, "--out", "second", **SMALL, **change)
    output = stiefel("compare", "first", "second")
    assert re.search(f"not like for like: they differ in .*{words}", output)
    assert "Paired" not in output
