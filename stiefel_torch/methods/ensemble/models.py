"""An ensemble is a `FactorModel` with several models on its leading axis. Its score is the mean of theirs."""

from collections.abc import Mapping

import torch
from torch import Tensor

from stiefel_torch.engine.device import working_set
from stiefel_torch.engine.heads import NetworkHead, Whitening
from stiefel_torch.engine.model import FactorModel

_FOR_EACH_MODEL = ("A", "beta", "hidden", "bias", "output")


def tensors_of(ensemble: FactorModel) -> dict[str, Tensor]:
    """Every tensor under its own name, as a run saves them. A linear head has a network of no units."""
    tensors = {name.rpartition(".")[2]: values for name, values in ensemble.state_dict().items()}
    if ensemble.network is None:
        beta = tensors["beta"]
        tensors |= {"hidden": beta[..., :0], "bias": beta[:, :0, :1], "output": beta[:, :0]}
    return tensors


def ensemble_of(tensors: Mapping[str, Tensor]) -> FactorModel:
    """The ensemble with copies of these tensors, as `tensors_of` names them."""
    copies = {name: values.detach().clone() for name, values in tensors.items()}
    has_units = copies["hidden"].shape[-1] > 0
    network = NetworkHead(copies["hidden"], copies["bias"], copies["output"]) if has_units else None
    return FactorModel(copies["A"], copies["beta"], network, Whitening(copies["centre"], copies["whitening"]))


def copied(ensemble: FactorModel, **changed: Tensor) -> FactorModel:
    """A copy, in which the named tensors are replaced."""
    return ensemble_of(tensors_of(ensemble) | changed)


def on_device(ensemble: FactorModel, device: torch.device) -> FactorModel:
    """The ensemble itself if it is on `device`, or else a copy there."""
    return ensemble if ensemble.A.device == device else copied(ensemble).to(device)


def one_model(ensemble: FactorModel, position: int) -> FactorModel:
    tensors = tensors_of(ensemble)
    return copied(ensemble, **{name: tensors[name][position, None] for name in _FOR_EACH_MODEL})


def linear_part(ensemble: FactorModel) -> FactorModel:
    """A copy without the network."""
    copy = copied(ensemble)
    copy.network = None
    return copy


def rescaled(ensemble: FactorModel, scales: Tensor) -> FactorModel:
    """A copy whose scores are multiplied by `scales` (models, outputs)."""
    tensors = tensors_of(ensemble)
    return copied(ensemble, beta=tensors["beta"] * scales[:, None], output=tensors["output"] * scales[:, None])


@torch.no_grad()
def with_mean_parameters(ensemble: FactorModel, means: Mapping[str, Tensor]) -> FactorModel:
    """A copy with these means of its parameters over some steps (Izmailov et al., 2018).

    A mean of orthonormal matrices is Q·R for an orthonormal Q, so it goes back on the manifold with no change of score.
    """
    q = ensemble.A.manifold.projx(means["A"])
    return _in_basis(ensemble, means, q, torch.linalg.solve_ex(q.mT @ q, q.mT @ means["A"]).result)


def made_orthonormal(ensemble: FactorModel) -> FactorModel:
    """A copy with the same scores and an orthonormal A, for an ensemble that was trained on another manifold."""
    tensors = tensors_of(ensemble)
    return _in_basis(ensemble, tensors, *torch.linalg.qr(tensors["A"]))


def _in_basis(ensemble: FactorModel, tensors: Mapping[str, Tensor], q: Tensor, r: Tensor) -> FactorModel:
    """A copy with these `tensors`, whose A is Q·R. Q becomes A, and the head takes R over."""
    heads = {name: r @ tensors[name] for name in ("beta", "hidden") if name in tensors}
    return copied(ensemble, **{**tensors, **heads, "A": q})


def loadings_of(ensemble: FactorModel) -> Tensor:
    """Aᵀ W, the factors' weights on the inputs as they are given: (models, factors, inputs)."""
    assert ensemble.whitening is not None
    return ensemble.A.detach().mT @ ensemble.whitening.whitening


@torch.no_grad()
def factors_from(ensemble: FactorModel, inputs: Tensor, chosen: slice = slice(None)) -> Tensor:
    """The part (models, factors, rows) of the factors that is due to the `chosen` of `inputs` (inputs, rows)."""
    loadings = loadings_of(ensemble)[..., chosen]
    factors = _centred_product(ensemble, loadings.flatten(0, 1), inputs, chosen)
    return factors.unflatten(0, loadings.shape[:2])


@torch.no_grad()
def mean_head(ensemble: FactorModel, factors: Tensor) -> Tensor:
    """The models' mean score (outputs, rows) of `factors` (models, factors, rows), a few rows at a time."""
    units = 1 if ensemble.network is None else ensemble.network.hidden.shape[-1]
    parts = factors.split(working_set(factors.device) // (len(factors) * units), -1)
    return torch.cat([ensemble.head(part[:, None]).mean(0)[0] for part in parts], -1)


@torch.no_grad()
def mean_score(ensemble: FactorModel, inputs: Tensor) -> Tensor:
    """The models' mean score (outputs, rows) of `inputs` (inputs, rows)."""
    if ensemble.network is not None:
        return mean_head(ensemble, factors_from(ensemble, inputs))
    weights = (ensemble.beta.mT @ loadings_of(ensemble)).mean(0)  # a mean of linear models is one too
    return _centred_product(ensemble, weights, inputs, slice(None))


def _centred_product(ensemble: FactorModel, weights: Tensor, inputs: Tensor, chosen: slice) -> Tensor:
    assert ensemble.whitening is not None
    centre = ensemble.whitening.centre[chosen, None]
    return torch.addmm(-weights @ centre, weights, inputs[chosen])
