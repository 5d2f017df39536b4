"""`stiefel rank`, `predict` and `compare` on ranking runs, from the command line."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

from stiefel_torch import StiefelError, load_run
from stiefel_torch.cli.main import app
from stiefel_torch.config import ranking as names
from stiefel_torch.config.loading import load
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.validation.refits import RefitWork
from stiefel_torch.validation.result import BETAS, LOADINGS, SCORES
from stiefel_torch.validation.tables.dataset import TableDataset
from stiefel_torch.workflows import rank
from stiefel_torch.workflows.predict.command import Request, predict
from stiefel_torch.workflows.runs.folder import SavedRun
from tests.ranking_tables import TARGET, fair_game, long_table, small_table

METHODS = '--set=methods=["stiefel","ridge"]'


def stiefel(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def ranking(*arguments):
    return pd.read_csv(io.StringIO(stiefel("predict", *arguments))).set_index("stock")["rank"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("rank"), small_table(14)
    frame.to_csv(folder / "table.csv", index=False)
    output = stiefel("rank", "--data", folder / "table.csv", "--out", folder / "run", METHODS)
    return folder, frame, output


def test_the_printed_score_is_that_of_the_written_predictions(finished):
    folder, frame, output = finished
    written = pd.read_csv(folder / "run/predictions/stiefel.csv")
    assert list(written.columns) == ["time_period", "index", "Rank_F6M"]
    assert written["index"].tolist() == frame.query("Train == 0 and time_period >= '2002_1'")["index"].tolist()
    assert all(
        sorted(ranks) == list(range(1, len(ranks) + 1)) for _, ranks in written.groupby("time_period")["Rank_F6M"]
    )
    rows = written.merge(frame[["index", TARGET]]).dropna().groupby("time_period")
    expected = np.mean([spearmanr(-each["Rank_F6M"], each[TARGET])[0] for _, each in rows])
    entry = next(each for each in SavedRun.open(folder / "run").metrics["leaderboard"] if each["method"] == "stiefel")
    assert entry["spearman"]["mean"] == pytest.approx(expected, abs=1e-12)
    assert f"{expected:.4f}" in output
    assert "the labelled Train == 0 rows" in output


def test_the_run_holds_its_factors_and_events_but_no_test_label(finished):
    run = finished[0] / "run"
    loadings, betas = (pd.read_csv(run / name, index_col=0) for name in (LOADINGS, BETAS))
    np.testing.assert_allclose(loadings.T @ loadings, np.eye(10), atol=1e-12)
    assert (loadings.index[0], betas.index[0], betas.index[-1]) == ("X1_1", "1996_2", "2002_2")
    assert pd.read_parquet(run / rank.HISTORY).query("Train == 0")[TARGET].isna().all()
    events = EventAccumulator(str(run / "tensorboard/ridge")).Reload().Scalars("period/spearman")
    expected = pd.read_csv(run / SCORES).query("method == 'ridge'")["spearman"].dropna()
    assert [event.value for event in events] == pytest.approx(expected.tolist())


@pytest.mark.parametrize("method", ["stiefel", "ridge"])
def test_predict_ranks_a_new_period_as_the_backtest_did(finished, tmp_path, method):
    folder, frame, _ = finished
    new = frame.query("time_period == '2003_1'").drop(columns=[TARGET, "Train", "Rank_F6M"])
    new[new.columns[::-1]].to_csv(tmp_path / "new.csv", index=False)
    found = ranking(folder / "run", "--data", tmp_path / "new.csv", f'--set=methods=["{method}"]')
    written = pd.read_csv(folder / f"run/predictions/{method}.csv").query("time_period == '2003_1'")
    assert found.to_dict() == written.set_index("index")["Rank_F6M"].to_dict()


def test_predict_uses_no_saved_period_after_the_one_it_ranks(finished, tmp_path):
    folder, frame, _ = finished
    frame.query("time_period == '2002_1'").to_csv(tmp_path / "old.csv", index=False)
    written = pd.read_csv(folder / "run/predictions/stiefel.csv").query("time_period == '2002_1'")
    found = ranking(folder / "run", "--data", tmp_path / "old.csv", METHODS)
    assert found[written["index"]].rank().tolist() == written["Rank_F6M"].tolist()
    guided = ranking(folder / "run", "--data", tmp_path / "old.csv", "--set=protocol=same_period")
    assert set(guided.index) == set(written["index"])


def test_the_run_saves_the_scores_behind_its_ranks(finished):
    saved = load_run(finished[0] / "run").predictions["ridge"]
    assert (saved.groupby("time_period")["score"].rank(ascending=False) == saved["Rank_F6M"]).all()


def test_predict_takes_the_leader_and_a_live_period_and_counts_its_stocks(tmp_path):
    frame = fair_game(16)
    frame[TARGET] += 3 * frame["X1_1"].abs()  # which a forest can see, and a ridge cannot
    frame[:900].to_parquet(tmp_path / "past.parquet")
    live = pd.concat([frame[720:900], frame[900:950].assign(time_period="X")]).drop(columns=TARGET)
    live.to_parquet(tmp_path / "live.parquet")
    settings = '--set=methods=["ridge","forest"]', "--set=windows.gap=0", "--set=trees.count=10"
    stiefel("rank", "--data", tmp_path / "past.parquet", "--out", tmp_path / "run", *settings)
    found, notes = predict(SavedRun.open(tmp_path / "run"), Request(tmp_path / "live.parquet"))
    assert list(found.columns) == ["stock", "score", "rank", "as_of"]
    assert set(found["as_of"]) == {"X"}
    assert "by forest, which led the backtest" in notes[0]
    assert "Ranked 50 of the file's 60 stocks" in notes[1]


def test_only_work_for_a_gpu_is_kept_to_one_process(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    config = RankConfig.parse({"device": "cuda"})
    dataset = TableDataset(rank.open_table(config), config, None)
    forest, lstm = (dataset.seconds(names.METHODS[name](config)) for name in ("forest", "cnn_lstm"))
    assert lstm is None
    assert forest > 0


def test_predict_names_a_missing_feature(finished, tmp_path):
    finished[1].drop(columns="X2_1").to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(StiefelError, match="no column 'X2_1'"):
        ranking(finished[0] / "run", "--data", tmp_path / "new.csv")


def test_an_interrupted_backtest_resumes_with_only_the_missing_or_damaged_refits(finished, tmp_path, monkeypatch):
    folder, ran = finished[0], []
    config = load(RankConfig, None, folder / "table.csv", [METHODS.removeprefix("--set=")])

    def interrupt(method, done, total):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rank.rank(config, tmp_path, None, interrupt)
    damaged = tmp_path / "tasks/later_dates/1/0000.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-9])
    refit = RefitWork.__call__
    monkeypatch.setattr(RefitWork, "__call__", lambda work, task: ran.append(task) or refit(work, task))
    rank.rank(config, tmp_path, None, lambda *_: None)
    assert ran == [("ridge", 0), ("stiefel", 2), ("ridge", 2)]
    for name in ("predictions/stiefel.csv", "predictions/ridge.csv", LOADINGS):
        assert (tmp_path / name).read_bytes() == (folder / "run" / name).read_bytes()


def test_a_cluster_gives_the_same_predictions(finished, tmp_path):
    distributed, folder = pytest.importorskip("distributed"), finished[0]
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **loopback) as cluster:
        stiefel(
            "rank", "--data", folder / "table.csv", "--out", tmp_path, METHODS, "--scheduler", cluster.scheduler_address
        )
    for name in ("predictions/stiefel.csv", "predictions/ridge.csv", BETAS):
        assert (tmp_path / name).read_bytes() == (folder / "run" / name).read_bytes()


def test_compare_says_when_runs_are_not_alike(finished, tmp_path):
    folder = finished[0]
    for name, setting in (("same", "factors=2"), ("other", "protocol=same_period")):
        stiefel("rank", "--data", folder / "table.csv", "--out", tmp_path / name, METHODS, f"--set={setting}")
    assert "Paired difference on later dates" in stiefel("compare", folder / "run", tmp_path / "same")
    assert "are not like for like" in stiefel("compare", folder / "run", tmp_path / "other")


def test_a_long_table_runs_from_a_config_and_its_text_stays_text(tmp_path):
    frame = long_table().replace({"ticker": {"T0": "=1+1"}})
    frame[:440].to_csv(tmp_path / "past.csv", index=False)
    frame[440:].drop(columns="forward").to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "config.toml").write_text(
        'methods = ["stiefel"]\nprotocol = "same_period"\ndata.path = "past.csv"\nwindows.gap = 1\n'
        '[table]\nperiod = "date"\nid = "ticker"\ntarget = "forward"\nfeatures = ["value", "s*"]\nevery = "quarter"\n'
    )
    output = stiefel("rank", tmp_path / "config.toml", "--out", tmp_path / "run")
    assert "NOT A FORECAST" in output
    assert "not drawn to guide" in output
    assert "'=1+1" in pd.read_csv(tmp_path / "run/predictions/stiefel.csv")["index"].tolist()
    found = ranking(tmp_path / "run", "--data", tmp_path / "new.csv").rename({"'=1+1": "=1+1"})
    assert found.corr(frame[440:].set_index("ticker")["forward"], method="spearman") < -0.7


def test_with_no_data_the_table_is_simulated(tmp_path):
    assert "built-in simulated table" in stiefel("rank", "--out", tmp_path / "run", '--set=methods=["ridge"]')
    with pytest.raises(StiefelError, match="needs --data FILE"):
        stiefel("rank", "us_fundamentals", "--out", tmp_path / "other")


def test_a_missing_extra_stops_the_run_before_it_starts(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "catboost", None)
    monkeypatch.delitem(sys.modules, "stiefel_torch.methods.tables.ieee.boosted", raising=False)
    with pytest.raises(StiefelError, match=r"'boosted' needs catboost.*pip install '.\[boosting\]'"):
        stiefel("rank", "rank_all", "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_us_fundamentals_runs_from_its_preset(real_data, tmp_path):
    stiefel("rank", "us_fundamentals", "--data", real_data / "ranking/us_fundamentals.csv", "--out", tmp_path, METHODS)
    metrics = SavedRun.open(tmp_path).metrics
    assert len(metrics["data"]["features"]) == 41
    assert metrics["leaderboard"][0]["spearman"]["periods"] >= 10
