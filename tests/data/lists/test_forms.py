"""Holdings, members and groups as people keep them: each is read rightly, or stops with its cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stiefel_torch import StiefelError, read_bars
from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.lists.holdings import read_holdings
from stiefel_torch.data.lists.tickers import positions_among
from stiefel_torch.text import csv_text

CASES = Path(__file__).parents[1] / "cases"  # invented files
BARS = read_bars(CASES / "bars.csv")
CLOSE = BARS.fields["close"].iloc[-1]
ALWAYS = "1111111111111"  # the returns run from 14 to 30 March 2023


@pytest.fixture
def file(tmp_path):
    """A case by its name, or else a file of this text, in which a bar stands for a line break."""

    def path_of(given):
        if given.endswith(".csv"):
            return CASES / given
        (path := tmp_path / "list.csv").write_text(given.replace("|", "\n") + "\n", encoding="utf-8")
        return path

    return path_of


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("holdings_side.csv", {"QAA": 0.05, "QBB": -0.04, "QCC": -0.03}),
        ("holdings_two_dates.csv", {"QAA": 0.06, "QCC": -0.04}),
        ("holdings_broker_export.csv", {"QAA": 0.5, "QBB": 0.3}),
        ("Ticker,Weight (%)|QAA,5|QBB,-0.4", {"QAA": 0.05, "QBB": -0.004}),
        ("Ticker,Weight (%)|QAA,0.5%|QBB,-4%", {"QAA": 0.005, "QBB": -0.04}),
        ("Ticker;Side;Weight|QAA;S;-0,05||QBB;L;0,04|Cash;;1,01|Total;;1", {"QAA": -0.05, "QBB": 0.04}),
        ("QAA,0.1|QBB,-0.2", {"QAA": 0.1, "QBB": -0.2}),
        ("symbol,market value|QAA,600|QBB,-200|USD,600", {"QAA": 0.6, "QBB": -0.2}),
        ("symbol,name,value|QAA,Qa,600|,Cash balance,400|,Total,1000", {"QAA": 0.6}),
        ("symbol,qty,price|QAA,10,30|QBB,-5,20|CASH,800,", {"QAA": 0.3, "QBB": -0.1}),
        ("symbol,position,market value|QAA,3,150|QBB,-2,-100|CASH,,950", {"QAA": 0.15, "QBB": -0.1}),
        ("symbol,shares|QAA,10|QBB,1", (CLOSE * pd.Series({"QAA": 10, "QBB": 1}) / (10 * CLOSE.QAA + CLOSE.QBB))),
        ("My book||ticker,weight|QAA,0.1|Prices are delayed by 15 minutes", {"QAA": 0.1}),
    ],
)
def test_holdings_are_read(file, source, expected):
    held, _, _ = read_holdings(file(source), BARS, DataSettings())
    assert held.to_dict() == pytest.approx(pd.Series(expected).dropna().to_dict())


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("holdings_blank_weight.csv", "no weight for 'QAA', in row 3"),
        ("holdings_shares.csv", "needs a row for CASH"),
        ("ticker,position|QAA,1|QBB,-1", "may be shares or money"),
        ("ticker,weight|QAA,3|QBB,-2|QCC,4", "9 times the capital"),
        ("ticker,weight (%)|QAA,0.05|QBB,0.04", "fractions or percent"),
        ("ticker,weight|QAA,0.1|,0.2", "no ticker"),
        ("ticker,weight|QAA,0,1", "more cells than the header"),
        ("ticker,side,weight|QAA,Hedge,0.1", "no side"),
        ("ticker,side,weight|QAA,Long,-0.1", "no positive amount"),
        ("ticker,weight,target|QAA,0.1,0.2", "amounts in 'target'"),
        ("ticker,weight,kind|QAA,0.1,long|QBB,0.1,short", "flags or sides in 'kind'"),
        ("ticker,weight,sold on|QAA,0.1,2023-03-01|QBB,0.1,", "dates in 'sold on'"),
        ("date,ticker,weight|2023-01-05,QAA,0.1|2023-02-01,QBB,0.1", "whole list"),
        ("account,ticker,weight|mine,QAA,0.1|hers,QAA,0.2", "several lists"),
        ("stock,score,rank,as_of|QAA,0.02,1,2023-03-30", "amounts in 'score'"),
        ("ticker,weight,book|QAA,0.1,Long Book|QBB,0.1,Short Book", "flags or sides in 'book'"),
        ("ticker,weight,desk|QAA,0.1,north|QBB,0.1,north|QCC,0.1,south", "kinds of row in 'desk'"),
        ("ticker,asset class,value|QAA,STK,200|QAA,OPT,100", "flags or sides in 'asset class'"),
        ("ticker,currency,value|QAA,HKD,780|CASH,USD,100", "several currencies"),
        ("ticker,value|QAA,200|QBB,300|All equities,500", "'All equities', is no ticker, cash or total"),
        ("ticker,return (%)|QAA,11.5|QBB,-3.2", "amounts in 'return"),
        ("ticker,shares|QAA,10|GONE,5|CASH,100", "no price for 'GONE'"),
    ],
)
def test_holdings_that_are_not_understood_stop_the_read(file, source, cause):
    with pytest.raises(StiefelError, match=cause) as refusal:
        read_holdings(file(source), BARS, DataSettings())
    assert str(refusal.value).splitlines()[1:] == [
        "ticker,weight  (or shares or value, with a row for CASH)",
        "AAPL,-0.02",
    ]


@pytest.mark.parametrize("total", ["Total Portfolio Value", "Net Liquidation Value", "NAV", "总资产"])
def test_a_total_is_no_holding(file, total):
    source = f'Symbol,Market Value|="QAA","$2,000"|QBB,"$3,000"|Equities Total,"$5,000"|Cash,"$5,000"|{total},"$10,000"'
    held, account, _ = read_holdings(file(source), BARS, DataSettings())
    assert held.to_dict() == pytest.approx({"QAA": 0.2, "QBB": 0.3})
    assert "set aside 2 of its rows" in account


def test_three_decimals_after_a_comma_are_not_thousands(file):
    held, _, _ = read_holdings(file("ticker;shares;price|QAA;2,500;20,50|CASH;48,750;"), BARS, DataSettings())
    assert held["QAA"] == pytest.approx(0.5125)
    with pytest.raises(StiefelError, match="may be decimal or group thousands"):
        read_holdings(file("ticker;shares;price|QAA;10;20,125|CASH;100;"), BARS, DataSettings())


def test_shares_are_valued_at_the_price_that_was_traded(file):
    hfq = read_bars(CASES / "adjusted_bars_raw_volume.csv")  # QAA's adjusted close is 40 times its price
    held, account, _ = read_holdings(file("ticker,shares|QAA,10|CASH,1000"), hfq, DataSettings())
    assert held["QAA"] == pytest.approx(10 * CLOSE["QAA"] / (10 * CLOSE["QAA"] + 1000))
    assert "valued at the data's last closes" in account


@given(
    st.lists(
        st.text("=+-@'ab1 ,\"", min_size=2, max_size=4).map(lambda text: f"{text[0]}x{text[1:]}y".strip()),
        min_size=1,
        unique=True,
    )
)
def test_what_predict_writes_comes_back_as_it_was(tmp_path_factory, tickers):
    panel = read_bars(
        pd.DataFrame(np.full((3, len(tickers)), [[0.01], [-0.02], [0.03]]), columns=tickers), values="returns"
    )
    weights = pd.Series(np.linspace(-0.1, 0.2, len(tickers)), panel.returns.columns)
    written = pd.DataFrame({"stock": weights.index, "weight": weights.to_numpy(), "rank": 1, "as_of": "2023-03-30"})
    (path := tmp_path_factory.mktemp("held") / "held.csv").write_text(csv_text(written))
    assert read_holdings(path, panel, DataSettings())[0].to_dict() == pytest.approx(weights.to_dict())


def members(bars):
    rows = {stock: "".join(map(str, 1 * column)) for stock, column in zip(bars.returns, bars.members.T, strict=True)}
    return {stock: row for stock, row in rows.items() if "1" in row}


BY_DATE = {"QAA": ALWAYS, "QBB": "1111100000000", "QDD": "0000011111111"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "universe_no_dates_row.csv",
            {"QAA": ALWAYS, "QBB": "0111111111110"} | dict.fromkeys(["QCC", "QDD"], BY_DATE["QDD"]),
        ),
        ("universe_ticker_lists.csv", BY_DATE | {"QCC": "1111111110000", "QEE": "0000000001111"}),
        ("universe_index_weight.csv", {"QAA": "1111111110000", "QBB": ALWAYS, "QCC": ALWAYS, "QDD": "0000000001111"}),
        ("universe_date_added.csv", {"QAA": ALWAYS, "QBB": "0000011111111", "QCC": ALWAYS}),
        ("universe_yyyymm.csv", dict.fromkeys(["QBB", "QCC", "QDD"], ALWAYS)),
        ("date,ticker|2023-03-21,QDD|2023-03-01,QAA|2023-03-01,QBB|2023-03-21,QAA", BY_DATE),
        ("""date,tickers|2023-03-01,"['QAA', 'QBB']"|2023-03-21,"['QAA', 'QDD']" """, BY_DATE),
        ("date,tickers|2023-03-01,QAA QBB|2023-03-21,QAA QDD", BY_DATE),
        ("date,ticker,weight|20230301,QAA,1|20230301,QBB,2|20230321,QAA,1|20230321,QBB,0|20230321,QDD,3", BY_DATE),
        (",Symbol,Name,Market cap|0,QAA,Qa,1.5|1,QBB,Qb,2.5", {"QAA": ALWAYS, "QBB": ALWAYS}),
        ("GONE\t2020-01-02\t2021-01-04|QAA\t2020-01-02\t2030-01-02|SID\t2020-01-02\t2021-01-04", {"QAA": ALWAYS}),
    ],
)
def test_members_are_read(file, source, expected):
    assert members(read_bars(CASES / "bars.csv", universe=file(source))) == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("universe_added_removed.csv", "who the first members were"),
        ("universe_column_per_date.csv", "not understood"),
        ("universe_flag.csv", "flags or sides in 'in_index'"),
        ("date,ticker,change|2023-03-01,QAA,add|2023-03-21,QAA,remove", "flags or sides in 'change'"),
        ("ticker,status|QAA,current|QBB,former", "'status'"),
        ("ticker,date|QAA,2023-03-01|QBB,2023-03-21", "whole list"),
        ("ticker,start,end,announced|QAA,2023-03-01,,2023-02-01", "dates in 'announced'"),
        ("ticker,year|QAA,2022|QBB,2023", "'year'"),
        ("ticker,conm|QAA,Large|QBB,Large|QCC,Small", "kinds of row in 'conm'"),
        ("证券代码,调整方向|QAA,调入|QBB,调出", "flags or sides in '调整方向'"),
        ("ticker,end,current|QAA,,Y|QBB,,N|QCC,2023-03-20,N", "flags or sides in 'current'"),
        ("index,ticker|large,QAA|small,QBB", "several lists"),
        ("date,ticker,weight|2023-03-01,QAA,1|2023-03-01,QBB,", "no weight for 'QBB'"),
    ],
)
def test_members_that_are_not_understood_stop_the_read(file, source, cause):
    with pytest.raises(StiefelError, match=f"(?s)data.universe: .*{cause}.*accepted form"):
        read_bars(CASES / "bars.csv", universe=file(source))


@pytest.mark.parametrize(
    ("data", "source", "expected"),
    [
        ("bars_codes.csv", "universe_numbered_rows.csv", ["000005", "000006"]),
        ("bars_codes.csv", "id,Wertpapier|1,000005|2,000006|3,609901", ["000005", "000006"]),
        ("bars_qlib_codes.csv", "universe_tushare_codes.csv", ["SH609901", "SZ009903"]),
    ],
)
def test_the_tickers_are_found_by_name_and_not_by_chance(file, data, source, expected):
    assert members(read_bars(CASES / data, universe=file(source))) == dict.fromkeys(expected, ALWAYS)


def test_a_flag_that_repeats_the_spells_is_harmless(file):
    source = "S_INFO_WINDCODE,S_CON_WINDCODE,S_CON_OUTDATE,CUR_SIGN|000300.SH,QAA,present,1|000300.SH,QBB,20230320,0"
    assert members(read_bars(CASES / "bars.csv", universe=file(source))) == {"QAA": ALWAYS, "QBB": BY_DATE["QBB"]}


def test_a_first_ticker_that_the_data_lack_is_no_header(file):
    assert read_bars(CASES / "bars.csv", universe=file("GONE|QAA|QBB")).summary.unmatched == ["GONE"]


@pytest.mark.parametrize(("source", "warns"), [("universe_date_added.csv", True), ("universe_yyyymm.csv", False)])
def test_today_s_list_gets_a_word_on_survivors(source, warns):
    assert ("survivors" in repr(read_bars(CASES / "bars.csv", universe=CASES / source))) == warns


@pytest.mark.parametrize(
    ("source", "column"),
    [
        ("groups_sector_and_country.csv", "GICS_SECTOR_NAME"),
        ("groups_blank_rows.csv", "sector"),
        ("ticker,Industry,Sector|QAA,a,x|QBB,b,y|QCC,c,z|QDD,d,z", "Sector"),
        ("ticker,name,Branche|QAA,Qa,x|QBB,Qb,y|QCC,Qc,z", "Branche"),
        ("QAA,10|QBB,20|QCC,30", "column 2"),
    ],
)
def test_groups_are_read_and_their_column_is_named(file, source, column):
    bars = read_bars(CASES / "bars.csv", groups=file(source))
    assert len(bars.summary.groups) == 3
    assert f"group {column!r}" in repr(bars)


def test_a_country_does_not_win_over_a_column_that_is_not_known(file):
    with pytest.raises(StiefelError, match="which of 'Branche', 'country' is the group"):
        read_bars(CASES / "bars.csv", groups=file("ticker,Branche,country|QAA,x,DE|QBB,y,DE"))


@pytest.mark.parametrize(
    ("stocks", "tickers", "expected"),
    [
        (
            ["SH600000", "SZ000001"],
            ["600000.SH", "sh.600000", "600000.SS", "600000", "1", "000001.XSHE"],
            [0] * 4 + [1] * 2,
        ),
        (["SH000001", "SZ000001"], ["000001", "000001.SZ"], [-1, 1]),
        (["SZ000001"], ["000001.SH"], [-1]),
        (["BRK-B", "BRK"], ["BRK.B", "brk/b", "BRK B", "BRK.A", "BRK.B US Equity"], [0, 0, 0, -1, 0]),
        (["AAPL", "T", "BRK-B"], ["AAPL", "T.TO", "BRKB", "T."], [0, -1, 2, 1]),
        (["000001.SZ", "0700.HK"], ["00001", "00700"], [-1, 1]),
        (["BF.B", "BF-B"], ["BF-B", "BF/B"], [1, -1]),
        (["TCS.NS", "TCS.BO", "0700.HK"], ["TCS", "tcs.bo", "700"], [-1, 1, 2]),
    ],
)
def test_a_ticker_matches_across_spellings_where_that_is_unambiguous(stocks, tickers, expected):
    assert positions_among(pd.Index(stocks), pd.Series(tickers)).tolist() == expected


def test_the_command_shows_the_accepted_form_in_two_lines(stiefel):
    stiefel("inspect", CASES / "bars.csv", data__universe=CASES / "universe_flag.csv", fails=True)
    assert stiefel.errors.splitlines()[-1] == "    AAPL,2015-01-02,2018-06-29"
    assert len(stiefel.errors.splitlines()) == 3
