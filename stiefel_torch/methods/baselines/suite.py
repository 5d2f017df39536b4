"""All the baselines, fitted on one training cut."""

from torch import Tensor

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.engine.device import choose_device
from stiefel_torch.engine.market import remove_market
from stiefel_torch.engine.targets import Task, quoted_stocks
from stiefel_torch.methods.baselines import classic
from stiefel_torch.methods.baselines.random_search import Search, draw, random_search
from stiefel_torch.methods.baselines.statistics import LagStatistics

RANDOM_SEARCH = "random search"
UNFITTED = {"reversal": classic.reversal, "fading reversal": classic.fading_reversal}


class Baselines:
    """Holds the random draws, which every refit shares."""

    def __init__(self, config: TrainConfig, task: Task) -> None:
        self._config, self._task = config, task
        self._draws = draw(config.baseline.draws, config.depth, config.factors, config.seed)

    def fit(self, returns: Tensor) -> tuple[dict[str, Tensor], Search]:
        """Each baseline's filter by name, and the random search in full."""
        config = self._config
        returns = quoted_stocks(returns).to(choose_device(config.device, returns.numel() * len(self._draws)))
        statistics = LagStatistics(remove_market(returns, config.market_removal, config.depth), self._task)
        search = random_search(statistics, self._draws)
        filters = {
            RANDOM_SEARCH: search.a @ search.beta,
            "AR(10)": classic.autoregression(statistics),
            "mean + momentum": classic.mean_and_momentum(statistics),
            "ridge": classic.ridge(statistics, config.baseline.ridge),
            **{name: make(config.depth) for name, make in UNFITTED.items()},
        }
        return {name: weights.cpu() for name, weights in filters.items()}, search
