"""Every command and estimator gives the CPU's result on the pretended GPU, and on a real one where there is one."""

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
from stiefel_torch.config.ranking import METHODS, RankConfig
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import trials_of
from stiefel_torch.data.ranking_simulated import simulated_table
from stiefel_torch.data.simulated import simulate_bars
from stiefel_torch.engine.device import BYTES_FOR_BARS, choose_device
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.tables.dataset import TableDataset
from stiefel_torch.workflows.rank import open_table
from stiefel_torch.workflows.sweep.reserve import divide
from stiefel_torch.workflows.sweep.trials import TrialWork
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
        simulate_bars(12),
        simulated_table(10, 60),
    )
    returns.iloc[:30, :2] = np.nan
    folder = tmp_path_factory.mktemp("data")
    returns.to_csv(folder / "returns.csv")
    table.to_csv(folder / "table.csv", index=False)
    long = {name: values.stack() for name, values in bars.fields.items()}
    pd.DataFrame(long).rename_axis(["date", "ticker"]).to_csv(folder / "bars.csv")
    return {"returns": returns, "bars": bars, "table": table, "folder": folder}


def same_on_pretended(work):
    """`work(device)` gives numbers."""
    expected = work("cpu")
    with pretended_gpu() as gpu:
        found = work("cuda")
    assert gpu.operations > 0, "nothing ran on the GPU"
    np.testing.assert_allclose(found, expected, atol=1e-4)


def same_on_real(work):
    expected = work("cpu")
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    found = work("cuda")
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before, "nothing ran on the GPU"
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.fixture(params=[same_on_pretended, pytest.param(same_on_real, marks=needs_gpu)], ids=["pretended", "real"])
def same_on_both(request):
    return request.param


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("returns", {"goal": "in_sample"}),
        ("returns", {"goal": "transfer"}),
        ("returns", {"goal": "forecast"}),
        ("returns", {"goal": "trade", "steps": 10}),
        ("returns", {"horizons": [1, 2, 5], "delay": 1, "market": "beta"}),
        ("returns", {"loss": "mse", "optimizer": "sgd", "init": "random"}),
        ("returns", {"loss": "rank", "manifold": "canonical", "batch_periods": 16}),
        ("returns", {"optimizer": "line_search", "steps": 3}),
        ("returns", OWN_PARTS),
        ("bars", {"head": "linear", "horizons": [1, 5]}),
        ("bars", {"head": "network", "delay": 1}),
        ("bars", {"head": "linear", **OWN_PARTS}),
        ("bars", {"head": "network", **OWN_PARTS}),
        ("bars", {"goal": "trade"}),
        ("bars", {"head": torch.nn.Linear, "market": "beta"}),
    ],
)
def test_an_estimator(same_on_both, data, kind, settings):
    def work(device):
        scores = StiefelFactors(device=device, **SMALL | STEPS | settings).fit(data[kind]).predict(data[kind])
        return scores / scores.abs().max(axis=None)

    same_on_both(work)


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

    same_on_both(work)


def test_validate(same_on_both, data):
    def work(device):
        settings = {"validation": {"refits": 1, "folds": 0}, "baseline": {"draws": 10}}
        return validate(data["returns"], {"model": StiefelFactors(device=device, **SMALL)}, **settings).table["mean"]

    same_on_both(work)


@pytest.mark.parametrize("head", ["linear", "network"])
def test_the_ranker(same_on_both, data, head):
    table = data["table"].dropna()
    features, labels, periods = table.filter(like="X"), table["Norm_Ret_F6M"], table["time_period"]

    def work(device):
        ranker = StiefelRanker(2, head=head, training={"steps": 40}, device=device).fit(features, labels, periods)
        return ranker.predict(features, periods, guide=labels.where(table["Train"] == 1))

    same_on_both(work)


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.uses_device])
@pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN")
def test_a_ranking_method(same_on_both, data, method):
    def work(device):
        neural = {"epochs": 1, "folds": 2, "dropout": 0.0}  # each device draws its own masks
        settings = {"windows": {"first": "2000_2"}, "training": {"steps": 40}, "neural": neural}
        return backtest(data["table"], [method], protocol="same_period", device=device, **settings).table["mean"]

    same_on_both(work)


@pytest.mark.parametrize(
    ("command", "file", "settings"),
    [
        ("train", "returns", {"validation__folds": 2, "training__tolerance": 0}),
        ("train", "bars", {}),
        ("baseline", "returns", {"goal": "transfer"}),
        ("sweep", "returns", {"sweep__space__training__learning_rate": [0.3, 0.5, 0.7, 0.9]}),
        ("sweep", "bars", {"goal": "trade", "head": "linear", "sweep__space__cost_bps": [5, 20]}),
        ("rank", "table", {"methods": ["stiefel"], "windows__first": '"2000_1"'}),
    ],
)
def test_a_command_and_what_reads_its_run(same_on_both, stiefel, data, command, file, settings):
    path = data["folder"] / f"{file}.csv"
    settings = {"training__steps": 40, **settings}
    if command != "rank":
        settings = {"validation__folds": 0, "validation__refits": 1, "baseline__draws": 10, **SMALL, **settings}

    def work(device):
        stiefel(command, "--data", path, "--out", device, device=device, **settings)
        stiefel("predict", device, "--data", path)
        return load_run(device).table["mean"]

    same_on_both(work)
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


@pytest.mark.parametrize(("device", "stays_here"), [("auto", False), ("cuda", True)])
def test_a_sweep_stays_in_one_process_only_if_its_trials_use_the_gpu(device, stays_here):
    config = TrainConfig.parse({"depth": 10, "device": device, "sweep": {"space": {"seed": [0, 1]}}})
    trials, tuning, _ = divide(read_bars(simulate_market(100, 400)), config, trials_of(config))
    with pretended_gpu():
        assert (TrialWork(tuning, trials).seconds(0) is None) == stays_here


def test_auto_takes_a_card_only_for_what_fits_on_it_and_a_card_can_be_named():
    with pretended_gpu():
        chosen = [choose_device("auto", stocks * 5000, BYTES_FOR_BARS).type for stocks in (100, 1000, 3000)]
        assert chosen == ["cpu", "cuda", "cpu"]
        assert choose_device(TrainConfig.parse({"device": "cuda:1"}).device, 0) == torch.device("cuda", 1)
        with pytest.raises(StiefelError, match="finds only 2"):
            choose_device("cuda:2", 0)
    with pytest.raises(StiefelError, match="such as 'cuda:1'"):
        TrainConfig.parse({"device": "gpu"})


def test_a_ranking_leaves_the_other_methods_free_to_use_every_core():
    config = RankConfig.parse({"device": "cuda"})
    dataset = TableDataset(open_table(config), config, None)
    with pretended_gpu():
        stays_here = [dataset.seconds(METHODS[name](config)) is None for name in ("stiefel", "ridge", "forest")]
    assert stays_here == [True, False, False]


def test_a_fault_planted_in_the_engine_is_caught(data, monkeypatch):
    monkeypatch.setattr("stiefel_torch.methods.goals.method.unit", lambda rows: rows * torch.ones(rows.shape[-1]))
    StiefelFactors(device="cpu", **SMALL).fit(data["returns"])
    with pretended_gpu(), pytest.raises(DeviceError):
        StiefelFactors(device="cuda", **SMALL).fit(data["returns"])


@pytest.mark.parametrize(("kind", "most"), [("returns", 4), ("bars", 2)])
def test_a_step_makes_the_host_wait_only_for_the_numbers_that_steer_it(data, kind, most):
    """They are the loss and the gradient's norm, and two more for the adaptive rate."""

    def waits(steps):
        with pretended_gpu() as gpu:
            StiefelFactors(device="cuda", steps=steps, tolerance=0.0, **SMALL).fit(data[kind])
        return gpu.waits.total()

    assert 0 < waits(40) - waits(20) <= most * 20
