import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stiefel_torch import StiefelError, StiefelFactors, read_bars, read_returns, simulate_market, validate
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import trials_of
from stiefel_torch.data.simulated import simulate_bars
from stiefel_torch.workflows.sweep.reserve import divide
from stiefel_torch.workflows.sweep.trials import TrialWork
from tests import dense

SMALL = {"depth": 10, "factors": 2, "baseline__draws": 10}
SPACE = {"sweep__space__depth": [1, 4, 10], "sweep__space__training__steps": [0, 50]}


def metrics(run):
    return json.loads(Path(run, "metrics.json").read_text())


def test_the_winner_is_an_ordinary_run_and_failures_end_nothing(stiefel, small_file):
    output = stiefel("sweep", "--data", small_file, "--out", "run", **SMALL, **SPACE)
    assert "won among 6 trials" in output
    assert "of the trials failed" in output
    assert "factors (2) cannot exceed depth (1)" in stiefel(
        "sweep", "--data", small_file, "--verbose", **SMALL, **SPACE
    )
    summary = metrics("run")["sweep"]
    best = max(summary["results"][2:], key=lambda result: result["score"])
    assert summary["winner"] == best["trial"]
    stiefel("train", "run/config.toml", "--out", "again")
    assert stiefel("predict", "run", "--data", small_file) == stiefel("predict", "again", "--data", small_file)
    for result in summary["results"][2:]:
        events = EventAccumulator(f"run/tensorboard/trials/{result['trial']:04}").Reload()
        assert events.PluginTagToContent("hparams")
        assert events.Scalars("score/selection")[0].value == pytest.approx(result["score"])


@pytest.mark.parametrize("goal", ["forecast", "transfer"])
def test_the_choice_never_sees_what_scores_the_winner(stiefel, small_file, goal):
    returns = read_returns(small_file)
    if goal == "forecast":
        returns.iloc[-62:] = dense.noise(62, 12).numpy()
    else:
        returns.iloc[:, np.random.default_rng(0).permutation(12)[:3]] = dense.noise(260, 3).numpy()
    returns.to_csv("changed.csv")
    for name, file in (("before", small_file), ("after", "changed.csv")):
        stiefel("sweep", "--data", file, "--out", name, goal=goal, **SMALL, **SPACE)
    assert metrics("before")["sweep"] == metrics("after")["sweep"]
    assert "above zero" in metrics("before")["verdict"][0]
    assert "not distinguishable from zero" in metrics("after")["verdict"][0]
    assert metrics("after")["answers"]["transfers" if goal == "forecast" else "forecasts"] == "not tested"


def test_a_trials_score_equals_a_fit_by_hand(stiefel, small_file):
    changes = {"sweep__space__depth": [4, 10], "validation__refits": 1, "validation__train_days": 90}
    stiefel("sweep", "--data", small_file, "--out", "run", sweep__reserve=0.4, **SMALL, **changes)
    returns = read_returns(small_file)[:160]
    expected = StiefelFactors(depth=4, factors=2).fit(returns[:100]).score(returns[96:])
    assert metrics("run")["sweep"]["results"][0]["score"] == pytest.approx(expected, abs=1e-6)


def test_an_interrupted_sweep_resumes_to_the_same_result(stiefel, small_file, monkeypatch):
    arguments, scored, real = ("sweep", "--data", small_file, "--out"), [], TrialWork.__call__
    stiefel(*arguments, "whole", **SMALL, **SPACE)

    def flaky(work, number):
        scored.append(number)
        if len(scored) == 4:
            raise StiefelError("stopped")
        return real(work, number)

    monkeypatch.setattr(TrialWork, "__call__", flaky)
    stiefel(*arguments, "parts", fails=True, **SMALL, **SPACE)
    _, truncated, changed, stopped = scored
    Path(f"parts/trials/{truncated:04}.safetensors").write_text("[[")
    Path(f"parts/trials/{changed:04}.safetensors").write_bytes(Path("parts/trials/0000.safetensors").read_bytes())
    stiefel(*arguments, "parts", **SMALL, **SPACE)
    assert scored[4:] == [truncated, changed, stopped, 4, 5]
    assert metrics("parts") == metrics("whole")


def changes(space, samples=0, seed=0):
    return [
        each.changes
        for each in trials_of(TrainConfig.parse({"seed": seed, "sweep": {"space": space, "samples": samples}}))
    ]


def test_random_samples_are_seeded_in_range_and_distinct():
    space = {"depth": {"low": 10, "high": 12}, "training.learning_rate": {"low": 0.01, "high": 1.0, "log": True}}
    drawn = changes(space, 200)
    assert drawn == changes(space, 200) != changes(space, 200, seed=1)
    assert {each["depth"] for each in drawn} == {10, 11, 12}
    assert 0.06 < np.median([each["training.learning_rate"] for each in drawn]) < 0.16
    assert len({str(each) for each in changes({"depth": [10, 20, 30], "seed": [0, 1, 2]}, 8)}) == 8
    assert (
        len(
            changes(
                {
                    key: list(range(10, 2500))
                    for key in (
                        "depth",
                        "seed",
                        "log_every",
                        "training.steps",
                        "training.batch_periods",
                        "training.tolerance",
                    )
                },
                3,
            )
        )
        == 3
    )


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "nothing to sweep"),
        ({"dept": [1]}, "the nearest is 'depth'"),
        ({"transfer.clip": [1.0]}, "no effect unless goal"),
        ({"cost_bps": [5]}, "no effect unless goal is 'trade'"),
        ({"delay": [1, 2]}, "the config's delay, 0"),
        ({"depth": 5}, "expected a list"),
        ({"depth": {"low": 10, "high": 20}}, "set sweep.samples"),
        ({"depth": list(range(999)), "seed": list(range(999))}, "the limit is"),
        ({"training": {"init": ["runs/old"]}}, "may have seen held-out data"),
    ],
)
def test_a_bad_space_is_named(space, message):
    with pytest.raises(StiefelError, match=message):
        changes(space)


def test_a_trial_that_is_too_deep_or_scored_more_easily_fails_alone(stiefel, small_file):
    space = {"depth": [10, 400], "market": ["mean", "none"], "horizons": [[1], [5]]}
    stiefel("sweep", "--data", small_file, "--out", "run", **SMALL, **{f"sweep.space.{k}": v for k, v in space.items()})
    errors = [result["error"] for result in metrics("run")["sweep"]["results"]]
    assert [error is None for error in errors] == [True] + [False] * 7
    assert "horizon, 1" in errors[1]
    assert "market left in" in errors[2]
    assert "depth 400 cannot be validated" in errors[4]


def test_sweeping_the_goal_keeps_the_metric():
    (trial,) = trials_of(TrainConfig.parse({"sweep": {"space": {"goal": ["in_sample"]}}}))
    assert trial.config.market_removal == "mean"


def test_every_loss_optimiser_and_manifold_can_be_swept(stiefel, small_file):
    space = {"loss": ["cosine", "mse", "rank"], "optimizer": ["adam", "sgd", "line_search"]}
    space["manifold"] = ["euclidean", "canonical"]
    changes = {f"sweep.space.training.{key}": values for key, values in space.items()}
    stiefel("sweep", "--data", small_file, "--out", "run", training__steps=10, validation__refits=1, **SMALL, **changes)
    scores = [result["score"] for result in metrics("run")["sweep"]["results"]]
    assert len(scores) == 18
    assert min(scores) > 0.05
    assert len(set(scores)) > 9


def test_under_trade_a_trials_score_is_its_net_sharpe_ratio_at_the_sweeps_cost(stiefel):
    returns = simulate_market(20, 400, weights=np.full(8, -0.06))
    returns.to_csv("returns.csv")
    changes = {"goal": "trade", "inputs": ["returns"], "cost_bps": 20, "validation__refits": 1}
    stiefel("sweep", "--data", "returns.csv", "--out", "run", sweep__space__cost_bps=[0, 200], **SMALL, **changes)
    for result in metrics("run")["sweep"]["results"]:
        model = StiefelFactors("trade", depth=10, factors=2, inputs=["returns"], **result["settings"])
        settings = {"validation": {"refits": 1, "folds": 0}, "report": {"cost_bps": 20}, "baseline": {"draws": 10}}
        books = validate(read_bars("returns.csv").cut(range(302)), {"model": model}, **settings).books
        is_in_cash = result["settings"]["cost_bps"] == 200
        assert ("model" not in books.headline.index) == is_in_cash
        assert result["score"] == pytest.approx(0 if is_in_cash else books.headline.loc["model", "sharpe"], rel=1e-4)


def test_wrong_prices_earn_a_trial_nothing(stiefel):
    prices = 100 * (1 + dense.noise(400, 12).numpy().clip(-0.03, 0.03)).cumprod(0)
    prices[np.arange(20, 390, 3), np.arange(124) % 12] *= 1.6  # each is undone the next day
    pd.DataFrame(prices, pd.bdate_range("2020-01-01", periods=400)).add_prefix("S").to_csv("spiky.csv")
    for name, marks in (("marked", "auto"), ("unmarked", "none")):
        stiefel("sweep", "--data", "spiky.csv", "--out", name, sweep__space__seed=[0], data__bad_ticks=marks, **SMALL)
    marked, unmarked = (metrics(name)["sweep"]["results"][0]["score"] for name in ("marked", "unmarked"))
    assert marked < 0.05 < 0.15 < unmarked


def test_a_reserved_stock_takes_its_twin_with_it():
    returns = simulate_market(20, 200)
    panel = read_bars(pd.concat([returns, returns.add_suffix(" copy")], axis=1))
    config = TrainConfig.parse({"goal": "transfer", "depth": 10, "sweep": {"space": {"seed": [0]}}})
    _, selection, reserved = divide(panel, config, trials_of(config))
    assert selection.panel.returns.shape[1] == 30
    for data, split in [(panel, reserved.splits[0]), *((selection.panel, each) for each in selection.protocol.splits)]:
        firms = data.returns.columns.str.removesuffix(" copy")
        assert set(firms[list(split.fit_stocks)]).isdisjoint(firms[list(split.score_stocks)])


def test_a_winners_config_owns_up_to_the_data_that_chose_it(stiefel):
    returns = simulate_market(30, 420, weights=np.full(4, 0.1))
    returns[:400].to_csv("first.csv")
    stiefel("sweep", "--data", "first.csv", "--out", "sweep", sweep__space__depth=[4, 10], **SMALL)
    assert metrics("sweep")["answers"]["forecasts"] == "yes"
    Path("mine.toml").write_text(Path("sweep/config.toml").read_text().replace("seed = 0", "seed = 1"))

    def train(name, frame, **changes):
        frame.to_csv(f"{name}.csv")
        quick = {"validation__folds": 0, "validation__refits": 1}
        output = stiefel("train", "mine.toml", "--data", f"{name}.csv", "--out", name, **quick, **changes)
        return metrics(name)["answers"]["forecasts"], "won among 2 trials" in output

    assert train("same", returns[:400]) == ("not shown", True)
    assert train("longer_and_renamed", returns.iloc[30:, ::-3].round(5).add_prefix("x")) == ("not shown", True)
    assert train("scored_only_later", returns, validation__train_days=300) == ("yes", False)
    assert train("another_market", simulate_market(30, 420, weights=np.full(4, 0.1), seed=1)) == ("yes", False)

    stiefel("sweep", "mine.toml", "--out", "again", sweep__space__seed=[0, 1, 2], sweep__reserve=0.5)
    assert metrics("again")["answers"]["forecasts"] == "not shown"  # its reserve reaches into the first sweep's data
    assert "trials = 5" in Path("again/config.toml").read_text()


def test_inputs_can_be_swept_and_the_winner_needs_only_its_own(stiefel):
    bars = simulate_bars(20, 300, volume=0.4)
    table = pd.DataFrame({name: values.stack() for name, values in bars.fields.items()}).rename_axis(["date", "ticker"])
    table.assign(pe=np.random.default_rng(0).normal(size=len(table))).to_csv("more.csv")
    table.to_csv("bars.csv")
    changes = {"sweep__space__inputs": [["returns"], ["close", "pe"], ["bars"]], "validation__refits": 1}
    stiefel("sweep", "--data", "more.csv", "--out", "run", head="linear", **SMALL, **changes)
    plain, with_noise, whole = (result["score"] for result in metrics("run")["sweep"]["results"])
    assert max(plain, with_noise) + 0.1 < whole
    assert stiefel("predict", "run", "--data", "bars.csv").count("\n") == 21
