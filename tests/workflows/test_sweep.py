import json
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stiefel_torch import StiefelError, StiefelFactors, read_returns
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import trials_of
from stiefel_torch.workflows import trials as scoring
from tests import dense

SMALL = {"depth": 10, "factors": 2, "baseline__draws": 10}
SPACE = {"sweep__space__depth": [1, 4, 10], "sweep__space__training__steps": [0, 50]}


def metrics(run):
    return json.loads(Path(run, "metrics.json").read_text())


def test_the_winner_is_an_ordinary_run_and_failures_end_nothing(stiefel, small_file):
    output = stiefel("sweep", "--data", small_file, "--out", "run", **SMALL, **SPACE)
    assert "won among 6 trials" in output
    assert "failed: factors (2) cannot exceed depth (1)" in output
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
    assert len(metrics("after")["verdict"]) == 1


def test_a_trials_score_equals_a_fit_by_hand(stiefel, small_file):
    changes = {"sweep__space__depth": [4, 10], "validation__refits": 1, "validation__train_days": 90}
    stiefel("sweep", "--data", small_file, "--out", "run", sweep__reserve=0.4, **SMALL, **changes)
    returns = read_returns(small_file)[:160]
    expected = StiefelFactors(depth=4, factors=2).fit(returns[:100]).score(returns[96:])
    assert metrics("run")["sweep"]["results"][0]["score"] == pytest.approx(expected, abs=1e-6)


def test_an_interrupted_sweep_resumes_to_the_same_result(stiefel, small_file, monkeypatch):
    monkeypatch.setattr(scoring, "_VALUES_IN_A_TASK", 1)
    arguments, scored, real = ("sweep", "--data", small_file, "--out"), [], scoring.score_trials
    stiefel(*arguments, "whole", **SMALL, **SPACE)

    def flaky(arena, trials):
        scored.append(trials[0].number)
        if scored.count(3) == 1 and trials[0].number == 3:
            raise StiefelError("stopped")
        return real(arena, trials)

    monkeypatch.setattr(scoring, "score_trials", flaky)
    stiefel(*arguments, "parts", fails=True, **SMALL, **SPACE)
    Path("parts/trials/0001.json").write_text("[{")
    changed = Path("parts/trials/0002.json")
    changed.write_text(json.dumps([json.loads(changed.read_text())[0] | {"score": 0.9}]))
    stiefel(*arguments, "parts", **SMALL, **SPACE)
    assert sorted(scored) == [0, 1, 1, 2, 2, 3, 3, 4, 5]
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


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "nothing to sweep"),
        ({"dept": [1]}, "the nearest is 'depth'"),
        ({"transfer.clip": [1.0]}, "no effect unless goal"),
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
