import geoopt
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.manifold import orthonormality_error
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.errors import StiefelError
from stiefel_torch.maths.cross_section import demean
from stiefel_torch.methods.ensemble import models
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.fit import fit_ensemble
from stiefel_torch.methods.ensemble.start import block_ridge, starting_ensemble


def examples_with(effect, periods=80, inputs=8, stocks=100):
    """Inputs on unequal scales, and a target that is `effect` of their standardised values, plus noise."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(periods, inputs, stocks, generator=generator)
    truth = effect(x.transpose(0, 1))
    targets = (truth + torch.randn(periods, stocks, generator=generator))[:, None]
    mask = torch.ones_like(targets, dtype=torch.bool)
    return Examples(3 + x * torch.logspace(-1, 2, inputs)[:, None], demean(targets, mask), mask), truth


def fitted(examples, head="network", own=None, **training):
    return fit_ensemble(examples, TrainingSettings.parse(training), head=head, factors=3, parts=own)


def correlation(fit, examples, truth):
    scores = models.mean_score(fit.ensemble, examples.inputs.transpose(0, 1).flatten(1))
    return np.corrcoef(scores[0], truth.flatten())[0, 1]


def test_the_ridge_is_scikit_learns():
    examples, _ = examples_with(lambda x: 0.2 * x[0] - 0.1 * x[1])
    ridge = block_ridge(examples)
    x = demean(examples.inputs, examples.mask).mT.flatten(0, 1) * ridge.scale
    y = (examples.targets / examples.targets.norm(dim=-1, keepdim=True)).flatten()
    expected = Ridge(float(ridge.shrinkage) * len(x), fit_intercept=False).fit(x, y).coef_
    np.testing.assert_allclose(ridge.weights[0], expected / (x.numpy() @ expected).std(), atol=1e-4)


def test_with_the_market_left_in_the_ridge_is_still_scikit_learns():
    """The inputs' level drifts from block to block, and the targets have a mean of their own."""
    examples, _ = examples_with(lambda x: 0.2 * x[0] - 0.1 * x[1])
    inputs = examples.inputs + torch.linspace(0, 2, 80)[:, None, None] * examples.inputs.std((0, 2))[:, None]
    targets = torch.nn.functional.normalize(examples.targets + 0.5, dim=-1)
    ridge = block_ridge(Examples(inputs, targets, examples.mask, demeaned=False))
    x = (inputs.mT.flatten(0, 1) * ridge.scale).numpy()
    expected = Ridge(float(ridge.shrinkage) * len(x)).fit(x, targets.flatten()).coef_
    np.testing.assert_allclose(ridge.weights[0], expected / (x @ expected).std(), atol=1e-3)


def test_a_constant_input_gets_no_weight():
    examples, truth = examples_with(lambda x: 0.3 * x[0])
    examples.inputs[:, 5] = 0.7
    fit = fitted(examples, steps=20)
    assert not models.loadings_of(fit.ensemble)[..., 5].any()
    assert correlation(fit, examples, truth) > 0.9


@given(st.integers(2, 60), st.integers(0, 5))
def test_each_period_is_held_out_once_and_training_keeps_its_distance(periods, gap):
    empty = torch.zeros(periods, 1, 1)
    folds = Examples(empty, empty, empty.bool(), gap).blocks()
    assert torch.cat([fold.held_out for fold in folds]).tolist() == list(range(periods))
    for held_out, training in folds:
        assert (training[:, None] - held_out).abs().min() > (gap if periods > 4 * gap else 0)


def test_only_a_network_finds_an_interaction_and_auto_keeps_it():
    examples, truth = examples_with(lambda x: 0.3 * x[0] * x[1])
    auto, linear = fitted(examples, "auto", steps=120), fitted(examples, "linear")
    assert auto.training["head"] == "network"
    assert correlation(auto, examples, truth) > 0.8
    assert abs(correlation(linear, examples, truth)) < 0.1
    assert orthonormality_error(auto.ensemble.A).max() < 1e-5


def test_training_stops_early_where_there_is_little_to_learn():
    examples, _ = examples_with(lambda x: 0.1 * x[0], periods=40, inputs=30, stocks=30)
    training = fitted(examples, "auto").training
    assert training["reason"] == "stopped early"
    assert training["steps"] < 130


def test_a_model_learns_nothing_from_the_block_that_it_holds_out():
    """With more weights than targets, scores fitted on a period would correlate with its noise."""
    examples, _ = examples_with(lambda x: 0 * x[0], periods=40, inputs=100, stocks=20)
    fit = fitted(examples, steps=40)
    assert correlation(fit, examples, examples.targets) > 0.2
    assert abs(np.corrcoef(fit.held_out.flatten(), examples.targets.flatten())[0, 1]) < 0.1


def test_the_mean_of_several_networks_is_put_on_the_manifold_without_changing_a_score():
    examples, _ = examples_with(lambda x: x[0])
    first, second = (starting_ensemble(block_ridge(examples), 3, True, False, seed) for seed in (0, 1))
    ours, theirs = models.tensors_of(first), models.tensors_of(second)
    means = {name: (ours[name] + theirs[name]) / 2 for name in ("A", "beta", "hidden", "bias", "output")}
    averaged, rows = (
        models.with_mean_parameters(first, dict(models.copied(first, **means).named_parameters())),
        examples.inputs[0].double(),
    )
    assert orthonormality_error(means["A"]).max() > 0.1 > 1e-10 > orthonormality_error(averaged.A).max()
    torch.testing.assert_close(
        models.mean_score(averaged, rows), models.mean_score(models.copied(first, **means), rows)
    )


@pytest.mark.parametrize(
    "choice",
    [{"loss": "mse"}, {"loss": "rank"}, {"optimizer": "sgd"}, {"optimizer": "line_search"}, {"manifold": "canonical"}],
)
def test_each_built_in_choice_learns_from_a_random_start(choice):
    examples, truth = examples_with(lambda x: 0.5 * x[0])
    assert correlation(fitted(examples, steps=40, init="random", **choice), examples, truth) > 0.8


def test_a_users_own_parts_decide_what_is_learnt():
    examples, truth = examples_with(lambda x: 0.5 * x[0])
    own = UserParts(
        loss=lambda prediction, target, mask: (prediction + target)[mask].square().mean(),  # the opposite of the target
        optimizer=lambda parameters: geoopt.optim.RiemannianAdam(parameters, lr=0.1),
        manifold=geoopt.CanonicalStiefel(),
    )
    assert correlation(fitted(examples, "auto", own, steps=40), examples, truth) < -0.8
    own = UserParts(penalty=lambda a, beta: 100 * a[0].square().sum())
    assert fitted(examples, own=own, steps=60).ensemble.A[:, 0].abs().max() < 0.1


def test_an_overflow_is_an_error():
    examples, _ = examples_with(lambda x: x[0])
    with pytest.raises(StiefelError, match="overflowed"):
        fitted(examples, steps=20, loss="mse", optimizer="sgd", beta_learning_rate=1e30)


def test_judging_a_sample_of_the_periods_finds_the_same_and_still_scores_them_all(monkeypatch):
    examples, truth = examples_with(lambda x: 0.3 * x[0] * x[1])
    monkeypatch.setattr("stiefel_torch.methods.ensemble.examples._MOST_JUDGED", 5000)
    fit = fitted(examples, "auto", steps=120)
    assert len(fit.held_out) == 40
    assert correlation(fit, examples, truth) > 0.8
    assert torch.allclose(fit.held_out_since(0, examples)[::2], fit.held_out, atol=1e-4)
