"""Prices (days, stocks) in which no return can be expected to differ from zero, with the faults of real files."""

import numpy as np
import pandas as pd

DAYS, STOCKS = 400, 30


def frame(prices):
    return pd.DataFrame(prices, pd.bdate_range("2015-01-01", periods=len(prices), name="date")).add_prefix("S")


def walk(generator, days=DAYS, stocks=STOCKS):
    returns = 0.015 * generator.standard_normal((days, 1)) + 0.01 * generator.standard_normal((days, stocks))
    return 100 * np.cumprod(1 + returns, axis=0)


def plain(generator):
    return frame(walk(generator))


def crashes(generator):
    """Recent losers gain a little on most days, and now and then fall 80%."""
    returns, chance = 0.01 * generator.standard_normal((DAYS, STOCKS)), 0.01
    for day in range(5, DAYS):
        lately = returns[day - 5 : day].sum(0)
        losers = lately <= np.quantile(lately, 0.2)
        falls = generator.random(STOCKS) < chance
        returns[day, losers] += np.where(falls, -0.8, 0.8 * chance / (1 - chance))[losers]
    return frame(1e6 * np.cumprod(1 + returns, axis=0))


def stale(generator):
    prices = plain(generator)
    return prices.mask(generator.random(prices.shape) < 0.1).ffill()


def spikes(generator):
    prices = plain(generator)
    return prices * np.where(generator.random(prices.shape) < 0.004, 1.6, 1.0)


def twins(generator):
    prices = walk(generator, stocks=STOCKS // 2)
    return frame(np.hstack([prices, 2 * prices]))


def all_at_once(generator):
    prices = crashes(generator).mul(plain(generator).mean(axis=1), axis=0)
    prices *= np.where(generator.random(prices.shape) < 0.002, 1.6, 1.0)
    return prices.mask(generator.random(prices.shape) < 0.1).ffill()


GAMES = {game.__name__: game for game in (plain, crashes, stale, spikes, twins, all_at_once)}
