"""Other losses, penalties, optimisers, manifolds and models."""

import geoopt
import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.stats import spearmanr

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.training import LOSSES, MANIFOLDS, OPTIMIZERS, TrainingSettings
from stiefel_torch.engine import losses
from stiefel_torch.engine.fit import shuffled_batches
from stiefel_torch.engine.manifold import CholeskyStiefel, ManifoldParameter, orthonormality_error
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.optimizers import named_optimizer
from stiefel_torch.engine.schedules import StepLengths
from stiefel_torch.engine.trainer import train
from stiefel_torch.errors import StiefelError
from tests import dense
from tests.fitting import fitted, objective_of

RETURNS = dense.planted(np.array([0.2, 0.0, -0.1]), 30, 150) + 0 * dense.noise(30, 150, seed=1, missing=0.03)
PANEL, DEPTH = dense.panel(RETURNS), 8


def settings(goal="in_sample", dtype="float32", **training):
    return ModelSettings.parse({"goal": goal, "depth": DEPTH, "factors": 3, "dtype": dtype, "training": training})


def filter_of(config=None, **own):
    return fitted(PANEL, config or settings(), **own).filters[0]


def likeness(a, b):
    return float(torch.cosine_similarity(a, torch.as_tensor(b), dim=0))


def own_cosine(prediction, target, mask):
    return 100 * (1 - torch.cosine_similarity(prediction, target, dim=1).mean())


def own_mse(prediction, target, mask):
    return (prediction - target)[mask].square().mean()


def dense_optimum(loss):
    def objective(weights):
        weights = torch.tensor(weights, requires_grad=True)
        value = loss(weights)
        return value.item(), torch.autograd.grad(value, weights)[0].numpy()

    return minimize(objective, np.ones(DEPTH), jac=True).x


@pytest.mark.parametrize("own", [{"loss": own_mse}, {"config": settings(loss="mse")}])
def test_squared_error_reaches_least_squares_with_its_scale(own):
    known = ~RETURNS[:, DEPTH:].isnan()
    expected = np.linalg.lstsq(dense.lag_tensor(RETURNS, DEPTH)[known], RETURNS[:, DEPTH:][known])[0]
    assert filter_of(**own).numpy() == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize(("goal", "least"), [("in_sample", 0.9999), ("forecast", 0.99), ("transfer", 0.99)])
def test_a_users_cosine_in_any_units_gives_the_built_in_filter(goal, least):
    assert likeness(filter_of(settings(goal), loss=own_cosine), filter_of(settings(goal))) > least


@pytest.mark.parametrize("goal", ["in_sample", "forecast", "transfer"])
def test_the_users_loss_decides(goal):
    assert likeness(filter_of(settings(goal), loss=lambda *each: -own_cosine(*each)), filter_of()) < 0.5


def test_under_a_prior_squared_error_shrinks_each_horizon_as_the_cosine_does():
    panel = dense.panel(dense.planted(np.array([0.1, 0.0, -0.05]), 100, 400))
    found, expected = (
        fitted(panel, ModelSettings(depth=30, horizons=[1, 10], training=TrainingSettings(loss=loss))).filters
        for loss in ("mse", "cosine")
    )
    assert torch.cosine_similarity(found, expected).min() > 0.97


def test_a_penalty_is_added_to_the_loss():
    def roughness(weights):
        return 0.1 * weights.diff().square().sum()

    expected = dense_optimum(lambda w: roughness(w / w.norm()) - dense.mean_cosine(RETURNS, w))
    assert likeness(filter_of(penalty=lambda a, beta: roughness(a @ beta)), expected) > 0.9995
    assert likeness(filter_of(), expected) < 0.95


@pytest.mark.parametrize("goal", ["forecast", "transfer"])
def test_under_a_prior_a_penalty_still_sees_lags_and_an_orthonormal_a(goal):
    def no_first_lag(a, beta):
        assert orthonormality_error(a) < 1e-4
        return 10 * (a @ beta)[0] ** 2

    assert abs(filter_of(settings(goal), penalty=no_first_lag)[0]) < 0.05 < filter_of(settings(goal))[0]


def test_every_named_choice_reaches_the_optimum():
    changes = [{"optimizer": name, "manifold": other} for name in OPTIMIZERS for other in MANIFOLDS]
    changes += [{"optimizer": name, "loss": other} for name in OPTIMIZERS for other in LOSSES]
    changes += [{"optimizer": name, "batch_periods": 32, "steps": 200} for name in OPTIMIZERS]
    best = dense_optimum(lambda w: -dense.mean_cosine(RETURNS, w))
    for change in changes:
        weights = filter_of(settings(init="random", **change))
        assert likeness(weights, best) > (0.98 if "loss" in change else 0.995), change


@pytest.mark.parametrize("manifold", [geoopt.CanonicalStiefel(), geoopt.EuclideanStiefelExact()])
def test_a_users_optimiser_and_manifold_take_the_steps_of_a_hand_written_loop(manifold):
    def optimizer(parameters):
        return geoopt.optim.RiemannianSGD(parameters, lr=0.3, momentum=0.5)

    objective = objective_of(PANEL, settings())
    model = FactorModel.nearest(objective.start(), 3)
    model.A.manifold = manifold
    own = optimizer(model.parameters())
    for _ in range(5):
        own.zero_grad()
        objective(model()).sum().backward()
        own.step()
    expected = torch.nn.functional.normalize(model().detach()[0, 0].double(), dim=0)
    found = filter_of(settings(steps=5, tolerance=0.0), optimizer=optimizer, manifold=manifold)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "own",
    [
        {"optimizer": lambda parameters: torch.optim.Adam(parameters, lr=0.02)},
        {"optimizer": lambda parameters: geoopt.optim.RiemannianLineSearch(parameters, "wolfe", cg_method="pr")},
        {"optimizer": lambda parameters: torch.optim.LBFGS(parameters, max_iter=3, line_search_fn="strong_wolfe")},
        {"manifold": geoopt.Euclidean(ndim=2)},
    ],
)
def test_optimisers_and_manifolds_from_elsewhere_work(own):
    assert likeness(filter_of(settings(init="random"), **own), filter_of()) > 0.999


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"loss": lambda prediction, target, mask: prediction - target}, "scalar"),
        ({"loss": lambda prediction, target, mask: prediction.detach().sum()}, "no gradient"),
        ({"loss": lambda prediction, target, mask: (prediction / target).mean()}, "not finite"),
        ({"penalty": lambda a, beta: 1.0}, "scalar"),
        ({"optimizer": lambda parameters: None}, "optimiser"),
        ({"manifold": geoopt.CanonicalStiefel}, "instance"),
    ],
)
def test_a_part_that_cannot_work_is_named(own, message):
    with pytest.raises(StiefelError, match=message):
        filter_of(**own)


def test_second_derivatives_are_right_or_raise():
    weights = torch.linspace(-1, 2, DEPTH, dtype=torch.float64)
    expected = torch.autograd.functional.hessian(lambda w: -dense.mean_cosine(RETURNS, w), weights)
    custom = objective_of(PANEL, settings(dtype="float64"), loss=losses.cosine)
    torch.testing.assert_close(torch.autograd.functional.hessian(lambda w: custom(w[None, None]), weights), expected)
    with pytest.raises(NotImplementedError, match="first derivatives"):
        torch.autograd.functional.hessian(
            lambda w: objective_of(PANEL, settings(dtype="float64"))(w[None, None]), weights
        )


@pytest.mark.parametrize("loss", [None, own_mse])
def test_batches_of_periods_average_to_the_whole(loss):
    objective = objective_of(dense.panel(dense.noise(5, DEPTH + 40)), settings(), loss=loss)
    weights, batches = torch.ones(1, 1, DEPTH), shuffled_batches(40, 10)
    parts = torch.cat([objective(weights, next(batches)) for _ in range(4)])
    assert parts.std() > 0
    torch.testing.assert_close(parts.mean(), objective(weights)[0])


def test_the_rank_loss_is_near_spearman_and_ignores_the_targets_tails():
    prediction = dense.noise(6, 500)
    target, mask = prediction + dense.noise(6, 500, seed=1), dense.noise(6, 500, seed=2) > -0.01
    expected = np.mean([spearmanr(p[m], t[m])[0] for p, t, m in zip(prediction, target, mask, strict=True)])
    assert -losses.rank_correlation(prediction, target, mask) == pytest.approx(expected, abs=0.005)
    assert losses.rank_correlation(prediction, target**3, mask) == losses.rank_correlation(prediction, target, mask)


@pytest.mark.parametrize("optimizer", list(OPTIMIZERS))
def test_any_module_trains_and_finds_the_leading_eigenvectors(optimizer):
    model, spectrum = torch.nn.Module(), torch.arange(6.0).diag() / 5
    model.A = ManifoldParameter(FactorModel.random(6, 2).A.detach()[0], manifold=CholeskyStiefel())
    chosen = named_optimizer(model, TrainingSettings(optimizer=optimizer), rates=(1.0, 1.0))
    schedule = StepLengths(chosen, (0.1, 0.1), fade_over=150) if "lr" in chosen.defaults else None
    stop = train(
        model, lambda model, _: -(model.A.T @ spectrum @ model.A).trace(), chosen, steps=150, schedule=schedule
    )
    assert stop.loss == pytest.approx(-1.8, abs=0.01)


def test_a_callback_ends_training():
    model, objective = FactorModel.random(DEPTH, 3), objective_of(PANEL, settings())
    optimizer = geoopt.optim.RiemannianAdam(model.parameters())
    stop = train(model, objective.of_model, optimizer, steps=9, callback=lambda progress: progress.step == 4)
    assert stop[:2] == ("stopped early", 4)


@pytest.mark.parametrize("momentum", [0.9, 0.99])
def test_under_a_steady_gradient_momentum_does_not_change_a_steps_length(momentum):
    def turns(first_decay):
        training = TrainingSettings(schedule="constant", learning_rate=1e-4, adam_betas=[first_decay, 0.999])
        objective, model = (
            objective_of(PANEL, settings(dtype="float64")),
            FactorModel.random(DEPTH, 3, dtype=torch.float64),
        )
        training = training.model_copy(update={"beta_learning_rate": 0.0})
        optimizer, path = named_optimizer(model, training, (0, 0)), []
        options = {"schedule": objective.adaptive_schedule(model, optimizer, training), "steps": 20}
        train(model, objective.of_model, optimizer, callback=lambda _: path.append(model().flatten()), **options)
        return torch.stack(path).diff(dim=0).norm(dim=1)

    torch.testing.assert_close(turns(momentum), turns(0.0), rtol=0.01, atol=0)


def test_a_retraction_that_answers_an_overflow_with_zeros_is_not_convergence(monkeypatch):
    monkeypatch.setattr(CholeskyStiefel, "retr", lambda self, x, u: torch.zeros_like(x))
    with pytest.raises(StiefelError, match="overflowed"):
        filter_of(settings(steps=5))


@pytest.mark.parametrize("rate", ["learning_rate", "beta_learning_rate"])
@pytest.mark.parametrize("manifold", list(MANIFOLDS))
def test_an_overflow_is_an_error(rate, manifold):
    with pytest.raises(StiefelError, match="overflowed"):
        filter_of(settings(init="random", steps=10, manifold=manifold, **{rate: 1e35}))


def test_loading_by_assignment_keeps_a_on_the_manifold():
    model, saved = FactorModel.random(DEPTH, 3), FactorModel.random(DEPTH, 3, seed=1)
    model.load_state_dict(saved.state_dict(), assign=True)
    assert torch.equal(model(), saved())
    train(
        model, objective_of(PANEL, settings()).of_model, geoopt.optim.RiemannianAdam(model.parameters(), 0.3), steps=5
    )
    assert orthonormality_error(model.A) < 1e-5
