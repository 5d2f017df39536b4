import json

import pytest
import torch

from stiefel_torch import StiefelFactors, simulate_market

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("goal", ["in_sample", "transfer", "forecast"])
@pytest.mark.parametrize("horizons", [(1,), (1, 2, 5, 10)])
def test_scores_equal_the_cpus(goal, horizons):
    returns = simulate_market(80, 700)
    returns.iloc[:300, :5] = float("nan")
    cpu, gpu = (
        StiefelFactors(goal, factors=3, horizons=horizons, device=name).fit(returns) for name in ("cpu", "cuda")
    )
    assert gpu.score(returns) == pytest.approx(cpu.score(returns), abs=1e-5)


@pytest.mark.parametrize("command", [("train",), ("baseline",), ("sweep", "--set", "sweep.space.depth=[5, 10]")])
def test_runs_equal_the_cpus_and_open_anywhere(stiefel, small_file, tmp_path, command):
    scores = []
    for name in ("cpu", "cuda"):
        stiefel(*command, "--data", small_file, "--out", name, device=name, depth=10, dtype="float64")
        own = json.loads((tmp_path / name / "metrics.json").read_text())["protocols"]["later_dates"]["scores"]
        scores.append([each["cosine"]["mean"] for each in own.values()])
    assert scores[1] == pytest.approx(scores[0], abs=1e-5)
    assert stiefel("predict", "cuda", "--data", small_file).startswith("stock,score,rank")
