"""The model on bars: channels go through A to a few factors, and a head turns those into a score."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Self

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.engine.manifold import orthonormality_error
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.inputs.channels.selection import Selection
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.bars.examples import examples_of
from stiefel_torch.methods.bars.scoring import ChannelMethod
from stiefel_torch.methods.base import Checkpoint
from stiefel_torch.methods.ensemble import models
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.fit import fit_ensemble
from stiefel_torch.methods.ensemble.objective import Candidate


class ChannelModel(ChannelMethod):
    """S = head(Aᵀ W x), where x holds a stock's channels over several windows, and W partly whitens them.

    Attributes:
        ensemble: A few such models, whose scores are averaged.
        held_out: After `fit`, the examples' scores (periods, horizons, stocks), each from the model that held it out.

    Example:
        >>> model = ChannelModel(ModelSettings(delay=1)).fit(PanelInputs(read_bars("prices/")))
        >>> model.lag_shapes()["overnight return"]
    """

    members_only = False
    ensemble: FactorModel
    held_out: Tensor
    _effects: np.ndarray  # the first horizon's mean gradient in each input
    _spreads: np.ndarray  # each input's standard deviation

    @torch.inference_mode(False)
    def fit(self, data: PanelInputs) -> Self:
        settings, source = self.settings, examples_of(data, self.settings)
        self.selection = source.selection
        fitted = fit_ensemble(
            source.examples,
            settings.training,
            head=settings.head,
            factors=settings.factors,
            seed=settings.seed,
            tolerance=0.0 if isinstance(settings.training.tolerance, str) else settings.training.tolerance,
            parts=self.parts,
            watch=self._show,
        )
        self.ensemble, self.held_out = fitted.ensemble.float(), fitted.held_out
        self.training = fitted.training | {"slower_weights": source.slower_weights}
        self._effects, self._spreads = _effects_and_spreads(self.ensemble, source.examples)
        if self.on_checkpoint and self.training["kept_step"] < self.training["steps"]:  # curves end at what is kept
            curves = _curves(self.ensemble, self.training["loss"])
            self.on_checkpoint(Checkpoint(self.training["steps"] + 1, self, curves))
        return self

    def score_rows(self, inputs: Tensor) -> Tensor:
        return models.mean_score(models.on_device(self.ensemble, inputs.device), inputs)

    def arrays(self) -> dict[str, np.ndarray]:
        """The ensemble's tensors. `inputs` is the selection of channels, as the bytes of a JSON text."""
        arrays = {
            name: np.ascontiguousarray(values.numpy()) for name, values in models.tensors_of(self.ensemble).items()
        }
        selection = np.frombuffer(json.dumps(asdict(self.selection)).encode(), np.uint8)
        return arrays | {"inputs": selection, "effects": self._effects, "spreads": self._spreads}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        self.selection = Selection(**json.loads(arrays["inputs"].tobytes()))
        self.ensemble = models.ensemble_of({name: torch.tensor(values) for name, values in arrays.items()})
        self._effects, self._spreads = arrays["effects"], arrays["spreads"]
        return self

    def predict_without_each_channel(self, data: PanelInputs) -> dict[str, np.ndarray]:
        positions = self.selection.positions

        def score_rows(inputs: Tensor) -> Tensor:
            ensemble = models.on_device(self.ensemble, inputs.device)
            factors = models.factors_from(ensemble, inputs)
            without = (factors - models.factors_from(ensemble, inputs, channel) for channel in positions.values())
            return torch.stack([models.mean_head(ensemble, rest)[0] for rest in without])

        scores = self.scores_by(score_rows, len(positions), data, members_only=True)
        return dict(zip(positions, scores.numpy(), strict=True))

    def lag_shapes(self) -> dict[str, np.ndarray]:
        """For each summed channel: how much the score rises, on average, with one standard deviation at each lag."""
        shapes, lags = {}, np.arange(self.selection.depth)
        for name, channel in self.selection.channels.items():
            if channel.is_summed:
                inputs, windows = self.selection.positions[name], np.array(channel.windows)
                daily_spread = self._spreads[inputs][0] / windows[0] ** 0.5
                shapes[name] = daily_spread * self._effects[inputs] @ (lags < windows[:, None])
        return shapes

    def _show(self, candidate: Candidate) -> None:
        if self.on_checkpoint:
            so_far = ChannelModel(self.settings)
            so_far.selection, so_far.ensemble = self.selection, models.copied(candidate.ensemble).float()
            so_far.members_only = True
            self.on_checkpoint(Checkpoint(candidate.step, so_far, _curves(candidate.ensemble, candidate.loss)))


def _curves(ensemble: FactorModel, loss: float) -> dict[str, float]:
    return {"loss": loss, "orthonormality_error": float(orthonormality_error(ensemble.A.detach()).max())}


@torch.enable_grad()
def _effects_and_spreads(ensemble: FactorModel, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """On a sample of the examples: the first horizon's mean gradient in each input, and the inputs' spreads."""
    inputs, _, mask = examples.sample()
    rows = inputs.mT[mask[:, 0]].T.float()
    shift = rows.new_zeros(len(rows), 1, requires_grad=True)
    scores = models.on_device(ensemble, rows.device).score((rows + shift)[None])
    (gradient,) = torch.autograd.grad(scores[:, :, 0].mean(), shift)
    return gradient[:, 0].cpu().numpy(), rows.std(1).cpu().numpy()
