import csv
import io

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from stiefel_torch.text import csv_text, printable, spreadsheet_safe


def test_formulas_are_neutralised():
    labels = ["=SUM(A1)", "+1+1", "-2+3", "@A1", " =1", "\tx"]
    assert spreadsheet_safe(labels) == [f"'{label}" for label in labels]


def test_other_labels_stay_as_read():
    labels = ["NA", "0700", "BRK-B", "^GSPC", "EURUSD=X", "M&M", "'quoted", ""]
    assert spreadsheet_safe(labels) == labels


@given(st.lists(st.text('A日 ,"\r\n=\x1b', min_size=1), min_size=1), st.floats(allow_nan=False))
def test_any_names_read_back_from_csv_as_one_row_each(names, number):
    frame = pd.DataFrame({names[0] + "!": names, "score": number})
    header, *rows = csv.reader(io.StringIO(csv_text(frame), newline=""))
    assert [cell.removeprefix("'") for cell in header] == list(frame.columns)
    assert [(name.removeprefix("'"), float(score)) for name, score in rows] == [(name, number) for name in names]
    assert not any(row[0].lstrip().startswith("=") for row in [header, *rows])


def test_ordinary_csv_has_no_quotes_and_empty_cells_for_missing_values():
    frame = pd.DataFrame({"stock": pd.Categorical(["NA", None]), "score": [-0.5, None], "rank": [1, 2]})
    frame["date"] = pd.to_datetime(["2024-01-31", None])
    assert csv_text(frame) == "stock,score,rank,date\nNA,-0.5,1,2024-01-31\n,,2,\n"
    assert csv_text(frame[:0]) == "stock,score,rank,date\n"


def test_control_characters_are_spelt_out_and_other_scripts_stay():
    assert printable("\x1b[2J\x9b\r\u202e") == r"\x1b[2J\x9b\r\u202e"
    assert printable("トヨタ\u3000±é") == "トヨタ\u3000±é"
