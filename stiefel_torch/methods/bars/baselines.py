"""Baselines that read the same channels and targets as the model on bars."""

import importlib.util
from collections.abc import Collection
from typing import Any, Self

import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.bars.examples import examples_of
from stiefel_torch.methods.bars.scoring import ChannelMethod
from stiefel_torch.methods.ensemble.start import block_ridge

_ROUNDS = 60
_MOST_ROWS = 300_000  # LightGBM is refitted in each split, and this keeps it to about the model's time


class ChannelRidge(ChannelMethod):
    """A ridge regression on the channels, with the shrinkage that is best on held-out blocks of the training dates."""

    fits_in_sample = False

    @classmethod
    def suits(cls, fields: Collection[str], settings: ModelSettings) -> bool:
        return settings.uses_channels(fields)

    def fit(self, data: PanelInputs) -> Self:
        source = examples_of(data, self.settings)
        ridge = block_ridge(source.examples)
        self.selection = source.selection
        self._weights = (ridge.weights * ridge.scale).float()
        self._offset = -self._weights @ ridge.centre.float()[:, None]
        return self

    def score_rows(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self._offset.to(inputs), self._weights.to(inputs), inputs)


class ChannelLightGBM(ChannelMethod):
    """Boosted trees (Ke et al., 2017) for the first horizon, from a random sample of the rows if there are many."""

    fits_in_sample = False

    @classmethod
    def suits(cls, fields: Collection[str], settings: ModelSettings) -> bool:
        return settings.uses_channels(fields) and importlib.util.find_spec("lightgbm") is not None

    def fit(self, data: PanelInputs) -> Self:
        source = examples_of(data, self.settings)
        self.selection, examples = source.selection, source.examples
        targets, mask = examples.targets[:, 0], examples.mask[:, 0]
        draws = torch.rand(mask.shape, generator=torch.Generator().manual_seed(self.settings.seed))
        chosen = mask & (draws.to(mask.device) * mask.sum() < _MOST_ROWS)
        self._booster = self._boost(examples.inputs.mT[chosen], targets[chosen])
        return self

    def _boost(self, rows: Tensor, targets: Tensor) -> Any:
        import lightgbm

        # After qlib's benchmark on Alpha158, with its L2 penalty and half its L1. Small trees and few bins are fast.
        parameters = {
            "learning_rate": 0.12,
            "num_leaves": 31,
            "max_bin": 31,
            "bin_construct_sample_cnt": 20_000,
            "feature_fraction": 0.4,
            "lambda_l1": 100 * (len(rows) / _MOST_ROWS) ** 0.5,  # it grows as the noise of a sum does
            "lambda_l2": 580,
            "seed": self.settings.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": torch.get_num_threads(),
            "verbose": -1,
        }
        table = lightgbm.Dataset(rows.float().cpu().numpy(), targets.cpu().numpy())
        return lightgbm.train(parameters, table, _ROUNDS)

    def score_rows(self, inputs: Tensor) -> Tensor:
        rows = inputs.T.contiguous().cpu().numpy()
        return torch.from_numpy(self._booster.predict(rows, num_threads=torch.get_num_threads()))[None].to(inputs)
