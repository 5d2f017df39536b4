import shutil
import subprocess
import sys
from pathlib import Path

from stiefel_torch.config.loading import presets

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path, "zip")
    assert {path.stem for path in tmp_path.glob("stiefel_torch/configs/*.toml")} == set(presets())
    for arguments in ("train demo --out run --set baseline.draws=20", "report run"):
        # `python -m` looks in the working folder first, so this is the wheel's copy.
        command = [sys.executable, "-m", "stiefel_torch", *arguments.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "simulated" in (tmp_path / "run/report.html").read_text()
