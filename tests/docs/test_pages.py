import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from stiefel_torch import StiefelFactors, simulate_market
from stiefel_torch.config.loading import presets
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import trials_of

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_python_examples_learn(capsys):
    for code in blocks("docs/method.md", "python"):
        exec(code, {})
    later_dates, own_loop = map(float, capsys.readouterr().out.split())
    assert later_dates > 0.02
    returns = simulate_market()
    assert own_loop == pytest.approx(StiefelFactors("in_sample").fit(returns).score(returns), abs=2e-3)


def test_the_sweep_example_is_valid():
    trials = trials_of(TrainConfig.parse(tomllib.loads(blocks("docs/sweeps.md", "toml")[0])))
    assert [trial.error for trial in trials] == [None] * 40


def test_the_config_reference_is_current():
    assert runpy.run_path(str(ROOT / "docs/write_config.py"))["page"]() == (ROOT / "docs/config.md").read_text()


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page, link)


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path, "zip")
    assert {path.stem for path in tmp_path.glob("stiefel_torch/configs/*.toml")} == set(presets())
    for arguments in ("train demo --out run --set baseline.draws=20", "report run"):
        # `python -m` looks in the working folder first, so this is the wheel's copy.
        command = [sys.executable, "-m", "stiefel_torch", *arguments.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "simulated" in (tmp_path / "run/report.html").read_text()
