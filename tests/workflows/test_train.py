import json
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from stiefel_torch import StiefelFactors, load_run, read_returns, simulate_bars
from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.reader import read_panel
from stiefel_torch.validation.panels.protocols import stock_folds
from tests import dense

SMALL = {"depth": 10, "factors": 2, "baseline__draws": 20}
GOALS = ["forecast", "transfer", "in_sample"]


def metrics(run):
    return json.loads(Path(run, "metrics.json").read_text())


def cosine(run, protocol, method="stiefel"):
    return metrics(run)["protocols"][protocol]["scores"][method]["cosine"]["mean"]


@pytest.mark.parametrize(("goal", "lead"), list(zip(GOALS, ["Later dates", "Other stocks", "In sample"], strict=True)))
def test_a_run_holds_the_estimators_model_and_leads_with_its_goal(stiefel, small_file, goal, lead):
    output = stiefel("train", "--data", small_file, "--out", "run", goal=goal, **SMALL)
    assert output.split("\n─")[0].splitlines()[-1].startswith(lead)
    assert ("is above zero" in output) == (goal != "in_sample")  # a score in sample gets no verdict
    returns = read_returns(small_file)
    model = StiefelFactors(goal, depth=10, factors=2).fit(returns)
    np.testing.assert_allclose(load_file("run/model.safetensors")["A"], model.A_, atol=1e-6)
    assert cosine("run", "in_sample") == pytest.approx(model.score(returns), abs=1e-7)
    assert set(metrics("run")["protocols"]["later_dates"]["scores"]) >= {
        "stiefel",
        "random search",
        "ridge",
        "reversal",
    }


def test_held_out_scores_equal_refitting_by_hand(stiefel, small_file):
    stiefel("train", "--data", small_file, "--out", "run", goal="in_sample", dtype="float64", **SMALL)
    returns, scores = read_returns(small_file), []
    for split in stock_folds(dense.panel(dense.noise(12, 260)), TrainConfig(depth=10)).splits:
        model = StiefelFactors("in_sample", depth=10, factors=2, dtype="float64")
        scores.append(
            model.fit(returns.iloc[:, list(split.fit_stocks)]).score(returns.iloc[:, list(split.score_stocks)])
        )
    assert cosine("run", "other_stocks") == pytest.approx(np.mean(scores), abs=1e-9)


def test_the_saved_config_repeats_the_run_exactly(stiefel, small_file):
    stiefel("train", "--data", small_file, "--out", "first", **SMALL)
    stiefel("train", "first/config.toml", "--out", "second")
    for name in ("model.safetensors", "metrics.json", "config.toml"):
        assert Path("first", name).read_bytes() == Path("second", name).read_bytes()
    assert "same data and splits" in stiefel("compare", "first", "second")
    stiefel("baseline", "--data", small_file, "--out", "third", seed=1, **SMALL)
    assert "differ in the splits of other stocks" in stiefel("compare", "first", "third")
    stiefel("baseline", "--out", "fourth", validation__refits=0, validation__folds=0, **SMALL)
    assert "differ in their data" in stiefel("compare", "first", "fourth")


@pytest.mark.parametrize(
    "changes", [{}, {"goal": "transfer"}, {"horizons": [5, 1], "market": "beta", "validation__window": "rolling"}]
)
def test_later_data_change_no_earlier_prediction(stiefel, small_file, changes):
    returns = read_returns(small_file)
    returns.iloc[:200, 0] = np.nan  # lists only later
    changed = returns.copy()
    changed.iloc[200:] = dense.noise(60, 12, missing=0.1).numpy()
    for name, frame in (("before", returns), ("after", changed)):
        frame.to_csv(f"{name}.csv")
        stiefel("train", "--data", f"{name}.csv", "--out", name, **SMALL, **changes)
    before, after = (pd.read_parquet(f"{name}/predictions.parquet") for name in ("before", "after"))
    edge = returns.index[200]
    assert len(before[:edge]) > 50
    pd.testing.assert_frame_equal(before[:edge], after[:edge], check_exact=True)
    assert not before[edge:].equals(after[edge:])


@pytest.mark.parametrize("goal", GOALS)
def test_held_out_stocks_change_no_fitted_parameter(stiefel, small_file, goal):
    returns = read_returns(small_file)
    held_out = stock_folds(dense.panel(dense.noise(12, 260)), TrainConfig(depth=10)).splits[0].score_stocks
    returns.iloc[:, list(held_out)] = dense.noise(260, len(held_out)).numpy()
    returns.to_csv("changed.csv")
    for name, file in (("before", small_file), ("after", "changed.csv")):
        stiefel("train", "--data", file, "--out", name, goal=goal, dtype="float64", validation__refits=0, **SMALL)
    before, after = (load_file(f"{name}/refits.safetensors")["other_stocks"] for name in ("before", "after"))
    np.testing.assert_allclose(before[0], after[0], atol=1e-10)
    assert np.abs(before[1] - after[1]).max() > 1e-3


def test_a_saved_run_starts_the_fit_but_no_refit(stiefel, small_file):
    options = {"goal": "in_sample", **SMALL}
    stiefel("train", "--data", small_file, "--out", "first", **options)
    stiefel("train", "--data", small_file, "--out", "cold", training__steps=0, **options)
    stiefel("train", "--data", small_file, "--out", "warm", training__steps=0, training__init="first", **options)
    assert cosine("warm", "in_sample") == pytest.approx(cosine("first", "in_sample"), abs=1e-7)
    assert cosine("warm", "in_sample") > cosine("cold", "in_sample")
    assert cosine("warm", "later_dates") == cosine("cold", "later_dates")
    assert "has depth 10" in stiefel("train", "--data", small_file, depth=12, training__init="first", fails=True)


def test_noise_is_called_noise_and_short_data_say_so(stiefel):
    pd.DataFrame(dense.noise(60, 12).numpy(), pd.bdate_range("2020-01-01", periods=60)).add_prefix("S").to_csv("a.csv")
    output = stiefel("train", "--data", "a.csv", **SMALL)
    assert "is not distinguishable from zero" in output
    assert "Later dates: not run: the data are too short" in output


@pytest.mark.parametrize(("goal", "held_out"), [("forecast", "later_dates"), ("in_sample", "other_stocks")])
def test_tensorboard_events(stiefel, small_file, goal, held_out):
    changes = {"training__steps": 13, "training__tolerance": 0, "training__learning_rate": 0.01, "log_every": 4}
    stiefel("train", "--data", small_file, "--out", "run", goal=goal, **changes, **SMALL)

    def events(series=""):
        return EventAccumulator(f"run/tensorboard/{series}").Reload()

    steps = [*range(10), 12, 13]
    for tag in ("loss", "gradient_norm", "orthonormality_error"):
        assert [point.step for point in events("training").Scalars(tag)] == steps
    for series, protocol in (("training", "in_sample"), (f"held_out_{held_out}", held_out)):
        for suffix, method in (("", "stiefel"), ("_random_search", "random search")):
            curve = events(series + suffix).Scalars("cosine")
            assert [point.step for point in curve] == steps
            assert curve[-1].value == pytest.approx(cosine("run", protocol, method), abs=1e-6)
    assert set(events().Tags()["images"]) == {"weights/filter", "weights/A"}
    assert b"depth = 10" in events().Tensors("config/text_summary")[0].tensor_proto.string_val[0]
    start = events().PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    assert metadata.parse_session_start_info_plugin_data(start).hparams["training.steps"].number_value == 13


@pytest.mark.parametrize(
    ("changes", "first", "refits", "fit_from"),
    [
        ({"validation__refits": 1}, 135, 1, lambda end: 0),
        ({"validation__train_days": 50, "validation__refits": 2}, 60, 2, lambda end: 0),
        ({"validation__train_days": 50, "validation__window": "rolling"}, 60, 5, lambda end: end - 60),
        ({"validation__train_days": 50, "validation__gap": 3, "validation__refits": 2}, 63, 2, lambda end: 0),
    ],
)
def test_walk_forward_predictions_equal_refitting_by_hand(stiefel, small_file, changes, first, refits, fit_from):
    stiefel("train", "--data", small_file, "--out", "run", dtype="float64", **SMALL, **changes)
    returns, parts = read_returns(small_file), []
    for start, stop in pairwise(np.linspace(first, 260, refits + 1).round().astype(int)):
        end = start - changes.get("validation__gap", 0)
        model = StiefelFactors(depth=10, factors=2, dtype="float64").fit(returns[fit_from(end) : end])
        parts.append(model.predict(returns)[start:stop])
    pd.testing.assert_frame_equal(pd.read_parquet("run/predictions.parquet"), pd.concat(parts), check_freq=False)


def test_folds_repeats_draws_and_factors_set_what_is_saved(stiefel, small_file):
    changes = {"validation__folds": 2, "validation__repeats": 3, "factors": 3, "baseline__draws": 7}
    assert "of 7 won" in stiefel("baseline", "--data", small_file, "--out", "run", **(SMALL | changes))
    assert load_file("run/refits.safetensors")["other_stocks"].shape == (6, 1, 10)
    assert load_file("run/model.safetensors")["A"].shape == (10, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dept": 5}, "the nearest is 'depth'"),
        ({"learning_rate": 0.1}, "the nearest is 'training.learning_rate'"),
        ({"trainin__steps": 5}, "the nearest is 'training.steps'"),
        ({"report": 3}, "such as report.quantiles"),
        ({"depth": "many"}, "depth cannot be 'many'"),
        ({"baseline__ridge": "some"}, "expected 'auto' or a valid number"),
        ({"factors": 11}, "factors (11) cannot exceed depth (10)"),
        ({"depth": 255}, "too few days"),
        ({"training__init": "zeros"}, "training.init cannot be 'zeros'"),
        ({"training__learning_rate": 1e30, "training__init": "random"}, "NaN"),
        pytest.param(
            {"device": "cuda"}, "no GPU", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has one")
        ),
    ],
)
def test_bad_settings_get_one_line(stiefel, small_file, changes, message):
    assert message in stiefel("train", "--data", small_file, fails=True, **(SMALL | changes))


def test_missing_files_get_one_line_and_no_folder(stiefel):
    assert "nowhere.csv" in stiefel("train", "--data", "nowhere.csv", fails=True)
    assert "no preset" in stiefel("train", "nowhere.toml", fails=True)
    assert "challengedata.ens.fr" in stiefel("train", "challenge", fails=True)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("arguments", ["--help", "train --set dept=1", "rank --set sed=1", "sweep demo"])
def test_help_and_config_errors_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "stiefel_torch", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "pandas"}
    assert result.returncode == (arguments != "--help")


def test_paths_and_numbers_as_people_type_them(stiefel, small_file, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    output = stiefel("train", "--data", small_file, "--out=~/run", min_history=".5", transfer__clip=1.0, **SMALL)
    assert (tmp_path / "home/run/metrics.json").exists()
    assert "[transfer] settings were not used" in output
    assert "data.path cannot be ''" in stiefel("train", "--data", "", fails=True)
    assert "put --data before it" in stiefel("train", small_file, fails=True)


def test_a_failed_allocation_gets_one_line(stiefel, monkeypatch):
    monkeypatch.setattr("stiefel_torch.workflows.train.open_panel", lambda *_: torch.empty(2**58))
    assert "out of memory" in stiefel("train", fails=True)


def test_the_output_is_brief_and_has_no_trading_for_an_entrant_unless_asked(stiefel, small_file):
    command = "train", "--data", small_file
    brief = stiefel(*command, goal="transfer", **SMALL)
    verbose = stiefel(*command, "--verbose", goal="transfer", **SMALL)
    assert len(brief.splitlines()) < 20 < len(verbose.splitlines())
    for word in ("Sharpe", "ICIR", " bp"):
        assert (word in verbose, word in brief) == (True, False)


def test_stocks_that_are_never_members_are_left_out_and_change_no_score(stiefel):
    closes = simulate_bars(30, 300).fields["close"]
    closes.to_csv("all.csv")
    closes.iloc[:, :20].to_csv("members.csv")
    pd.Series(closes.columns[:20], name="ticker").to_csv("universe.csv", index=False)
    for name in ("all", "members"):
        stiefel("train", "--data", f"{name}.csv", "--out", name, data__universe="universe.csv", head="linear", **SMALL)
    pd.testing.assert_frame_equal(*(load_run(name).predictions["stiefel"] for name in ("all", "members")))


def test_a_qlib_folders_other_instruments_are_not_even_opened(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "data/cases/qlib_adjclose", tmp_path / "qlib")
    whole = read_panel(folder, DataSettings()).returns
    (folder / "instruments/two.txt").write_text("QAA\t2023-03-13\t2023-03-30\nQBB\t2023-03-13\t2023-03-30\n")
    (folder / "features/qcc/adjclose.day.bin").write_bytes(b"bad")
    members = read_panel(folder, DataSettings(universe="two"), members_only=True).returns
    pd.testing.assert_frame_equal(members, whole[["QAA", "QBB"]])
