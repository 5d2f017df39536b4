"""Runs saved in each format, from simulated data, must stay usable. Their files are never regenerated."""

import io
import json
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


@pytest.mark.parametrize(("kind", "data"), [("train", "returns.csv"), ("rank", "table.csv")])
def test_a_run_made_on_a_gpu_predicts_without_one(stiefel, kind, data, monkeypatch):
    saved = Path(__file__).with_name("format_1")
    manifest = Path(shutil.copytree(saved / kind, "run"), "run.json")
    content = json.loads(manifest.read_text())
    content["config"]["device"] = "cuda"
    manifest.write_text(json.dumps(content))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert stiefel("predict", "run", "--data", saved / data) == stiefel("predict", saved / kind, "--data", saved / data)
