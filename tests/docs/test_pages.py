"""The code in the manual. `make docs` checks its links."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import torch
import typer

from stiefel_torch import StiefelFactors, simulate_market
from stiefel_torch.cli.main import app
from stiefel_torch.config.loading import parse_overrides
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import trials_of

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
TESTED_APART = {"research.md", "fund.md", "extending.md", "challenge.md", "model.md", "runs.md", "README.md"}


def blocks(page, language):
    return re.findall(rf"(?<!<!-- not run -->\n)```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def run(page):
    """The names that the page's Python blocks leave, when they are run one after another."""
    names = {}
    for code in blocks(page, "python"):
        exec(compile(code, page, "exec"), names)
    return names


@pytest.mark.usefixtures("among_samples")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python") and page not in TESTED_APART])
def test_the_python_blocks_run(page):
    run(page)


def test_the_method_examples_learn(capsys):
    run("model.md")
    later_dates, own_loop = map(float, capsys.readouterr().out.split())
    assert later_dates > 0.02
    returns = simulate_market()
    assert own_loop == pytest.approx(StiefelFactors("in_sample").fit(returns).score(returns), abs=2e-3)


@pytest.mark.usefixtures("among_samples")
def test_a_submission_written_from_python_is_accepted(stiefel):
    names = run("challenge.md")
    score = float(stiefel("score", "submission.csv", "--data", "X_train.csv").split()[0])
    assert score == pytest.approx(names["model"].score(pd.read_csv("X_train.csv", index_col=0).T.to_numpy()), abs=1e-3)


def test_alphalens_reads_the_history(stiefel, small_bars):
    small_bars.fields["close"].to_csv("prices.csv")
    quick = {"depth": 20, "validation__folds": 0, "validation__refits": 1, "baseline__draws": 5}
    stiefel("train", "--data", "prices.csv", "--out", "run", **quick)
    stiefel("predict", "run", "--data", "prices.csv", "--history", "history.csv")
    names = run("runs.md")
    assert len(names["data"]) > 0.95 * len(names["history"])


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_have_these_options_and_settings(page):
    commands = typer.main.get_command(app).commands
    for line in re.findall(r"^stiefel (.*)", "".join(blocks(page, "(?:sh|powershell)")), re.MULTILINE):
        name, *words = shlex.split(line.removesuffix("\\"), comments=True)
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options, line
        keys = parse_overrides(words[at + 1] for at, word in enumerate(words) if word == "--set")
        known = tuple(key for config in (TrainConfig, RankConfig) for key, _ in config.settings())
        assert all(key in known or key.startswith("sweep.space.") for key in keys), line


def test_the_sweep_example_is_valid():
    trials = trials_of(TrainConfig.parse(tomllib.loads(blocks("validation.md", "toml")[0])))
    assert [trial.error for trial in trials] == [None] * 40


def test_the_reference_is_current():
    for path, text in runpy.run_path(str(ROOT / "docs/write_reference.py"))["pages"]().items():
        assert text == path.read_text("utf-8"), "run python docs/write_reference.py"


def test_the_readmes_ten_lines_are_the_model():
    torch.manual_seed(0)
    names = run("README.md")
    returns = names["R"].numpy()
    assert -names["loss"].item() == pytest.approx(StiefelFactors("in_sample").fit(returns).score(returns), abs=2e-3)
