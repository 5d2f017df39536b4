"""The model on bars: channels go through A to a few factors, and a head turns those into a score."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from stiefel_torch.engine.manifold import orthonormality_error
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.inputs.channels.selection import Selection
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.maths.cross_section import neutralise_in_universe
from stiefel_torch.methods.bars.examples import examples_of
from stiefel_torch.methods.bars.scoring import ChannelMethod
from stiefel_torch.methods.bars.targets import exposures_of
from stiefel_torch.methods.base import Checkpoint
from stiefel_torch.methods.ensemble import models
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.explaining import adding_up, contributions, factors_of, mean_gradient
from stiefel_torch.methods.ensemble.fit import EnsembleFit, fit_ensemble
from stiefel_torch.methods.ensemble.objective import Candidate

MEAN_STOCK = "the mean stock"  # its score, which is a part of each stock's only where the market is left in


class ChannelModel(ChannelMethod):
    """S = head(Aᵀ W x), where x holds a stock's channels over several windows, and W partly whitens them.

    Attributes:
        ensemble: A few such models, whose scores are averaged.
        fitted: After `fit`, the candidates that it was made from.

    Example:
        >>> model = ChannelModel(ModelSettings(delay=1)).fit(PanelInputs(read_bars("prices/")))
        >>> model.lag_shapes()["overnight return"]
    """

    ensemble: FactorModel
    fitted: EnsembleFit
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
        self.ensemble, self.fitted = models.copied(fitted.ensemble).float(), fitted
        self.training = fitted.training | {"slower_weights": source.slower_weights}
        self._effects, self._spreads = _effects_and_spreads(self.ensemble, source.examples)
        self.learnt_factors = factors_of(self.ensemble, source.examples, fitted.held_out)
        self._arrays = models.to_arrays(self.ensemble) | self.learnt_factors.basis.arrays()
        if self.on_checkpoint and (fitted.share < 1 or fitted.best.step < self.training["steps"]):
            # The curves end at what is kept.
            curves = _curves(self.ensemble, self.training["loss"])
            self.on_checkpoint(Checkpoint(self.training["steps"] + 1, self, curves))
        return self

    def score_rows(self, inputs: Tensor) -> Tensor:
        return models.mean_score(models.on_device(self.ensemble, inputs.device), inputs)

    def arrays(self) -> dict[str, np.ndarray]:
        return self._arrays | {"inputs": self.selection.to_bytes(), "effects": self._effects, "spreads": self._spreads}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        self.selection = Selection.from_bytes(arrays["inputs"])
        self.ensemble, self._arrays = models.from_arrays(arrays), dict(arrays)
        self._effects, self._spreads = arrays["effects"], arrays["spreads"]
        return self

    def predict_without_each_channel(self, data: PanelInputs, rows: range) -> dict[str, np.ndarray]:
        positions = self.selection.positions

        def score_rows(inputs: Tensor) -> Tensor:
            ensemble = models.on_device(self.ensemble, inputs.device)
            factors = models.factors_from(ensemble, inputs)
            without = (factors - models.factors_from(ensemble, inputs, channel) for channel in positions.values())
            return torch.stack([models.mean_head(ensemble, rest)[0] for rest in without])

        return dict(zip(positions, self.scores_by(score_rows, len(positions), data, rows), strict=True))

    @property
    def input_names(self) -> list[str]:
        return self.selection.names

    def factor_values(self, data: PanelInputs, rows: range, count: int) -> np.ndarray:
        assert self.learnt_factors is not None
        weights = torch.from_numpy(self.learnt_factors.weights[:count]).float()
        return self.scores_by(lambda inputs: weights.to(inputs) @ inputs, len(weights), data, rows)

    def explain(self, data: PanelInputs, output: int = 0) -> pd.DataFrame:
        """A stock is set beside the mean member, and each channel's part is made neutral as the score is."""
        scores, members = self.predict(data, output)[-1], data.panel.members
        is_scored = ~np.isnan(scores)
        is_member = is_scored if members is None else is_scored & members[-1]
        inputs = torch.cat([values[:, -1].clone() for _, values in self.selection.blocks(data)], 1)
        usual = inputs[:, torch.from_numpy(is_member)].mean(1).nan_to_num()
        by_input = contributions(self.ensemble, inputs, usual, output)
        by_channel = np.array([by_input[channel].sum(0) for channel in self.selection.positions.values()])
        by_channel[:, ~is_scored] = np.nan

        level = 0.0
        if (exposures := exposures_of(data, self.settings)) is None:
            level = float(self.score_rows(usual[:, None])[output])
        else:
            betas = None if exposures.betas is None else exposures.betas[-1:].numpy().repeat(len(by_channel), 0)
            by_channel = neutralise_in_universe(by_channel, is_member, betas, exposures.groups)
        parts = adding_up(by_channel, scores - level)
        table = pd.DataFrame(parts.T, data.panel.returns.columns, list(self.selection.positions))
        return table if exposures else table.assign(**{MEAN_STOCK: np.where(is_scored, level, np.nan)})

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
            self.on_checkpoint(Checkpoint(candidate.step, so_far, _curves(candidate.ensemble, candidate.loss)))


def _curves(ensemble: FactorModel, loss: float) -> dict[str, float]:
    return {"loss": loss, "orthonormality_error": float(orthonormality_error(ensemble.A.detach()).max())}


def _effects_and_spreads(ensemble: FactorModel, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """On a sample of the examples: the first horizon's mean gradient in each input, and the inputs' spreads."""
    inputs, _, mask = examples.sample()
    rows = inputs.mT[mask[:, 0]].T.float().cpu()
    return mean_gradient(ensemble, rows).mean(1).numpy(), rows.std(1).numpy()
