import runpy
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from stiefel_torch import StiefelError, StiefelFactors, validate

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
SCREEN = 40  # lines


def later_dates(result):
    return result.table.query("protocol == 'later_dates' and metric == 'cosine'").set_index("method")


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_fits_on_a_screen(path):
    assert len(path.read_text(encoding="utf-8").splitlines()) <= SCREEN


def test_an_own_loss_forecasts_and_its_penalty_smooths():
    example = runpy.run_path(str(EXAMPLES / "own_loss.py"))
    assert later_dates(example["result"]).loc["sharpe", "low"] > 0

    unpenalised = StiefelFactors(depth=30, loss=example["negative_sharpe"]).fit(example["returns"])
    smooth = (example["result"].arrays["A"] @ example["result"].arrays["beta"]).ravel()
    assert np.linalg.norm(np.diff(smooth)) < 0.95 * np.linalg.norm(np.diff(unpenalised.A_ @ unpenalised.beta_))


def test_an_own_optimizer_and_manifold_reach_the_optimum():
    example = runpy.run_path(str(EXAMPLES / "own_optimizer.py"))
    mine, default = example["mine"], example["default"]
    assert mine.n_iter_ > 10
    assert (mine.A_ @ mine.beta_) @ (default.A_ @ default.beta_) > 0.99  # each filter has length one
    np.testing.assert_allclose(mine.A_.T @ mine.A_, np.eye(3), atol=1e-12)


def test_an_own_model_stands_beside_the_baselines_and_may_not_look_ahead():
    example = runpy.run_path(str(EXAMPLES / "own_model.py"))
    result = example["result"]
    assert (result.model, result.answers["forecasts"]) == ("mine", "yes")
    assert {"stiefel", "random search", "ridge"} < set(later_dates(result).index)
    # The planted reversal fades within a week, so `fit` must have chosen the shortest half-life.
    assert result.predictions["mine"].corrwith(result.predictions["reversal"], axis=1).mean() > 0.8

    class WithoutTheShift(example["SmoothedReversal"]):
        def predict(self, returns):
            return super().predict(returns).shift(-1)

    with pytest.raises(StiefelError, match="looks ahead"):
        validate(example["returns"], WithoutTheShift(), baselines=False)


def test_an_own_head_forecasts_from_the_planted_channels():
    example = runpy.run_path(str(EXAMPLES / "own_head.py"))
    assert later_dates(example["result"]).loc["stiefel", "mean"] > 0
    largest = example["model"].loadings_["factor 1"].abs().idxmax()
    assert "volume" in largest or "overnight" in largest


def test_the_notebook_shows_the_table_and_three_plots(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(EXAMPLES / "notebook.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)

    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert "<table" in shown[0]["text/html"]
    assert "forecasts: yes" in shown[0]["text/html"]
    assert ["image/png" in each for each in shown] == [False, False, True, True, True]
