import pytest
import torch

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.goals.method import StiefelFilter
from tests import dense
from tests.gpu.pretended import pretended_gpu

RETURNS = dense.noise(20, 120)


def model(steps, **changes):
    training = {"steps": steps, "tolerance": 0.0, "init": "random", "schedule": "constant", "learning_rate": 0.1}
    return StiefelFilter(ModelSettings.parse({"goal": "in_sample", "depth": 12, "training": training, **changes}))


def checkpoints(method):
    points = []
    method.on_checkpoint = points.append
    return points, method.fit(PanelInputs(dense.panel(RETURNS)))


def test_each_checkpoint_holds_the_model_that_has_its_loss():
    points, fitted = checkpoints(model(23))
    assert [point.step for point in points] == [*range(10), 10, 15, 20, 23]
    assert torch.equal(points[-1].method.filters, fitted.filters)
    for point in points:
        cosine = float(dense.mean_cosine(RETURNS, point.method.filters[0]))
        assert point.curves["loss"] == pytest.approx(-cosine, abs=1e-5)
        assert point.curves["orthonormality_error"] < 1e-5


def test_on_a_gpu_the_same_points_are_drawn():
    on_cpu, _ = checkpoints(model(30, log_every=1))
    with pretended_gpu():
        on_gpu, _ = checkpoints(model(30, log_every=1, device="cuda"))
    assert [point.step for point in on_gpu] == [point.step for point in on_cpu]
    torch.testing.assert_close(on_gpu[-1].method.filters, on_cpu[-1].method.filters)
