"""A stated delisting return is the last thing that a holder earns."""

import numpy as np
import pytest

from stiefel_torch import StiefelError, read_bars

MONTHS = ["2020-01-31", "2020-02-28", "2020-03-31", "2020-04-30", "2020-05-29"]
NAN = np.nan


def read(tmp_path, last_rows, column="RET", first=("0.01", "-0.1"), other=("0.02", "-0.01", "0.03", "0.01", "-0.02")):
    """Stock 1 has two ordinary months and then `last_rows`. Stock 2 lives on."""
    rows = [f"1,{date},{value}," for date, value in zip(MONTHS, first, strict=False)] + last_rows
    rows += [f"2,{date},{value}," for date, value in zip(MONTHS, other, strict=True)]
    (path := tmp_path / "crsp.csv").write_text("\n".join([f"PERMNO,date,{column},DLRET", *rows]) + "\n")
    return read_bars(path)


@pytest.mark.parametrize(
    ("last_rows", "expected"),
    [
        (["1,2020-03-31,,-0.8"], [-0.8, NAN]),
        (["1,2020-03-31,C,-0.8"], [-0.8, NAN]),
        (["1,2020-03-12,,-0.8"], [-0.8, NAN]),
        (["1,2020-04-30,,-0.8"], [-0.8, NAN]),
        (["1,2020-03-31,,-0.8"] * 2, [-0.8, NAN]),
        (["1,2020-03-31,-0.5,-0.8"], [-0.9, NAN]),
        (["1,2020-03-31,-0.8,-0.8"], [-0.8, NAN]),
        (["1,2020-03-31,0.1,", "1,2020-04-30,,0.25"], [0.1, 0.25]),
    ],
)
def test_it_is_compounded_with_its_period_s_return_or_follows_the_last(tmp_path, last_rows, expected):
    bars = read(tmp_path, last_rows)
    np.testing.assert_allclose(bars.returns["1"], [0.01, -0.1, *expected, NAN])
    assert bars.summary.delisted == ["1"]
    assert "1 stocks, at their stated returns" in repr(bars)


@pytest.mark.parametrize("code", ["", "S", "-55", "-99"])
def test_a_code_for_an_unknown_one_leaves_the_end_unknown(tmp_path, code):
    bars = read(tmp_path, [f"1,2020-03-31,-0.5,{code}"])
    np.testing.assert_allclose(bars.returns["1"], [0.01, -0.1, -0.5, NAN, NAN])
    assert not bars.summary.delisted


def test_it_follows_prices_too(tmp_path):
    bars = read(tmp_path, ["1,2020-03-31,,-0.3"], "PRC", ("10", "8"), ("20", "21", "22", "21", "23"))
    np.testing.assert_allclose(bars.returns["1"], [-0.2, -0.3, NAN, NAN])


def test_it_is_not_added_to_returns_that_already_hold_it(tmp_path):
    np.testing.assert_allclose(read(tmp_path, ["1,2020-03-31,-0.9,-0.8"], "MthRet").returns["1"][2:3], -0.9)


def test_one_in_other_units_is_refused(tmp_path):
    with pytest.raises(StiefelError, match="a loss of over 100%"):
        read(tmp_path, ["1,2020-03-31,,-30"])
