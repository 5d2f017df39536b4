"""Damaged and oversized files, and general tables."""

import gzip

import numpy as np
import openpyxl
import pytest

from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.ranking import TableSettings
from stiefel_torch.data.files.formats import read_table
from stiefel_torch.data.files.numbers import parse_numbers
from stiefel_torch.data.reader import read_returns
from stiefel_torch.data.tables.reading import read_ranking_table
from stiefel_torch.errors import StiefelError
from tests.data.clean_market import assert_same, prices, refusal, returns_of, save

PRICES = prices()
TEXT = PRICES.to_csv(lineterminator="\n")
NOISE = np.random.default_rng(0).bytes(2000)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "\n\n", "no table"),
        ("a.csv", "Date,A,B\n", "no row of data"),
        ("a.csv", "<html><body>Too many requests</body></html>", "no table"),
        ("a.csv", NOISE, "not CSV"),
        ("a.csv", TEXT[:-20], "row 31 has"),
        ("a.csv", TEXT.replace("2024-01-09,", "2024-01-09,1,"), "row 7 has 7 fields"),
        ("a.csv", TEXT.replace("2024-01-09", ""), "row 7 has no date"),
        ("a.csv", TEXT.partition("\n")[2], "no header"),
        ("a.csv", TEXT.replace("AAA", ""), "no name"),
        ("a.csv", PRICES.to_csv(index=False), "no dates"),
        ("a.csv", PRICES.round().astype(int).to_csv(index=False), "no dates"),
        ("a.csv", (PRICES * 0).to_csv(), "missing or zero"),
        ("a.csv.gz", gzip.compress(TEXT.encode())[:-40], "damaged"),
        ("a.csv.gz", TEXT, "damaged"),
        ("a.zip", NOISE, "damaged"),
        ("a.parquet", PRICES.to_parquet()[:-50], "damaged"),
        ("a.xlsx", NOISE, "damaged"),
        ("a.xls", TEXT, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_bad_files_give_one_line(tmp_path, name, content, cause):
    path = save(tmp_path, content, name)
    before, _, message = refusal(path).partition(f"{path}: ")
    assert not before
    assert cause in message


def test_an_unfinished_download(tmp_path):
    assert "zero bytes" in refusal(save(tmp_path, TEXT + "\0" * 500))


def test_absent_file_and_empty_folder(tmp_path):
    assert "no such file" in refusal(tmp_path / "absent.csv")
    assert "no CSV" in refusal(tmp_path)


def test_short_rows_can_be_padded(tmp_path):
    frame = PRICES.copy()
    frame.iloc[20:, -1] = np.nan
    path = save(tmp_path, frame.to_csv(lineterminator="\n").replace(",\n", "\n"))
    assert "data.short_rows" in refusal(path)
    assert_same(read_returns(path, short_rows="pad"), returns_of(frame))


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.xlsx"])
def test_the_size_limit(tmp_path, name):
    frame, path = prices(50, [f"S{number}" for number in range(20)]), tmp_path / name
    {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}.get(path.suffix, frame.to_csv)(path)
    assert "data.max_cells" in refusal(path, max_cells=900)
    assert read_returns(path, max_cells=1500).shape == (49, 20)


def test_small_files_that_would_fill_the_memory(tmp_path):
    rows = "".join(f"{day},S{day},1.5\n" for day in range(20_000))
    assert "20,000 dates by 20,000 stocks" in refusal(save(tmp_path, "day,ticker,close\n" + rows))
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "stray.xlsx")
    assert "limit exceeded" in refusal(tmp_path / "stray.xlsx")


def test_a_general_table(tmp_path):
    text = 'Features\n\n ID ;period;code;size;note;gain\nNA;2002.10;007;1.234,5;"a;\nb";5%\n7;2002.20;12;n/a;;-1,5%\n'
    table = read_table(save(tmp_path, text), DataSettings())
    assert list(table.columns) == ["ID", "period", "code", "size", "note", "gain"]
    assert table[["ID", "period", "code"]].to_numpy().tolist() == [["NA", "2002.10", "007"], ["7", "2002.20", "12"]]
    numbers = parse_numbers(table[["size", "gain"]], DataSettings())
    np.testing.assert_array_equal(numbers, [[1234.5, 0.05], [np.nan, -0.015]])
    assert table["note"][0] == "a;\nb"
    with pytest.raises(StiefelError, match="two columns named 'x'"):
        read_ranking_table(save(tmp_path, "id,x,x\na,1.5,2\nb,3,4\n"), TableSettings(), DataSettings())
