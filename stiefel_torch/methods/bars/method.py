"""The model on bars: channels go through A to a few factors, and a head turns those into a score."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Self

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.heads import FactorNetwork
from stiefel_torch.engine.manifold import orthonormality_error
from stiefel_torch.inputs.channels.selection import Selection
from stiefel_torch.methods.bars.examples import examples_of
from stiefel_torch.methods.bars.scoring import ChannelMethod
from stiefel_torch.methods.base import Checkpoint, Watcher
from stiefel_torch.methods.network import Stage, fit_network
from stiefel_torch.methods.network_examples import Examples


class ChannelModel(ChannelMethod):
    """S = head(Aᵀ W x), where x holds a stock's channels over several windows, and W partly whitens them.

    It is the mean of a few such members. docs/bars.md describes the channels, the target and the training.

    Attributes:
        network: The members.
        held_out: After `fit`, the examples' scores (periods, heads, stocks), each from the member that held it out.

    Example:
        >>> model = ChannelModel(ModelSettings(delay=1)).fit(read_bars("prices/"))
        >>> model.lag_shapes()["overnight return"]
    """

    members_only = False
    network: FactorNetwork
    held_out: Tensor
    _effects: np.ndarray  # the first horizon's mean gradient in each input
    _spreads: np.ndarray

    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        source = examples_of(data, self.settings)
        self.selection = source.selection

        def show(stage: Stage) -> None:
            if watch is not None:
                model = ChannelModel(self.settings)
                model.selection, model.network = self.selection, stage.network.with_tensors().float()
                model.members_only = True
                watch(Checkpoint(stage.step, model, _curves(stage.network, stage.loss)))

        fit = fit_network(source.examples, self.settings, self.own, show)
        self.network, self.training = fit.network.float(), fit.training | {"slower_weights": source.slower_weights}
        self.held_out = fit.held_out
        self._effects, self._spreads = _effects(self.network, source.examples)
        if watch is not None and self.training["kept_step"] < self.training["steps"]:  # curves end at what is kept
            watch(Checkpoint(self.training["steps"] + 1, self, _curves(self.network, self.training["loss"])))
        return self

    def score_rows(self, inputs: Tensor) -> Tensor:
        return self.network.on(inputs.device).predict(inputs)

    def arrays(self) -> dict[str, np.ndarray]:
        """The network's tensors, with the members first. `inputs` is the selection, as the bytes of a JSON text."""
        arrays = {name: np.ascontiguousarray(values.numpy()) for name, values in self.network.state_dict().items()}
        inputs = np.frombuffer(json.dumps(asdict(self.selection)).encode(), np.uint8)
        return arrays | {"inputs": inputs, "effects": self._effects, "spreads": self._spreads}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        self.selection = Selection(**json.loads(arrays["inputs"].tobytes()))
        self.network = FactorNetwork({name: torch.tensor(values) for name, values in arrays.items()})
        self._effects, self._spreads = arrays["effects"], arrays["spreads"]
        return self

    def without_each_input(self, data: Panel) -> dict[str, np.ndarray]:
        positions = self.selection.positions

        def score_rows(inputs: Tensor) -> Tensor:
            network = self.network.on(inputs.device)
            factors = network.factors(inputs)
            others = (factors - network.factors(inputs, channel) for channel in positions.values())
            return torch.stack([network.mean_score(each)[0] for each in others])

        return dict(
            zip(positions, self.apply(score_rows, len(positions), data, members_only=True).numpy(), strict=True)
        )

    def lag_shapes(self) -> dict[str, np.ndarray]:
        """For each summed channel: how much the score rises, on average, with one standard deviation at each lag."""
        shapes, lags = {}, np.arange(self.selection.depth)
        for name, channel in self.selection.channels.items():
            if channel.is_summed:
                own, windows = self.selection.positions[name], np.array(channel.windows)
                daily_spread = self._spreads[own][0] / windows[0] ** 0.5
                shapes[name] = daily_spread * self._effects[own] @ (lags < windows[:, None])
        return shapes


def _curves(network: FactorNetwork, loss: float) -> dict[str, float]:
    return {"loss": loss, "orthonormality_error": float(orthonormality_error(network.A.detach()).max())}


@torch.enable_grad()
def _effects(network: FactorNetwork, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """On a sample of the examples: the first horizon's mean gradient in each input, and the inputs' spreads."""
    inputs, _, mask = examples.sample()
    rows = inputs.mT[mask[:, 0]].T.float()
    shift = rows.new_zeros(len(rows), 1, requires_grad=True)
    (gradient,) = torch.autograd.grad(network.on(rows.device)((rows + shift)[None, None])[:, :, 0].mean(), shift)
    return gradient[:, 0].cpu().numpy(), rows.std(1).cpu().numpy()
