"""The goals that learn a plain filter, as methods."""

from typing import Self

from stiefel_torch.data.panel import Panel
from stiefel_torch.inputs.returns import returns_tensor
from stiefel_torch.methods.base import Checkpoint, Watcher
from stiefel_torch.methods.filters import FilterMethod
from stiefel_torch.methods.goals.fitting import Job, fit


class StiefelFilter(FilterMethod):
    """A filter A·beta, trained for the settings' goal. If `factors` are already there, training starts from them."""

    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        result = fit(Job(returns_tensor(data), self.settings, self.filters if hasattr(self, "factors") else None))
        self.factors, self.training = result.factors, result.stop._asdict()
        if watch is not None:
            watch(Checkpoint(result.stop.steps, self, {"loss": result.stop.loss}))
        return self
