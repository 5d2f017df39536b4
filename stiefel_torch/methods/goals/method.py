"""A filter of past returns, trained on the Stiefel manifold."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor

from stiefel_torch.engine.canonical import canonical_form
from stiefel_torch.engine.fast.objective import LinearObjective
from stiefel_torch.engine.fit import fit
from stiefel_torch.engine.manifold import orthonormality_error
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.trainer import Progress
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.maths.cross_section import unit
from stiefel_torch.methods.base import Checkpoint
from stiefel_torch.methods.filters import FilterMethod
from stiefel_torch.methods.goals.preparation import objective_of

_EVERY_STEP_UNTIL = 10  # after these, only one step in `log_every` is drawn


class StiefelFilter(FilterMethod):
    """A filter A·beta, trained for the settings' goal. Each horizon's has length one, unless the loss sets its scale.

    Attributes:
        start: Filters (horizons, depth) to start from, in place of `training.init`'s.
    """

    start: Tensor | None = None

    @torch.inference_mode(False)
    def fit(self, data: PanelInputs) -> Self:
        settings = self.settings
        objective = objective_of(data, settings, self.parts)
        start = self._start(objective)
        model = FactorModel.nearest(start, min(settings.factors, start.shape[-1]))

        def watch(progress: Progress) -> None:
            is_drawn = progress.is_last or progress.step < _EVERY_STEP_UNTIL or progress.step % settings.log_every == 0
            if self.on_checkpoint and is_drawn:
                so_far = StiefelFilter(settings)._take(model, objective)
                self.on_checkpoint(Checkpoint(progress.step, so_far, _curves(model, progress)))

        stop = fit(model, objective, settings.training, settings.seed, watch)
        self.training = stop._asdict()
        if settings.training.batch_periods is not None:  # the last batch's loss says little
            self.training["loss"] = objective.of_model(model).item()
        return self._take(model, objective)

    @torch.no_grad()
    def _take(self, model: FactorModel, objective: LinearObjective) -> Self:
        """A stays orthonormal only to the training dtype's rounding, so A·beta is factorised anew in float64."""
        filters = objective.weights(model())[0].double()
        self.factors = canonical_form(unit(filters) if objective.ignores_scale else filters, self.settings.factors)
        return self

    def _start(self, objective: LinearObjective) -> Tensor:
        """The first coordinates: (1, horizons, coordinates)."""
        start = objective.start().nan_to_num_(0.0, 0.0, 0.0)
        if self.start is not None:
            filters = self.start.to(start)[None]
            return filters if objective.prior is None else filters @ objective.prior.basis.pinverse(1e-4).T
        if self.settings.training.init == "random":
            generator = torch.Generator().manual_seed(self.settings.seed)
            return torch.randn(start.shape, generator=generator).to(start)
        start[..., 0] += ~start.any(-1)  # with no correlation at all, any direction will do
        return start


def _curves(model: FactorModel, progress: Progress) -> Mapping[str, float]:
    error = orthonormality_error(model.A.detach()).item()
    return {"loss": progress.loss, "gradient_norm": progress.gradient_norm, "orthonormality_error": error}
