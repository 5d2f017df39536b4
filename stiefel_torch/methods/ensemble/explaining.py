"""Explaining an ensemble: its factors, and how much of a score is due to each input."""

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.engine.model import FactorModel
from stiefel_torch.maths.cross_section import demean
from stiefel_torch.methods.ensemble import models
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.weighing import held_out_cosines, standard_error
from stiefel_torch.methods.factors import CLEAR_SKILL, Factors, leading_factors

_MOST_ROWS = 8000  # of the sample that the factors are found on
_PATH_POINTS = 32


def factors_of(
    ensemble: FactorModel, examples: Examples, held_out: Tensor, direct: np.ndarray | None = None
) -> Factors:
    """Those of a float32 ensemble on the CPU, from a sample of its `examples`, and its `held_out` scores on them.

    `direct` has the weights on the inputs of a linear score that is added to the ensemble's, if there is one.
    """
    assert ensemble.whitening is not None
    centre, whitening = ensemble.whitening.centre.double(), ensemble.whitening.whitening.double()
    rows, within_periods = _sampled_rows(examples)
    blocks, count = len(examples.blocks()), ensemble.A.shape[-1]

    # In whitened inputs, every gradient lies in the span of the models' A, which is small.
    a = ensemble.A.detach().double()
    added = torch.zeros_like(centre) if direct is None else whitening.T.pinverse() @ torch.from_numpy(direct).double()
    span = torch.linalg.qr(torch.cat([*a, added[:, None]], 1)).Q
    factors = models.factors_from(ensemble, rows)
    slopes = torch.cat([_slopes(ensemble, factors, output) for output in range(ensemble.beta.shape[-1])], -1)
    gradients = (span.T @ a @ slopes.double()).mT
    gradients = gradients.unflatten(0, (-1, blocks)).mean(0) + added @ span  # a blend has two models for each block

    inputs = span.T @ whitening @ within_periods.double()
    scores = models.mean_head(ensemble, factors)[0].double() + added @ span @ inputs
    cosines = held_out_cosines(held_out, examples)[:, 0]
    basis = leading_factors(
        span.numpy(),
        lambda some: gradients[some].mean(0).numpy(),
        blocks,
        covariance=(inputs @ inputs.T).numpy(),
        score_covariance=(inputs @ scores).numpy(),
        count=count,
        has_skill=bool(cosines.mean() > CLEAR_SKILL * standard_error(cosines, examples)),
    )
    return Factors(basis, centre.numpy(), whitening.numpy())


def mean_gradient(ensemble: FactorModel, inputs: Tensor, output: int = 0) -> Tensor:
    """The gradient (inputs, rows) of the models' mean score at `inputs` (inputs, rows)."""
    slopes = _slopes(ensemble, models.factors_from(ensemble, inputs), output)
    return models.loadings_of(ensemble).flatten(0, 1).T @ slopes.flatten(0, 1) / len(slopes)


def contributions(ensemble: FactorModel, inputs: Tensor, usual: Tensor, output: int = 0) -> np.ndarray:
    """Each input's part (inputs, rows) in the score of `inputs` (inputs, rows), less the score of the `usual` ones.

    It is the input's distance from the usual, times the score's mean slope in it along the straight way from there:
    the integrated gradients of Sundararajan, Taly and Yan (2017).
    """
    distances = inputs - usual[:, None]
    points, weights = np.polynomial.legendre.leggauss(_PATH_POINTS)  # from -1 to 1
    slopes = sum(
        weight / 2 * mean_gradient(ensemble, usual[:, None] + (point + 1) / 2 * distances, output)
        for point, weight in zip(points, weights, strict=True)
    )
    return (distances * slopes).double().numpy()


def adding_up(parts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """`parts` (parts, rows), with what they lack of `totals` shared among them by size: the error of the integral."""
    sizes = np.abs(parts) + np.finfo(float).tiny
    return parts + (totals - parts.sum(0)) * (sizes / sizes.sum(0))


@torch.inference_mode(False)
@torch.enable_grad()
def _slopes(ensemble: FactorModel, factors: Tensor, output: int) -> Tensor:
    """Each model's gradient in its own `factors` (models, factors, rows)."""
    factors = factors.clone().requires_grad_()
    return torch.autograd.grad(ensemble.head(factors[:, None])[:, 0, output].sum(), factors)[0]


def _sampled_rows(examples: Examples) -> tuple[Tensor, Tensor]:
    """Some of the examples' inputs (inputs, rows) on the CPU: as they are, and less their period's mean."""
    inputs, _, mask = (part.cpu() for part in examples.sample())
    counted = mask.any(1)
    step = 1 + int(counted.sum()) // _MOST_ROWS
    return inputs.mT[counted][::step].T.float(), demean(inputs, counted[:, None]).mT[counted][::step].T
