"""Nothing is remembered between fits, and the process is left as it was found."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from stiefel_torch import StiefelFactors, simulate_bars, simulate_market, validate

QUICK = {"depth": 20, "factors": 2, "head": "linear"}
IMPORT_EVERYTHING = """
import gc, os, signal, warnings
import geoopt, numpy, pandas, sklearn.base, torch

def state():
    handler, threads = signal.getsignal(signal.SIGINT), torch.get_num_threads()
    return dict(os.environ), gc.get_threshold(), handler, threads, list(warnings.filters), numpy.geterr()

before = state()
from stiefel_torch import *
assert state() == before
"""


@pytest.mark.parametrize("edited", ["volume", "returns"])
def test_bars_that_are_edited_in_place_give_a_new_fit_and_new_predictions(edited):
    def edit(bars):
        frame = bars.returns if edited == "returns" else bars.fields[edited]
        frame.iloc[:] = frame.to_numpy()[::-1].copy()
        return bars

    bars, fresh = simulate_bars(20, 250), edit(simulate_bars(20, 250))
    model = StiefelFactors(**QUICK).fit(bars)
    before = model.predict(bars)
    edit(bars)
    assert not model.predict(bars).equals(before)
    np.testing.assert_allclose(model.predict(bars), model.predict(fresh), atol=1e-5)
    refitted, expected = (StiefelFactors(**QUICK).fit(data).predict(fresh) for data in (bars, fresh))
    np.testing.assert_allclose(refitted, expected, atol=1e-4)


def test_importing_the_package_changes_nothing_in_the_process():
    subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING], check=True)


def test_a_fit_runs_on_the_threads_that_torch_was_given():
    seen, given = set(), torch.get_num_threads()

    def loss(prediction, target, mask):
        seen.add(torch.get_num_threads())
        return (prediction - target)[mask].square().mean()

    torch.set_num_threads(3)
    try:
        model = StiefelFactors(depth=10, factors=2, loss=loss).fit(simulate_market(10, 200))
        validate(simulate_market(10, 200), model, baselines=False, validation={"refits": 1, "folds": 0})
    finally:
        torch.set_num_threads(given)
    assert seen == {3}
