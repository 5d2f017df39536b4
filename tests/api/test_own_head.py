"""A user's head, in a fit and in a saved run."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from stiefel_torch import StiefelError, StiefelFactors, StiefelRanker, backtest, simulate_bars, validate
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.engine.recorded import Recorded, record
from tests.methods.tables.test_network_head import interaction, rows

QUICK = {"depth": 32, "steps": 60}


def busy(factors, outputs):
    layers = nn.Linear(factors, 16), nn.BatchNorm1d(16), nn.ReLU(inplace=True), nn.Dropout(0.2), nn.LayerNorm(16)
    return nn.Sequential(*layers, nn.Linear(16, outputs))


class Branching(nn.Linear):
    def forward(self, rows):
        return super().forward(rows if rows.isfinite().all() else rows.nan_to_num())


class LessTheMean(nn.Linear):
    def forward(self, rows):
        return super().forward(rows - rows.mean(0))


@pytest.fixture(scope="module")
def bars():
    return simulate_bars(40, 400, volume=0.15)


def test_it_is_trained_with_a_and_repeats_without_touching_the_global_seed(bars):
    state = torch.get_rng_state()
    model, again = (StiefelFactors(head=busy, **QUICK).fit(bars.cut(range(250))) for _ in range(2))
    assert torch.equal(state, torch.get_rng_state())
    pd.testing.assert_frame_equal(model.predict(bars), again.predict(bars))
    assert model.score(bars.cut(range(220, 399))) > 0.05
    assert_allclose(model.A_.mT @ model.A_, np.tile(np.eye(10), (4, 1, 1)), atol=1e-5)
    assert not model.beta_.any()
    assert np.abs(model.A_ - StiefelFactors(head=busy, depth=32, steps=1).fit(bars.cut(range(250))).A_).max() > 0.05


@pytest.mark.parametrize("choice", [{"optimizer": "line_search"}, {"optimizer": "sgd"}, {"dtype": "float64"}])
def test_it_works_with_other_choices(bars, choice):
    assert StiefelFactors(head=nn.Linear, **QUICK, **choice).fit(bars).score(bars) > 0.05


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (nn.Linear(10, 1), "not a module"),
        (lambda: nn.Linear(10, 1), "failed"),
        (lambda factors, outputs: nn.Linear(3, outputs), "with 10 factors"),
        (lambda factors, outputs: nn.Linear(factors, 2), r"gave \(8, 2\)"),
        (lambda factors, outputs: None, "returned None"),
        (LessTheMean, "look ahead"),
        (3, "head cannot be 3"),
    ],
)
def test_a_head_that_cannot_work_is_named(bars, head, message):
    with pytest.raises(StiefelError, match=message):
        StiefelFactors(head=head, **QUICK).fit(bars)


def test_a_goal_without_channels_refuses_it(bars):
    with pytest.raises(StiefelError, match="needs channels"):
        StiefelFactors("transfer", head=busy, **QUICK).fit(bars)


def saved(bars, head):
    pd.DataFrame({name: field.stack() for name, field in bars.fields.items()}).to_csv("bars.csv")
    return validate(bars, StiefelFactors(head=head, **QUICK), out="run", baselines=False, validation={"refits": 1})


def test_a_saved_run_predicts_as_the_fitted_model_does(bars, stiefel):
    assert saved(bars, busy).config["head"] == "own"
    stiefel("report", "run")
    table = pd.read_csv(io.StringIO(stiefel("predict", "run", "--data", "bars.csv", "--explain")), index_col=0)
    expected = StiefelFactors(head=busy, **QUICK).fit(bars).predict_next(bars)
    assert_allclose(table["score"][expected.index], expected, atol=2e-3)
    assert "given in Python" in stiefel("train", "run/config.toml", fails=True)


def test_a_head_that_cannot_be_saved_is_still_validated_and_says_so(bars, stiefel):
    assert any("could not be saved" in note for note in saved(bars, Branching).notes)
    assert "could not be saved" in stiefel("predict", "run", "--data", "bars.csv", fails=True)


@pytest.mark.parametrize("operator", ["aten.from_file.default", "aten.save.default", "os.system", "aten.__class__"])
def test_a_recording_runs_only_arithmetic(operator):
    arrays = record(nn.Linear(3, 1), 3)
    steps = json.loads(arrays["graph"].tobytes())
    next(step for step in steps if step[1] == "call_function")[2] = operator
    arrays["graph"] = np.frombuffer(json.dumps(steps).encode(), np.uint8)
    with pytest.raises(StiefelError, match="core operators"):
        Recorded(arrays)(torch.zeros(2, 3))


def test_a_table_takes_one_too():
    def head(factors, outputs):
        return nn.Sequential(nn.Linear(factors, 16), nn.GELU(), nn.Linear(16, outputs))

    model = StiefelRanker(3, head=head, training={"steps": 200}).fit(*rows(16, 300, interaction))
    assert model.score(*rows(4, 300, interaction, seed=1)) > 0.3
    table = simulated_table(10, 50, 2)
    own, usual = (backtest(table, "stiefel", stiefel={"head": it}, training={"steps": 5}) for it in (head, "network"))
    assert own.config["stiefel"]["head"] == "own"
    assert own.leaderboard["spearman"].item() != usual.leaderboard["spearman"].item()
