"""Runs saved in each format, from simulated data, must stay usable. Their files are never regenerated."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from stiefel_torch import load_run, read_bars
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.workflows.runs.folder import SavedRun
from stiefel_torch.workflows.runs.models import saved_model

SAVED = Path(__file__).with_name("format_1")
RUNS = [("train", "returns.csv"), ("rank", "table.csv")]


def saved_scores(kind):
    """By method, the mean and interval on later dates that the run's own metrics.json holds."""
    metrics = json.loads((SAVED / kind / "metrics.json").read_text())
    if kind == "rank":
        return "spearman", {entry["method"]: entry["spearman"] for entry in metrics["leaderboard"]}
    return "cosine", {method: own["cosine"] for method, own in metrics["protocols"]["later_dates"]["scores"].items()}


@pytest.mark.parametrize(("kind", "data"), RUNS)
def test_a_saved_run_predicts_what_it_did(stiefel, kind, data):
    predicted = pd.read_csv(io.StringIO(stiefel("predict", SAVED / kind, "--data", SAVED / data)))
    pd.testing.assert_frame_equal(predicted.drop(columns="as_of"), pd.read_csv(SAVED / f"{kind}.csv"), atol=1e-4)


@pytest.mark.parametrize("kind", ["train", "rank"])
def test_a_saved_run_shows_its_own_scores_everywhere(stiefel, kind):
    shutil.copytree(SAVED / kind, "run")
    (metric, scores), result = saved_scores(kind), load_run("run")
    table = result.table.query("protocol == 'later_dates' and metric == @metric").set_index("method")
    assert table["mean"].to_dict() == {method: each["mean"] for method, each in scores.items()}
    pd.testing.assert_series_equal(result.series("later_dates", metric).mean(), table["mean"], check_names=False)
    page = Path(stiefel("report", "run").strip()).read_text(encoding="utf-8").replace("\N{MINUS SIGN}", "-")
    assert all(f"{each['mean']:.4f}" in page for each in scores.values())
    assert stiefel("compare", "run", "run").count(f"{scores['stiefel']['mean']:.4f}") == 2


@pytest.mark.parametrize(("kind", "data"), RUNS)
def test_a_saved_config_runs_again_on_the_same_splits(stiefel, kind, data):
    stiefel(kind, SAVED / kind / "config.toml", "--data", SAVED / data, "--out", "again")
    (metric, scores), method = saved_scores(kind), "stiefel" if kind == "rank" else "ridge"
    again = load_run("again").protocols["later_dates"].treatments["as read"][method][metric]
    assert (again.mean, again.periods) == pytest.approx((scores[method]["mean"], scores[method]["periods"]))


@pytest.mark.parametrize(("kind", "data"), RUNS)
def test_a_run_made_on_a_gpu_predicts_without_one(stiefel, kind, data, monkeypatch):
    manifest = Path(shutil.copytree(SAVED / kind, "run"), "run.json")
    content = json.loads(manifest.read_text())
    content["config"]["device"] = "cuda"
    manifest.write_text(json.dumps(content))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert stiefel("predict", "run", "--data", SAVED / data) == stiefel("predict", SAVED / kind, "--data", SAVED / data)


def test_a_saved_book_of_format_2_keeps_its_forecast_and_trades_as_it_did(stiefel):
    saved = SAVED.with_name("format_2")
    run = SavedRun.open(saved / "trade")
    model = saved_model(run, TrainConfig.parse(run.config))
    forecast = model.forecaster.predict(PanelInputs(read_bars(saved / "bars.csv")))[-1]
    assert forecast == pytest.approx([0.68622, 0.69711, -0.8212, 0.52673, -0.39678, -0.69209], abs=1e-4)  # 0.2.0's
    predicted = pd.read_csv(io.StringIO(stiefel("predict", saved / "trade", "--data", saved / "bars.csv")))
    before = pd.read_csv(saved / "trade.csv")
    assert predicted.columns.equals(before.columns)
    assert predicted.set_index("stock")["weight"].corr(before.set_index("stock")["weight"]) > 0.5
    result = load_run(saved / "trade")
    # Today's Sharpe interval is wider, since it allows for error in the volatility.
    before = result.books.headline.drop(columns=["sharpe_low", "sharpe_high"])
    pd.testing.assert_frame_equal(result.traded_again().books.headline[before.columns], before, atol=1e-6)
