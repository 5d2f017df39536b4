"""The examples in the docstrings that the Python reference shows."""

import doctest
import pkgutil
import runpy
from pathlib import Path

import numpy as np
import pytest

import stiefel_torch
from stiefel_torch.data.ranking_simulated import simulated_table

SECTIONS = runpy.run_path(str(Path(__file__).parents[2] / "docs/write_reference.py"))["PYTHON"]
DOCUMENTED = [f"stiefel_torch{path}" for entries in SECTIONS.values() for path in entries]


class WhereShown(doctest.OutputChecker):
    """An example that shows no output may print anything, but must not fail."""

    def check_output(self, want, got, optionflags):
        return not want or super().check_output(want, got, optionflags)


def test_every_public_name_is_in_the_reference():
    assert {f"stiefel_torch:{name}" for name in stiefel_torch.__all__} <= set(DOCUMENTED)


@pytest.mark.usefixtures("among_samples")
@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_examples_run(name, small_bars):
    names = {each: getattr(stiefel_torch, each) for each in stiefel_torch.__all__}
    names |= {"np": np, "bars": small_bars, "table": simulated_table(16, 50, 2), "simulated_table": simulated_table}
    runner = doctest.DocTestRunner(WhereShown())
    for examples in doctest.DocTestFinder().find(pkgutil.resolve_name(name), globs=names):
        assert not runner.run(examples).failed
