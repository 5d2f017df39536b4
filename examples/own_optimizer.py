"""Bring an optimiser and a manifold of your own, and reach the optimum that the defaults reach."""

import geoopt
import torch

from stiefel_torch import StiefelFactors, simulate_market


class PolarStiefel(geoopt.EuclideanStiefel):
    """After a step `u` from `x`, return to the nearest orthonormal matrix rather than to the Q of a QR."""

    def retr(self, x, u):
        left, _, right = torch.linalg.svd(x + u, full_matrices=False)
        return left @ right


def heavy_ball(parameters):
    return geoopt.optim.RiemannianSGD(parameters, lr=1.0, momentum=0.9)


returns = simulate_market(stocks=80, days=1000)  # or read_returns("prices.csv")
shape = {"goal": "in_sample", "depth": 30, "factors": 3}
mine = StiefelFactors(**shape, init="random", optimizer=heavy_ball, manifold=PolarStiefel()).fit(returns)
default = StiefelFactors(**shape).fit(returns)

for name, model in {"mine": mine, "default": default}.items():
    print(f"{name}: mean cosine {model.score(returns):.4f} in sample, {model.stop_reason_} at step {model.n_iter_}")
