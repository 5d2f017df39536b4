import pytest
import torch

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.goals.method import StiefelFilter
from tests import dense
from tests.gpu.pretended import pretended_gpu

RETURNS = dense.noise(20, 120)


def model(steps, **changes):
    training = {"steps": steps, "tolerance": 0.0, "init": "random", "schedule": "constant", "learning_rate": 0.1}
    return StiefelFilter(ModelSettings.parse({"goal": "in_sample", "depth": 12, "training": training, **changes}))


def test_each_checkpoint_holds_the_model_that_has_its_loss():
    points = []
    fitted = model(23).fit(dense.panel(RETURNS), points.append)
    assert [point.step for point in points] == [*range(10), 10, 15, 20, 23]
    assert points[-1].model is fitted
    for point in points:
        cosine = float(dense.mean_cosine(RETURNS, point.model.filters[0]))
        assert point.curves["loss"] == pytest.approx(-cosine, abs=1e-5)
        assert point.curves["orthonormality_error"] < 1e-5


def test_models_fitted_together_have_their_own_checkpoints_and_errors():
    short, long, panel = [], [], dense.panel(RETURNS)
    results = StiefelFilter.fit_together(
        [model(2), model(11), model(5)], [panel, panel, dense.panel(0 * RETURNS)], [short.append, long.append, None]
    )
    assert [[point.step for point in each] for each in (short, long)] == [[0, 1, 2], list(range(12))]
    assert isinstance(results[2], StiefelError)


def test_on_a_gpu_the_same_points_are_drawn_without_waiting_at_each_step():
    on_cpu, on_gpu, panel = [], [], dense.panel(RETURNS)
    model(100, log_every=1).fit(panel, on_cpu.append)
    with pretended_gpu() as gpu:
        model(100, log_every=1, device="cuda").fit(panel, on_gpu.append)
    assert sum(gpu.waits.values()) < 40
    assert [point.step for point in on_gpu] == [point.step for point in on_cpu]
    torch.testing.assert_close(on_gpu[-1].model.filters, on_cpu[-1].model.filters)
