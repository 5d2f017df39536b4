"""Every command and estimator gives the CPU's result on the pretended GPU, and on a real one where there is one.

On the pretended one, it must also seldom make the host wait. Each bound is about 30 above the count that was measured,
so one more wait at each of a fit's 40 steps breaks it.
"""

from unittest import mock

import geoopt
import numpy as np
import pandas as pd
import pytest
import torch

from stiefel_torch import (
    FactorModel,
    StiefelFactors,
    StiefelRanker,
    backtest,
    load_run,
    mean_cosine_loss,
    read_bars,
    simulate_market,
    validate,
)
from stiefel_torch.config.ranking import METHODS
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import trials_of
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.data.simulated import simulate_bars
from stiefel_torch.workflows.reserve import divide
from stiefel_torch.workflows.trials import chunks_of
from tests.gpu.pretended import DeviceError, pretended_gpu

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

SMALL = {"depth": 10, "factors": 2}
STEPS = {"steps": 40, "tolerance": 0.0}
OWN_PARTS = {
    "loss": lambda prediction, target, mask: ((prediction - target) * mask).abs().mean(),
    "penalty": lambda a, beta: 0.01 * beta.square().sum(),
    "optimizer": lambda parameters: geoopt.optim.RiemannianSGD(parameters, lr=0.01),
    "manifold": geoopt.CanonicalStiefel(),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Returns with gaps, bars and a feature table, each also as a file."""
    returns, bars, table = (
        simulate_market(12, 200, weights=np.array([-0.3])),
        simulate_bars(12, 300),
        simulated_table(10, 60, 2),
    )
    returns.iloc[:30, :2] = np.nan
    folder = tmp_path_factory.mktemp("data")
    returns.to_csv(folder / "returns.csv")
    table.to_csv(folder / "table.csv", index=False)
    long = {name: values.stack() for name, values in bars.fields.items()}
    pd.DataFrame(long).rename_axis(["date", "ticker"]).to_csv(folder / "bars.csv")
    return {"returns": returns, "bars": bars, "table": table, "folder": folder}


def same_on_pretended(work, most_waits):
    """`work(device)` gives numbers."""
    expected = work("cpu")
    with pretended_gpu() as gpu:
        found = work("cuda")
    assert gpu.operations > 0, "nothing ran on the GPU"
    assert gpu.waits.total() <= most_waits, gpu.waits.most_common(5)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def same_on_real(work, most_waits):
    expected = work("cpu")
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    found = work("cuda")
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before, "nothing ran on the GPU"
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.fixture(params=[same_on_pretended, pytest.param(same_on_real, marks=needs_gpu)], ids=["pretended", "real"])
def same_on_both(request):
    return request.param


@pytest.mark.parametrize(
    ("kind", "settings", "most_waits"),
    [
        ("returns", {"goal": "in_sample"}, 45),
        ("returns", {"goal": "transfer"}, 70),
        ("returns", {"goal": "forecast"}, 65),
        ("returns", {"goal": "trade", "steps": 10}, 130),
        ("returns", {"horizons": [1, 2, 5], "delay": 1, "market": "beta"}, 85),
        ("returns", {"loss": "mse", "optimizer": "sgd", "init": "random"}, 95),
        ("returns", {"loss": "rank", "manifold": "canonical", "batch_periods": 16}, 110),
        ("returns", {"optimizer": "line_search", "steps": 3}, 80),
        ("returns", OWN_PARTS, 135),
        ("bars", {"head": "linear", "horizons": [1, 5]}, 90),
        ("bars", {"head": "network", "delay": 1}, 105),
        ("bars", {"head": "linear", **OWN_PARTS}, 80),
        ("bars", {"head": "network", **OWN_PARTS}, 130),
        ("bars", {"goal": "trade"}, 100),
    ],
)
def test_an_estimator(same_on_both, data, kind, settings, most_waits):
    def work(device):
        scores = StiefelFactors(device=device, **SMALL | STEPS | settings).fit(data[kind]).predict(data[kind])
        return scores / scores.abs().max(axis=None)

    same_on_both(work, most_waits)


def test_a_users_own_loop(same_on_both, data):
    def work(device):
        loss = mean_cosine_loss(data["returns"], device=device, **SMALL)
        model = FactorModel.nearest(torch.ones(1, 1, 10), 2).to(device)
        optimizer = geoopt.optim.RiemannianAdam(model.parameters(), lr=0.1)
        for _ in range(20):
            optimizer.zero_grad()
            loss(model()).sum().backward()
            optimizer.step()
        return loss(model()).item()

    same_on_both(work, 25)


def test_validate(same_on_both, data):
    def work(device):
        settings = {"validation": {"refits": 1, "folds": 0}, "baseline": {"draws": 10}}
        return validate(data["returns"], {"model": StiefelFactors(device=device, **SMALL)}, **settings).table["mean"]

    same_on_both(work, 130)


@pytest.mark.parametrize(("head", "most_waits"), [("linear", 35), ("network", 90)])
def test_the_ranker(same_on_both, data, head, most_waits):
    table = data["table"].dropna()
    features, labels, periods = table.filter(like="X"), table["Norm_Ret_F6M"], table["time_period"]

    def work(device):
        ranker = StiefelRanker(2, head=head, training={"steps": 40}, device=device).fit(features, labels, periods)
        return ranker.predict(features, periods, guide=labels.where(table["Train"] == 1))

    same_on_both(work, most_waits)


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.uses_device])
@pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN")
def test_a_ranking_method(same_on_both, data, method):
    def work(device):
        settings = {"windows": {"first": "2000_2"}, "training": {"steps": 40}, "neural": {"epochs": 1, "folds": 2}}
        return backtest(data["table"], [method], protocol="same_period", device=device, **settings).table["mean"]

    same_on_both(work, 120 if method == "stiefel" else 25)


@pytest.mark.parametrize(
    ("command", "file", "settings", "most_waits"),
    [
        ("train", "returns", {"validation__folds": 2, "training__tolerance": 0}, 240),
        ("train", "bars", {}, 400),
        ("baseline", "returns", {"goal": "transfer"}, 65),
        ("sweep", "returns", {"sweep__space__training__learning_rate": [0.3, 0.5, 0.7, 0.9]}, 160),
        ("sweep", "bars", {"goal": "trade", "head": "linear", "sweep__space__cost_bps": [5, 20]}, 360),
        ("rank", "table", {"methods": ["stiefel"], "windows__first": '"2000_1"'}, 120),
    ],
)
def test_a_command_and_what_reads_its_run(same_on_both, stiefel, data, command, file, settings, most_waits):
    path = data["folder"] / f"{file}.csv"
    settings = {"training__steps": 40, **settings}
    if command != "rank":
        settings = {"validation__folds": 0, "validation__refits": 1, "baseline__draws": 10, **SMALL, **settings}

    def work(device):
        stiefel(command, "--data", path, "--out", device, device=device, **settings)
        stiefel("predict", device, "--data", path)
        return load_run(device).table["mean"]

    same_on_both(work, most_waits)
    with mock.patch("torch.cuda.is_available", return_value=False):
        assert stiefel("predict", "cuda", "--data", path).count("\n") > 10


def test_auto_keeps_small_work_and_the_other_commands_off_the_gpu(stiefel):
    with pretended_gpu() as gpu:
        stiefel("train", "demo", "--out", "run", validation__folds=0, validation__refits=1)
        stiefel("compare", "run", "run")
        stiefel("report", "run")
        simulate_market(12, 300).to_csv("a.csv")
        stiefel("inspect", "a.csv")
        stiefel("baseline", "--data", "a.csv", "--out", "search", goal="in_sample", validation__folds=0)
        stiefel("score", "search/submission.csv", "--data", "a.csv")
    assert gpu.operations == 0


@pytest.mark.parametrize(
    ("space", "on_gpu"), [({"depth": list(range(10, 60))}, False), ({"seed": list(range(50))}, True)]
)
def test_auto_keeps_a_sweep_to_one_process_only_if_a_batch_is_large(space, on_gpu):
    config = TrainConfig.parse({"depth": 10, "sweep": {"space": space}})
    trials, selection, _ = divide(read_bars(simulate_market(100, 400)), config, trials_of(config))
    with pretended_gpu():
        chunks = chunks_of(selection, {trial.number: trial.config for trial in trials})
    assert {chunk.on_gpu for chunk in chunks} == {on_gpu}


def test_a_fault_planted_in_the_engine_is_caught(data, monkeypatch):
    monkeypatch.setattr("stiefel_torch.methods.goals.fitting.unit", lambda rows: rows * torch.ones(rows.shape[-1]))
    StiefelFactors(device="cpu", **SMALL).fit(data["returns"])
    with pretended_gpu(), pytest.raises(DeviceError):
        StiefelFactors(device="cuda", **SMALL).fit(data["returns"])


def test_a_wait_planted_at_every_step_is_caught(data, monkeypatch):
    monkeypatch.setattr("stiefel_torch.engine.trainer._GPU_STEPS_BETWEEN_CHECKS", 1)
    with pytest.raises(AssertionError, match=r"trainer\.py"):
        test_an_estimator(same_on_pretended, data, "returns", {"goal": "in_sample"}, 45)
