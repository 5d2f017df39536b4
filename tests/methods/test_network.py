import geoopt
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.manifold import orthonormality_error
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.base import Customisation
from stiefel_torch.methods.network import fit_network
from stiefel_torch.methods.network_examples import Examples, centre
from stiefel_torch.methods.network_ridge import fit_ridge
from stiefel_torch.methods.network_start import starting_network


def examples_with(effect, periods=80, inputs=8, stocks=100):
    """Inputs on unequal scales, and a target that is `effect` of their standardised values, plus noise."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(periods, inputs, stocks, generator=generator)
    truth = effect(x.transpose(0, 1))
    targets = (truth + torch.randn(periods, stocks, generator=generator))[:, None]
    mask = torch.ones_like(targets, dtype=torch.bool)
    return Examples(3 + x * torch.logspace(-1, 2, inputs)[:, None], centre(targets, mask), mask), truth


def fitted(examples, head="network", own=None, **training):
    return fit_network(examples, ModelSettings.parse({"head": head, "factors": 3, "training": training}), own)


def correlation(fit, examples, truth):
    scores = fit.network.predict(examples.inputs.transpose(0, 1).flatten(1))
    return np.corrcoef(scores[0], truth.flatten())[0, 1]


def test_the_ridge_is_scikit_learns():
    examples, _ = examples_with(lambda x: 0.2 * x[0] - 0.1 * x[1])
    ridge = fit_ridge(examples)
    x = centre(examples.inputs, examples.mask).mT.flatten(0, 1) * ridge.scale
    y = (examples.targets / examples.targets.norm(dim=-1, keepdim=True)).flatten()
    expected = Ridge(float(ridge.shrinkage) * len(x), fit_intercept=False).fit(x, y).coef_
    np.testing.assert_allclose(ridge.weights[0], expected / (x.numpy() @ expected).std(), atol=1e-4)


def test_a_constant_input_gets_no_weight():
    examples, truth = examples_with(lambda x: 0.3 * x[0])
    examples.inputs[:, 5] = 0.7
    fit = fitted(examples, steps=20)
    assert not fit.network.loadings[..., 5].any()
    assert correlation(fit, examples, truth) > 0.9


@given(st.integers(2, 60), st.integers(0, 5))
def test_each_period_is_held_out_once_and_training_keeps_its_distance(periods, gap):
    empty = torch.zeros(periods, 1, 1)
    folds = Examples(empty, empty, empty.bool(), gap).folds(4)
    assert torch.cat([fold.held_out for fold in folds]).tolist() == list(range(periods))
    for training, held_out in folds:
        assert (training[:, None] - held_out).abs().min() > (gap if periods > 4 * gap else 0)


def test_only_a_network_finds_an_interaction_and_auto_keeps_it():
    examples, truth = examples_with(lambda x: 0.3 * x[0] * x[1])
    auto, linear = fitted(examples, "auto", steps=120), fitted(examples, "linear")
    assert auto.training["head"] == "network"
    assert correlation(auto, examples, truth) > 0.8
    assert abs(correlation(linear, examples, truth)) < 0.1
    assert orthonormality_error(auto.network.A).max() < 1e-5


def test_training_stops_early_where_there_is_little_to_learn():
    examples, _ = examples_with(lambda x: 0.1 * x[0], periods=40, inputs=30, stocks=30)
    training = fitted(examples, "auto").training
    assert training["reason"] == "stopped early"
    assert training["steps"] < 130


def test_a_member_learns_nothing_from_the_block_that_it_holds_out():
    """With more weights than targets, scores fitted on a period would correlate with its noise."""
    examples, _ = examples_with(lambda x: 0 * x[0], periods=40, inputs=100, stocks=20)
    fit = fitted(examples, steps=40)
    assert correlation(fit, examples, examples.targets) > 0.2
    assert abs(np.corrcoef(fit.held_out.flatten(), examples.targets.flatten())[0, 1]) < 0.1


def test_the_mean_of_several_networks_is_put_on_the_manifold_without_changing_a_score():
    examples, _ = examples_with(lambda x: x[0])
    first, second = (starting_network(fit_ridge(examples), ModelSettings(seed=seed, factors=3)) for seed in (0, 1))
    means = {name: (each + getattr(second, name)).detach() / 2 for name, each in first.named_parameters()}
    averaged, rows = first.averaged(means), examples.inputs[0].double()
    assert orthonormality_error(means["A"]).max() > 0.1 > 1e-10 > orthonormality_error(averaged.A).max()
    torch.testing.assert_close(averaged.predict(rows), first.with_tensors(**means).predict(rows))


@pytest.mark.parametrize(
    "choice",
    [{"loss": "mse"}, {"loss": "rank"}, {"optimizer": "sgd"}, {"optimizer": "line_search"}, {"manifold": "canonical"}],
)
def test_each_built_in_choice_learns_from_a_random_start(choice):
    examples, truth = examples_with(lambda x: 0.5 * x[0])
    assert correlation(fitted(examples, steps=40, init="random", **choice), examples, truth) > 0.8


def test_a_users_own_parts_decide_what_is_learnt():
    examples, truth = examples_with(lambda x: 0.5 * x[0])
    own = Customisation(
        loss=lambda prediction, target, mask: (prediction + target)[mask].square().mean(),  # the opposite of the target
        optimizer=lambda parameters: geoopt.optim.RiemannianAdam(parameters, lr=0.1),
        manifold=geoopt.CanonicalStiefel(),
    )
    assert correlation(fitted(examples, "auto", own, steps=40), examples, truth) < -0.8
    own = Customisation(penalty=lambda a, beta: 100 * a[0].square().sum())
    assert fitted(examples, own=own, steps=60).network.A[:, 0].abs().max() < 0.1


def test_an_overflow_is_an_error():
    examples, _ = examples_with(lambda x: x[0])
    with pytest.raises(StiefelError, match="finite"):
        fitted(examples, steps=20, loss="mse", optimizer="sgd", beta_learning_rate=1e30)
