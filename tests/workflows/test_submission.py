import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from tests import dense

QUICK = {"baseline__draws": 10, "validation__folds": 0}


@pytest.fixture
def challenge(tmp_path):
    """Noise in the challenge's layout."""
    returns = dense.noise(8, 300)
    pd.DataFrame(returns.numpy()).rename_axis("stocksID").to_csv(tmp_path / "X.csv")
    return returns


def write(name, a, beta):
    pd.DataFrame(np.hstack([a.ravel(), beta])).to_csv(name)
    return name


def test_the_submission_is_in_the_organisers_format(stiefel, challenge):
    stiefel("train", "challenge", "--data", "X.csv", "--out", "run", **QUICK)
    model = load_file("run/model.safetensors")
    assert (
        Path("run/submission.csv").read_text() == Path(write("theirs.csv", model["A"], model["beta"][:, 0])).read_text()
    )
    score = float(stiefel("score", "run/submission.csv", "--data", "X.csv").split()[0])
    assert score == pytest.approx(dense.mean_cosine(challenge, model["A"] @ model["beta"][:, 0]).item(), abs=1e-9)


def test_a_forecast_makes_no_submission_and_names_the_config_that_does(stiefel, challenge):
    assert "stiefel train challenge" in stiefel("train", "--data", "X.csv", "--out", "run", **QUICK)
    assert not Path("run/submission.csv").exists()


def test_a_submission_off_the_manifold_does_not_finish_the_run(stiefel, challenge, monkeypatch):
    from stiefel_torch.data import submission

    exact = submission.submission_text
    monkeypatch.setattr(submission, "submission_text", lambda a, beta: exact(a.round(4), beta))
    assert "would score -1" in stiefel("train", "challenge", "--data", "X.csv", "--out", "run", fails=True, **QUICK)
    assert "unfinished" in stiefel("compare", "run", fails=True)
    assert not Path("run/submission.csv").exists()


def test_the_official_rule_and_its_reasons(stiefel, challenge):
    a, beta = np.linalg.qr(dense.noise(250, 10).numpy())[0], np.ones(10)

    def score(*arguments, **options):
        return stiefel("score", write("s.csv", *arguments), "--data", "X.csv", **options)

    sound = score(a, beta).split()[0]
    assert score(a * (1 + 4e-7), beta).split()[0] == sound
    assert score(a * (1 + 6e-7), beta).startswith("-1.0000000000\nA is 1.2e-06 from orthonormal")
    stacked = score(a.T, beta)
    assert stacked.startswith("-1.0")
    assert "column by column" in stacked
    assert sound in stacked
    assert "2509 rows" in score(a, beta[1:], fails=True)
    assert "row 2500" in score(a, beta * np.inf, fails=True)


@pytest.mark.parametrize(("name", "expected"), [("example", 0.0025763199), ("entrant", 0.1479217636)])
def test_published_submissions(stiefel, real_data, name, expected):
    folder = real_data / "challenge"
    output = stiefel("score", folder / f"submission_{name}.csv", "--data", folder / "X_train.csv")
    assert float(output.split()[0]) == pytest.approx(expected, abs=1e-9)


def test_the_baseline_command_is_the_organisers_run(stiefel, real_data):
    data = real_data / "challenge/X_train.csv"
    output = stiefel("baseline", "--data", data, "--out", "run", seed=1234, validation__folds=0, validation__refits=0)
    assert "draw 675 of 1000" in output
    assert stiefel("score", "run/submission.csv", "--data", data).startswith("0.0457878219")


def test_a_still_day_and_a_crash_count_as_the_challenge_counts_them(stiefel, challenge):
    challenge[:, 260], challenge[0, 270] = 0, -0.5
    pd.DataFrame(challenge.numpy()).rename_axis("stocksID").to_csv("X.csv")
    stiefel("train", "challenge", "--data", "X.csv", "--out", "run", **QUICK)
    model = load_file("run/model.safetensors")
    expected = pytest.approx(dense.mean_cosine(challenge, model["A"] @ model["beta"][:, 0]).item(), abs=1e-9)
    assert float(stiefel("score", "run/submission.csv", "--data", "X.csv").split()[0]) == expected
    scores = json.loads(Path("run/metrics.json").read_text())["protocols"]["in_sample"]["scores"]
    assert scores["stiefel"]["cosine"]["mean"] == expected


@pytest.mark.parametrize("options", [{"sep": ";"}, {"sep": ";", "decimal": ","}, {"index": False}, {"header": False}])
def test_a_submission_in_another_form_is_refused_not_misread(stiefel, challenge, options):
    pd.DataFrame(dense.noise(2510, 1).numpy()).to_csv("s.csv", **options)
    assert "a submission is the header ',0'" in stiefel("score", "s.csv", "--data", "X.csv", fails=True)


def test_other_sizes_say_that_there_is_no_submission(stiefel, challenge):
    assert "No submission.csv" in stiefel("train", "challenge", "--data", "X.csv", depth=20, **QUICK)
