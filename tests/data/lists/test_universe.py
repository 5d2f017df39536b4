"""Universes, groups and twins."""

import numpy as np
import pandas as pd
import pytest

from stiefel_torch.data.frames import as_panel
from stiefel_torch.data.market.activity import traded_value
from stiefel_torch.data.simulated import simulate_market
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.panels.twins import twin_groups
from tests.data.clean_market import panel, prices, save
from tests.data.market.panels import build

MARKET = prices(70, ["0700", "AAA", "NA", "ZZ"])
SPELLS = [
    ("0700", "2020-01-01", "2024-01-10"),
    ("0700", "2024-03-16", "2099-12-31"),
    ("NA", "2024-02-01", "2024-02-29"),
    ("aaa", "2024-01-03", "2030-01-01"),
    ("GONE", "2024-01-03", "2030-01-01"),
]
TABLE = pd.DataFrame(SPELLS, columns=["stock", "start", "end"])


@pytest.mark.parametrize("form", ["csv", "open ends", "compact", "parquet", "frame", "indexed", "qlib", "qlib name"])
def test_spells_in_each_form(tmp_path, form):
    table, dated = TABLE, TABLE.astype({"start": "datetime64[us]", "end": "datetime64[us]"})
    if form in ("open ends", "compact"):
        table = table.replace("2099-12-31", "").set_axis(["Ticker", "Start Date", "End Date"], axis=1)
        table = table.replace("-", "", regex=True) if form == "compact" else table
    universe = save(tmp_path, table.to_csv(index=False), "members.csv")
    if form == "parquet":
        dated.to_parquet(universe := tmp_path / "members.parquet")
    elif form in ("frame", "indexed"):
        universe = dated if form == "frame" else dated.set_index("stock")
    elif form.startswith("qlib"):
        (tmp_path / "instruments").mkdir()
        path = save(tmp_path, table.to_csv(sep="\t", header=False, index=False), "instruments/big.txt")
        universe = path if form == "qlib" else "big"
    read = build(MARKET, universe=universe, folder=tmp_path)
    expected = pd.DataFrame(False, read.returns.index, MARKET.columns)
    for stock, start, end in SPELLS[:-1]:
        expected.loc[start:end, stock.upper()] = True
    assert (read.members == expected).all(axis=None)
    assert (read.eligible[:-1] == expected.shift(fill_value=False)).all(axis=None)
    assert (read.eligible[-1] == expected.iloc[-1]).all()
    assert read.summary.unmatched == ["GONE"]
    assert "GONE" in "".join(read.summary.lines())
    assert read.returns.notna().all(axis=None)


def test_a_spell_of_months_lasts_to_the_end_of_its_last_one(tmp_path):
    read = build(MARKET, universe=save(tmp_path, "stock,from,to\nAAA,2024-02,2024-03\nZZ,2024-04,null\n"))
    assert (read.members[:, 1] == read.returns.index.month.isin([2, 3])).all()
    assert (read.members[:, 3] == (read.returns.index.month == 4)).all()


def test_a_list_of_tickers_is_a_universe_for_all_dates(tmp_path):
    files = [save(tmp_path, "Symbol,Name\nZZ,Zed Inc\nNA,Nay Ltd\n"), save(tmp_path, "ZZ\nNA\n", "bare.txt")]
    for universe in (["ZZ", "NA"], *files):
        assert (build(MARKET, universe=universe).members == [False, False, True, True]).all()


@pytest.mark.parametrize(
    ("universe", "message"),
    [
        ("nowhere.csv", "there is no file"),
        ("top 2", "found from volume"),
        (TABLE.assign(stock="X.L"), "'X.L'.*'AAA'"),
        (TABLE.assign(start="1990-01-01", end="1991-01-01"), "no stock is a member"),
        (TABLE.assign(start="2024-03-01", end="2024-02-01"), "ends before it starts"),
        (TABLE.assign(start=1, end=5), "same kind"),
        (TABLE.assign(end="soon"), "'soon' is not a date"),
        (TABLE.rename(columns={"start": "a", "end": "b"}), "the dates in 'a' are not understood"),
        (TABLE.drop(columns="end").rename(columns={"start": "date"}), "do not seem to be a whole list"),
    ],
)
def test_a_bad_universe_is_named(universe, message):
    with pytest.raises(StiefelError, match=f"data.universe: .*{message}"):
        build(MARKET, universe=universe)


def test_the_most_traded_are_chosen_monthly_from_earlier_days(tmp_path):
    volume = [1e3, 1e4, 1e5, 1e6] / MARKET
    volume.loc["2024-02-01":, "0700"] *= 1e5
    read = build(MARKET, volume=volume, close=MARKET, universe="top 2")
    value = (MARKET * volume)[1:].rolling(63, min_periods=1).mean()
    np.testing.assert_allclose(traded_value(read)[1:], value, rtol=1e-5)
    members = pd.DataFrame(read.members, read.returns.index)
    assert not members.iloc[0].any()
    assert (members[1:].loc[:"2024-02"] == [False, False, True, True]).all(axis=None)
    assert (members.loc["2024-03":] == [True, False, False, True]).all(axis=None)
    assert traded_value(build(MARKET)) is None


def test_groups_in_each_form(tmp_path):
    given = {"700": "Tech", "NA": "Banks", "AAA": "Banks", "OTHER": "Oil"}
    rows = "".join(f"Firm {number},{stock},{group}\n" for number, (stock, group) in enumerate(given.items()))
    path = save(tmp_path, "Name,Symbol,GICS Sector\n" + rows + "Firm 9,ZZ,N/A\n", "sectors.csv")
    for groups in (given, pd.Series(given), pd.Series(given).to_frame("kind"), path):
        read = build(MARKET, groups=groups)
        assert read.groups.fillna("").to_dict() == {"0700": "Tech", "AAA": "Banks", "NA": "Banks", "ZZ": ""}
        assert (read.summary.groups, read.summary.ungrouped) == ({"Banks": 2, "Tech": 1}, ["ZZ"])
    assert read.cut(range(5), [2, 0]).groups.tolist() == ["Banks", "Tech"]
    assert panel(save(tmp_path, MARKET), groups=str(path)).groups.equals(read.groups)
    assert build(MARKET, groups={"AAA": 10, "NA": np.nan}).summary.groups == {"10": 1}


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (pd.DataFrame({"stock": ["AAA", "AAA"], "sector": ["Oil", "Gas"]}), "'AAA' is in more than one group"),
        (pd.DataFrame({"stock": ["AAA"], "a": ["Oil"], "b": ["Gas"]}), "name it 'group'"),
        ({"X": "Oil"}, "none of its tickers"),
    ],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(StiefelError, match=message):
        build(MARKET, groups=groups)


@pytest.mark.parametrize(("stocks", "days"), [(5, 100), (60, 754), (60, 3000)])
def test_twins_are_found_and_others_are_not(stocks, days):
    returns, rng = simulate_market(stocks, days), np.random.default_rng(0)
    assert twin_groups(as_panel(returns)).tolist() == list(range(stocks))
    first = returns.to_numpy().T
    early = np.arange(days) < max(days / 4, 70)
    copies = {
        "again": first[0],
        "currency": first[1] + rng.normal(0, 0.004, days),
        "inverse": -2 * first[2],
        "delisted": np.where(early, first[3], np.nan),
        "spun off": np.where(early, first[4], rng.normal(0, 0.02, days)),
    }
    assert twin_groups(as_panel(returns.assign(**copies))).tolist() == [*range(stocks), *range(5)]


def test_real_twins(real_data):
    assert twin_groups(panel(real_data / "challenge/X_train.csv")).tolist() == list(range(50))
    read = panel(real_data / "markets/sp500_2013_2018.parquet")
    labels = pd.Series(twin_groups(read), read.returns.columns)
    assert labels[["GOOG", "FOX", "NWS", "UA"]].tolist() == labels[["GOOGL", "FOXA", "NWSA", "UAA"]].tolist()
    assert labels.nunique() > 0.95 * len(labels)
