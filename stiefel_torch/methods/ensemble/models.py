"""An ensemble is a `FactorModel` with several models on its leading axis. Its score is the mean of theirs."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from stiefel_torch.engine.device import working_set
from stiefel_torch.engine.heads import NetworkHead, UserHead, Whitening
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.recorded import Recorded, record
from stiefel_torch.errors import StiefelError

_FOR_EACH_MODEL = ("A", "beta", "hidden", "bias", "output")
HEAD_NOT_SAVED = (
    "The head could not be saved, since it does more than arithmetic on tensors, such as a recurrence or a branch. "
    "Only a fitted StiefelFactors can predict with it, and not a run."
)


def tensors_of(ensemble: FactorModel) -> dict[str, Tensor]:
    """Every tensor under its own name, but for those of a user's modules. A linear head has a network of no units."""
    state = ensemble.state_dict().items()
    tensors = {name.rpartition(".")[2]: values for name, values in state if ".members." not in name}
    if ensemble.network is None:
        beta = tensors["beta"]
        tensors |= {"hidden": beta[..., :0], "bias": beta[:, :0, :1], "output": beta[:, :0]}
    return tensors


def modules_of(ensemble: FactorModel) -> list[nn.Module]:
    """A user's head for each model, if it has them."""
    return list(ensemble.network.members) if isinstance(ensemble.network, UserHead) else []


def ensemble_of(tensors: Mapping[str, Tensor], modules: Sequence[nn.Module] = ()) -> FactorModel:
    """The ensemble with copies of these tensors, as `tensors_of` names them, and of a user's `modules`."""
    copies = {name: values.detach().clone() for name, values in tensors.items()}
    network: NetworkHead | UserHead | None = None
    if modules:
        network = UserHead(copy.deepcopy(modules), copies["hidden"], copies["output"])
    elif copies["hidden"].shape[-1]:
        network = NetworkHead(copies["hidden"], copies["bias"], copies["output"])
    return FactorModel(copies["A"], copies["beta"], network, Whitening(copies["centre"], copies["whitening"])).eval()


def to_arrays(ensemble: FactorModel) -> dict[str, np.ndarray]:
    """A float32 ensemble on the CPU, as a run saves it."""
    arrays = {name: np.ascontiguousarray(values.numpy()) for name, values in tensors_of(ensemble).items()}
    for position, module in enumerate(modules_of(ensemble)):
        arrays |= {f"head {position}/{name}": values for name, values in record(module, ensemble.A.shape[-1]).items()}
    return arrays


def lacks_its_head(arrays: Mapping[str, np.ndarray]) -> bool:
    """Whether these are an ensemble's arrays, with a user's head that could not be saved."""
    return "hidden" in arrays and _has_own_head(arrays) and "head 0/graph" not in arrays


def _has_own_head(arrays: Mapping[str, np.ndarray]) -> bool:
    return "bias" not in arrays  # each of our heads has one


def from_arrays(arrays: Mapping[str, np.ndarray]) -> FactorModel:
    """Take back what `to_arrays` gave."""
    modules = []
    for position in range(len(arrays["A"]) if _has_own_head(arrays) else 0):
        prefix = f"head {position}/"
        if not (own := {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}):
            raise StiefelError(HEAD_NOT_SAVED)
        modules.append(Recorded(own))
    names = {*_FOR_EACH_MODEL, "centre", "whitening"} & set(arrays)
    return ensemble_of({name: torch.tensor(arrays[name]) for name in names}, modules)


def copied(ensemble: FactorModel, **changed: Tensor) -> FactorModel:
    """A copy, in which the named tensors are replaced."""
    return ensemble_of(tensors_of(ensemble) | changed, modules_of(ensemble))


def on_device(ensemble: FactorModel, device: torch.device) -> FactorModel:
    """The ensemble itself if it is on `device`, or else a copy there."""
    return ensemble if ensemble.A.device == device else copied(ensemble).to(device)


def one_model(ensemble: FactorModel, position: int) -> FactorModel:
    tensors = tensors_of(ensemble)
    own = {name: tensors[name][position, None] for name in _FOR_EACH_MODEL if name in tensors}
    return ensemble_of(tensors | own, modules_of(ensemble)[position : position + 1])


def linear_part(ensemble: FactorModel) -> FactorModel:
    """A copy without the network."""
    linear = copied(ensemble)
    linear.network = None
    return linear


def rescaled(ensemble: FactorModel, scales: Tensor) -> FactorModel:
    """A copy whose scores are multiplied by `scales` (models, outputs)."""
    tensors = tensors_of(ensemble)
    return copied(ensemble, beta=tensors["beta"] * scales[:, None], output=tensors["output"] * scales[:, None])


def blended(networks: FactorModel, linear: FactorModel, share: float) -> FactorModel:
    """One ensemble of the `networks` and then the `linear` models, in whose score the networks have this `share`."""
    if share in (0, 1):
        return networks if share else linear
    first = tensors_of(networks)
    second = first | {"A": linear.A, "beta": linear.beta, "output": torch.zeros_like(first["output"])}
    both = copied(networks, **{name: torch.cat([first[name], second[name]]) for name in _FOR_EACH_MODEL})
    return rescaled(both, 2 * both.A.new_tensor([share, 1 - share]).repeat_interleave(len(networks.A))[:, None])


@torch.no_grad()
def with_mean_parameters(ensemble: FactorModel, means: Mapping[str, Tensor]) -> FactorModel:
    """A copy with these means of its `named_parameters` over some steps (Izmailov et al., 2018).

    A mean of orthonormal matrices is Q·R for an orthonormal Q, so it goes back on the manifold with no change of score.
    """
    averaged = copied(ensemble)
    averaged.load_state_dict(means, strict=False)
    q = ensemble.A.manifold.projx(means["A"])
    return _in_basis(averaged, q, torch.linalg.solve_ex(q.mT @ q, q.mT @ means["A"]).result)


def made_orthonormal(ensemble: FactorModel) -> FactorModel:
    """A copy with the same scores and an orthonormal A, for an ensemble that was trained on another manifold."""
    return _in_basis(ensemble, *torch.linalg.qr(ensemble.A.detach()))


def _in_basis(ensemble: FactorModel, q: Tensor, r: Tensor) -> FactorModel:
    """A copy of an ensemble whose A is Q·R. Q becomes A, and the head takes R over."""
    tensors = tensors_of(ensemble)
    return copied(ensemble, A=q, beta=r @ tensors["beta"], hidden=r @ tensors["hidden"])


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
