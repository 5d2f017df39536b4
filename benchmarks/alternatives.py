"""Other ways to do the same work, for speed.py. Returns are (stocks, days) arrays."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

DEPTH, FACTORS = 250, 10


def lag_tensor(returns: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(sliding_window_view(returns[:, :-1], DEPTH, axis=1)[:, :, ::-1])


def dense_geoopt(returns: np.ndarray, goal: float) -> None:
    """The textbook loop: a lag tensor, geoopt's default Stiefel and Adam's usual betas, until it scores `goal`."""
    import geoopt

    torch.manual_seed(0)
    lags, target = torch.from_numpy(lag_tensor(returns)), torch.from_numpy(returns[:, DEPTH:])
    a = geoopt.ManifoldParameter(geoopt.Stiefel().random(DEPTH, FACTORS, dtype=torch.float64))
    beta = torch.nn.Parameter(torch.randn(FACTORS, dtype=torch.float64))
    optimiser = geoopt.optim.RiemannianAdam([a, beta], lr=0.1)
    for _ in range(5000):
        score = torch.cosine_similarity(lags @ a @ beta, target, dim=0).mean()
        if score >= goal:
            return
        optimiser.zero_grad()
        (-score).backward()
        optimiser.step()
    raise RuntimeError("the dense loop did not reach the optimum")


def pymanopt_fit(returns: np.ndarray, goal: float) -> None:
    """pymanopt's conjugate gradient, with a hand-written gradient on the lag tensor, until it scores `goal`."""
    import pymanopt
    from pymanopt.manifolds import Euclidean, Product, Stiefel

    lags, target = lag_tensor(returns).reshape(-1, DEPTH), returns[:, DEPTH:]
    target = target / np.linalg.norm(target, axis=0)
    manifold = Product([Stiefel(DEPTH, FACTORS), Euclidean(FACTORS)])

    def parts(a, beta):
        predicted = (lags @ (a @ beta)).reshape(target.shape)
        length = np.linalg.norm(predicted, axis=0)
        return predicted / length, length, (predicted * target).sum(0) / length

    @pymanopt.function.numpy(manifold)
    def cost(a, beta):
        if (score := parts(a, beta)[2].mean()) >= goal:
            raise StopIteration
        return -score

    @pymanopt.function.numpy(manifold)
    def gradient(a, beta):
        direction, length, cosine = parts(a, beta)
        slope = ((cosine * direction - target) / length).ravel() @ lags / len(cosine)
        return np.outer(slope, beta), a.T @ slope

    np.random.seed(0)
    problem = pymanopt.Problem(manifold, cost, euclidean_gradient=gradient)
    try:
        pymanopt.optimizers.ConjugateGradient(verbosity=0).run(problem)
    except StopIteration:
        return
    raise RuntimeError("pymanopt did not reach the optimum")


def search_loop(returns: np.ndarray, draws: int = 1000) -> np.ndarray:
    """The organisers' random search, one draw at a time in NumPy."""
    lags, target = lag_tensor(returns).reshape(-1, DEPTH), returns[:, DEPTH:]
    direction, generator, best = target / np.linalg.norm(target, axis=0), np.random.RandomState(0), (-np.inf, None)
    for _ in range(draws):
        a = np.linalg.qr(generator.randn(DEPTH, FACTORS))[0]
        factors = lags @ a
        beta = np.linalg.solve(factors.T @ factors, factors.T @ target.ravel())
        predicted = (factors @ beta).reshape(target.shape)
        score = ((predicted * direction).sum(0) / np.linalg.norm(predicted, axis=0)).mean()
        best = max(best, (score, a @ beta), key=lambda each: each[0])
    return best[1]


def bare_ffts(returns: torch.Tensor, steps: int) -> None:
    """The floor: one transform for the panel, one for the start, and two for each loss with its gradient."""
    from stiefel_torch.engine.fast.lags import fft_length

    length = fft_length(returns.shape[1] - 1)
    for block in torch.nn.functional.pad(returns, (0, length - returns.shape[1])).split(max(4, 2**19 // length)):
        for _ in range(steps + 2):
            torch.fft.irfft(torch.fft.rfft(block), length)
