"""The default fit is a faster form of a plain loop: every lag written out, `losses.cosine`, and RiemannianAdam."""

import textwrap

import geoopt
import numpy as np
import torch

from stiefel_torch import engine
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.losses import cosine
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.trainer import train
from tests import dense
from tests.fitting import fitted, objective_of

DEPTH = 250
RETURNS = dense.planted(np.array([-0.1, 0.0, 0.05]), 30, 500).float()
INPUTS, TARGETS = dense.lag_tensor(RETURNS, DEPTH).permute(1, 2, 0), RETURNS[:, DEPTH:].T
MASK = torch.ones_like(TARGETS, dtype=torch.bool)
SETTINGS = ModelSettings(goal="in_sample", depth=DEPTH)


def plain_loss(model, batch=None):
    return cosine(model.score(INPUTS)[0, :, 0], TARGETS, MASK)


def test_the_fft_loss_takes_the_plain_losss_steps():
    def after_steps(loss):
        model = FactorModel.random(DEPTH, 10)
        stop = train(model, loss, geoopt.optim.RiemannianAdam(model.parameters(), lr=0.03), steps=20)
        return stop.loss, model.A.detach(), model.beta.detach()

    fast = objective_of(dense.panel(RETURNS), SETTINGS).of_model
    torch.testing.assert_close(after_steps(fast), after_steps(plain_loss), atol=1e-4, rtol=0)


def test_the_default_fit_ends_where_the_loop_in_the_engines_docstring_does_in_a_tenth_of_the_steps():
    loop = textwrap.dedent(engine.__doc__.split("stocks):\n\n")[1].split("\n\n")[0])
    names = {"inputs": INPUTS, "targets": TARGETS, "mask": MASK}
    exec(loop, {"FactorModel": FactorModel, "geoopt": geoopt, "cosine": cosine}, names)

    default = fitted(dense.panel(RETURNS), SETTINGS)
    assert -1e-3 < default.training["loss"] - plain_loss(names["model"]).item() < 1e-5  # a fixed rate keeps jittering
    assert torch.cosine_similarity(default.filters, names["model"]()[0]) > 0.99
    assert default.training["steps"] < (names["step"] + 1) / 10


def test_under_the_default_schedule_adam_takes_the_first_step_of_gradient_descent():
    """The schedule cancels Adam's division, as `engine/fast/adaptive.py` says."""

    def first_step(optimizer):
        training = {"optimizer": optimizer, "steps": 1, "tolerance": 0.0, "beta_learning_rate": 0.0}
        settings = ModelSettings.parse({"goal": "in_sample", "training": training})
        return fitted(dense.panel(RETURNS), settings).filters

    torch.testing.assert_close(first_step("adam"), first_step("sgd"), atol=1e-5, rtol=0)
