import numpy as np
import pandas as pd
import pytest

from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.data.tables.periods import periods_per_year
from stiefel_torch.data.tables.reading import read_ranking_table
from stiefel_torch.errors import StiefelError
from tests.ranking_tables import LONG_COLUMNS, long_table, small_table


def read(frame, **columns):
    return read_ranking_table(frame, TableSettings.parse(columns), DataSettings())


def names_of(labels, **columns):
    frame = pd.DataFrame({"time_period": labels, "index": range(len(labels)), "Norm_Ret_F6M": 0.0, "X1_1": 1.0})
    return [period.name for period in read(frame, **columns).periods]


def test_months_are_gathered_by_variable_whatever_the_order_of_the_columns():
    frame = small_table()
    table = read(frame[frame.columns[::-1]])
    assert table.features[:7] == ("X3_1", "X3_2", "X3_3", "X3_4", "X3_5", "X3_6", "X2_1")
    assert table.periods[0].stocks.months == 6
    np.testing.assert_array_equal(table.periods[0].stocks.values[:, 6], frame["X2_1"][:60])
    np.testing.assert_array_equal(table.periods[0].test, frame["Train"][:60] == 0)
    assert read(frame.drop(columns="X2_3")).periods[0].stocks.months == 1


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["2002_10", "2002_2", "2001_12"], ["2001_12", "2002_2", "2002_10"]),
        ([10, 9, 100], ["9", "10", "100"]),
        ([10.0, 9.0], ["9", "10"]),
        (["era10", "era9"], ["era9", "era10"]),
        (["2003Q1", "2002Q4"], ["2002Q4", "2003Q1"]),
        (["01/31/2003", "12/31/2002"], ["2002-12-31", "2003-01-31"]),
        (pd.to_datetime(["2003-01-31", "2002-12-31"]), ["2002-12-31", "2003-01-31"]),
    ],
)
def test_periods_come_in_time_order(labels, expected):
    assert names_of(labels) == expected


@pytest.mark.parametrize(
    ("every", "expected"),
    [
        ("day", ["2020-06-30", "2020-07-01", "2020-07-06"]),
        ("week", ["2020-06-29", "2020-07-06"]),
        ("month", ["2020-06", "2020-07"]),
        ("quarter", ["2020Q2", "2020Q3"]),
        ("half", ["2020_1", "2020_2"]),
        ("year", ["2020"]),
    ],
)
def test_dates_are_grouped(every, expected):
    assert names_of(["2020-07-06", "2020-06-30", "2020-07-01"], every=every) == expected


def test_grouping_keeps_each_stocks_latest_row_and_counts_what_it_sets_aside():
    frame = long_table(2, 3)
    frame.loc[6] = ["2010-03-31", "T0", 1.0, 0.0, 7.0, np.inf]
    frame.loc[7] = [None, "T1", 1.0, 0.0, 7.0, 1.0]
    table = read(frame[::-1], **LONG_COLUMNS)
    first = table.periods[0]
    np.testing.assert_array_equal(first.stocks.values[first.ids == "T0"], [[7, np.nan]])
    assert [note[:16] for note in table.notes] == ["Set aside 1 rows"] * 2 + ["Columns not used"]
    assert not table.has_split


def test_periods_and_ids_may_be_in_the_index():
    table = read(long_table(2, 3).set_index(["date", "ticker"]), **LONG_COLUMNS)
    assert (table.periods[1].name, table.periods[1].ids.tolist()) == ("2010Q2", ["T0", "T1", "T2"])


def test_a_polars_frame_and_a_file_give_the_same_table_as_pandas(tmp_path):
    polars, frame = pytest.importorskip("polars"), long_table(3, 6).astype({"date": "datetime64[us]"})
    frame.loc[3, "value"] = np.nan
    frame.to_parquet(tmp_path / "table.parquet")
    frame.to_csv(tmp_path / "table.csv", index=False)
    sources = frame, polars.from_pandas(frame), tmp_path / "table.parquet", str(tmp_path / "table.csv")
    assert len({read(each, **LONG_COLUMNS).fingerprint() for each in sources}) == 1
    with pytest.raises(StiefelError, match="several rows in period"):
        read(polars.from_pandas(frame.iloc[[0, 0]]), **LONG_COLUMNS | {"every": None})


def test_unlabelled_rows_of_a_period_with_no_number_come_last():
    frame = small_table().replace({"time_period": {"2000_1": "X"}})
    assert [period.name for period in read(frame[::-1]).periods][-2:] == ["1999_2", "X"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["2001_2", "2002_1", "2002_2", "2003_1"], 2),
        (["2001_11", "2001_12", "2002_1"], 12),
        (["200111", "200112", "200201"], 12),
        (["2001Q4", "2002Q1"], 4),
        (["2001", "2002"], 1),
        (["2001-01-31", "2001-02-28", "2001-03-31"], pytest.approx(12, abs=0.5)),
        (["era1", "era2"], None),
    ],
)
def test_names_tell_how_many_periods_make_a_year(names, expected):
    assert periods_per_year(names) == expected


def test_true_and_false_are_one_and_zero():
    frame = small_table().astype({"Train": bool}).assign(X1_1="TRUE")
    first = read(frame).periods[0]
    np.testing.assert_array_equal(first.test, ~frame["Train"][:60])
    assert (first.stocks.values[:, 0] == 1).all()


def test_a_pattern_never_takes_a_label():
    assert set(read(small_table(), features=["*"]).features) == set(small_table().filter(like="X").columns)


def test_ids_are_read_as_written(tmp_path):
    (path := tmp_path / "table.csv").write_text("time_period,index,Norm_Ret_F6M,X1_1\n1,0700,1,\n1,NA,,2\n")
    table = read(path)
    assert table.periods[0].ids.tolist() == ["0700", "NA"]


@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        (lambda frame: frame, {"target": "Norm_Ret"}, "no column 'Norm_Ret'; set table.target .*Norm_Ret_F6M"),
        (lambda frame: frame, {"split": "train"}, "no column 'train'; set table.split"),
        (lambda frame: frame, {"features": ["Rank_F6M"]}, "'Rank_F6M', which is a label"),
        (lambda frame: frame, {"features": ["Y*"]}, "no column 'Y\\*'; set table.features"),
        (lambda frame: frame, {"id": "time_period"}, "must be different columns"),
        (lambda frame: frame.rename(columns=lambda name: name.replace("X", "f")), {}, "table.features"),
        (lambda frame: frame.assign(Train=2), {}, "must be 0 or 1, not 2"),
        (lambda frame: frame.assign(index="same"), {}, "'same' has several rows in period '1996_2'"),
        (lambda frame: frame.assign(time_period=["spring", "fall"] * 240), {}, "table.period"),
        (lambda frame: frame.assign(time_period=["2002_1", "2002_01"] * 240), {}, "one period in several ways"),
        (lambda frame: frame[:0], {}, "no row"),
    ],
)
def test_a_bad_table_is_refused_in_one_line(change, columns, message):
    with pytest.raises(StiefelError, match=message):
        read(change(small_table()), **columns)
