"""Runs saved in each format, from simulated data, must stay usable. Their files are never regenerated."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.parametrize(("kind", "data"), [("train", "returns.csv"), ("rank", "table.csv")])
def test_a_saved_run_still_predicts_reports_and_compares(stiefel, kind, data):
    saved = Path(__file__).with_name("format_1")
    shutil.copytree(saved / kind, "run")
    predicted = pd.read_csv(io.StringIO(stiefel("predict", "run", "--data", saved / data)))
    pd.testing.assert_frame_equal(predicted, pd.read_csv(saved / f"{kind}.csv"), atol=1e-4)
    assert "Verdict" in Path(stiefel("report", "run").strip()).read_text()
    assert "run" in stiefel("compare", "run", "run")
