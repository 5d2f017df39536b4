"""What `validate` owes to each model, whatever its place in the list and whatever it was before."""

import pickle
import shutil
import tomllib
from pathlib import Path

import geoopt
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stiefel_torch import StiefelError, StiefelFactors, backtest, load_run, simulate_bars, simulate_market, validate
from tests.own_models import Rule
from tests.ranking_tables import small_table

RETURNS = simulate_market(20, 400, weights=np.full(6, -0.2))
NOISE = simulate_market(60, 300, weights=np.zeros(1))
SMALL = {"depth": 10, "factors": 2, "baselines": False, "validation": {"folds": 0, "refits": 2}}


class Drawn(Rule):
    def fit(self, returns):
        self.weight = np.random.rand()

    def predict(self, returns):
        return -returns.shift(1) - self.weight * returns.shift(2)


def test_the_order_of_the_models_changes_no_score_and_no_profit():
    models = {
        "deep": StiefelFactors(depth=60, factors=2, min_history=0.2),
        "transfer": StiefelFactors("transfer", depth=10, factors=2, seed=3),
        "beta": StiefelFactors(depth=20, factors=2, market="beta", horizons=[1, 5]),
        "mine": Drawn(None),
        "another": Drawn(None),
    }
    results = [
        validate(RETURNS, dict(order), baseline={"draws": 5}) for order in (models.items(), [*models.items()][::-1])
    ]
    assert [result.model for result in results] == ["deep", "another"]
    tables = [
        result.table.query("protocol != 'in_sample'").set_index(["protocol", "method", "metric"]) for result in results
    ]
    pd.testing.assert_frame_equal(*(table.sort_index() for table in tables))
    pd.testing.assert_frame_equal(*(result.books.headline.sort_index() for result in results))


def test_the_first_model_is_saved_with_its_own_settings(stiefel):
    shallow = StiefelFactors(depth=5, factors=2)
    validate(RETURNS, {"shallow": shallow, "deep": StiefelFactors(depth=50)}, baselines=False, out="run")
    RETURNS.to_csv("returns.csv")
    Path("scores.csv").write_text(stiefel("predict", "run", "--data", "returns.csv"))
    saved = pd.read_csv("scores.csv", index_col="stock")["score"]
    np.testing.assert_allclose(saved[RETURNS.columns], shallow.fit(RETURNS).predict_next(RETURNS), rtol=1e-4)


def test_the_goal_trade_as_a_keyword_trains_a_period_late():
    by_keyword = validate(RETURNS, StiefelFactors(steps=5), goal="trade", **SMALL)
    by_model = validate(RETURNS, StiefelFactors("trade", steps=5), **SMALL)
    assert by_keyword.config["delay"] == 1
    pd.testing.assert_frame_equal(by_keyword.predictions["stiefel"], by_model.predictions["stiefel"])


def test_a_trade_model_s_top_book_is_long_only_and_its_curves_are_its_forecast_s(tmp_path):
    model, book = StiefelFactors("trade", steps=5), {"kind": "top", "top": 5}
    result = validate(RETURNS, model, book=book, out=tmp_path / "run", **SMALL)
    held = result.books.positions.iloc[5:]
    assert held.min(axis=None) == 0
    assert (held > 0).sum(axis=1).eq(5).all()
    assert result.books.sentence.startswith("Long the top 5")
    tags = EventAccumulator(str(tmp_path / "run/tensorboard/held_out_later_dates")).Reload().Tags()["scalars"]
    assert "forecast_cosine" in tags
    assert "cosine" not in tags


class PerStock:
    """Weights on each stock's last ten returns. A fit moves them by `step` of the way to least squares."""

    def __init__(self, step):
        self.step, self.weights = step, None

    def fit(self, returns):
        lags = self.lags(returns)
        best = np.stack([np.linalg.lstsq(x, y)[0] for x, y in zip(lags, returns.to_numpy().T, strict=True)])
        self.weights = best if self.weights is None else self.weights + self.step * (best - self.weights)
        return self

    def predict(self, returns):
        return np.einsum("stk,sk->ts", self.lags(returns), self.weights)

    @staticmethod
    def lags(returns):
        return np.stack([returns.shift(lag).fillna(0).to_numpy().T for lag in range(2, 12)], axis=-1)


class Wrapper:
    """Trains a network that it was handed, from wherever that stands."""

    def __init__(self, network):
        self.network = network

    def fit(self, returns):
        lags, target = torch.tensor(PerStock.lags(returns)), torch.tensor(returns.to_numpy().T)
        optimizer = torch.optim.Adam(self.network.parameters(), lr=0.002)
        for _ in range(5):
            optimizer.zero_grad()
            (torch.einsum("stk,sk->st", lags, self.network.weight) - target).square().mean().backward()
            optimizer.step()
        return self

    def predict(self, returns):
        return np.einsum("stk,sk->ts", PerStock.lags(returns), self.network.weight.detach().numpy())


def network():
    torch.manual_seed(0)
    layer = torch.nn.Linear(10, NOISE.shape[1], bias=False).double()
    layer.weight.data *= 0.01
    return layer


@pytest.mark.parametrize("make", [lambda: PerStock(0.0), lambda: PerStock(0.1), lambda: Wrapper(network())])
def test_a_model_that_was_already_fitted_gets_no_yes_and_is_named_wherever_it_is_listed(make):
    fitted = make().fit(NOISE).fit(NOISE).fit(NOISE)
    result = validate(NOISE, {"mine": fitted}, **SMALL)
    assert result.table["low"][0] > 0
    assert "yes" not in result.answers.values()
    assert "Pass a model that has not been fitted" in result.verdict[0]
    second = validate(NOISE, {"stiefel": StiefelFactors(), "mine": fitted}, **SMALL)
    assert "The scores of 'mine' are no evidence" in " ".join(second.verdict)
    assert not validate(NOISE, make(), **SMALL).caveats


class Kernel:
    def __init__(self, lags):
        self.lags, self.weights = lags, -np.ones(lags)

    def fit(self, returns):
        return self

    def predict(self, returns):
        return sum(weight * returns.shift(lag) for lag, weight in enumerate(self.weights, start=1))


@pytest.mark.parametrize("model", [Kernel(6), PerStock(1.0).fit(RETURNS)])
def test_fixed_weights_and_a_fit_that_forgets_are_not_taken_for_memory(model):
    result = validate(RETURNS, model, **SMALL)
    assert not result.caveats
    assert result.answers["forecasts"] == "yes"


def test_a_frozen_regressor_is_refused():
    with pytest.raises(StiefelError, match="stays fitted"):
        backtest(small_table(), [FrozenEstimator(Ridge().fit(np.eye(18), np.arange(18)))])


@pytest.mark.parametrize(
    "scaled",
    [lambda data: 1, lambda data: 1 / data.rolling(10).std().shift(1), lambda data: data.abs().shift(1)],
)
def test_a_signal_that_is_looked_up_is_named_wherever_it_is_listed_and_however_it_is_scaled(scaled):
    signal = RETURNS + simulate_market(20, 400, seed=1).to_numpy() * 5
    models = {"honest": Kernel(6), "looked up": Rule(lambda data: signal.reindex_like(data) * scaled(data))}
    notes = [line for line in validate(RETURNS, models, **SMALL).verdict if "look-ahead" in line]
    assert [note.split(" does")[0] for note in notes] == ["'looked up'"]


@pytest.mark.parametrize(
    ("key", "part"),
    [
        ("loss", torch.nn.L1Loss()),
        ("penalty", lambda a, beta: 0.01 * a.abs().sum()),
        ("optimizer", lambda parameters: geoopt.optim.RiemannianSGD(parameters, lr=0.01)),
        ("manifold", geoopt.CanonicalStiefel()),
    ],
)
def test_a_run_says_which_parts_were_the_user_s_and_is_not_repeated_without_them(stiefel, key, part):
    validate(RETURNS, StiefelFactors(steps=5, **{key: part}), out="run", **SMALL)
    saved = tomllib.loads(Path("run/config.toml").read_text())
    assert [name for name, value in (saved | saved["training"]).items() if value == "own"] == [key]
    RETURNS.to_csv("returns.csv")
    assert stiefel("predict", "run", "--data", "returns.csv").startswith("stock,score")
    assert "given in Python" in stiefel("train", "run/config.toml", "--data", "returns.csv", fails=True)
    with pytest.raises(StiefelError, match=r"given in Python|cannot be 'own'"):
        StiefelFactors(depth=10, **{key: "own"}).fit(RETURNS)


def test_a_loaded_run_can_be_pickled_and_outlives_its_folder(tmp_path):
    result = validate(RETURNS, out=tmp_path / "run", depth=10, baseline={"draws": 5})
    pickled = pickle.dumps(load_run(tmp_path / "run"))
    shutil.rmtree(tmp_path / "run")
    restored = pickle.loads(pickled)
    pd.testing.assert_frame_equal(restored.predictions["ridge"], result.predictions["ridge"], check_freq=False)
    assert restored.traded_again().answers == result.answers


def test_edited_settings_in_a_run_are_noticed(tmp_path):
    validate(RETURNS, out=tmp_path / "run", **SMALL)
    manifest = tmp_path / "run/run.json"
    manifest.write_text(manifest.read_text().replace('"cost_bps": 5.0', '"cost_bps": 0.0'))
    with pytest.raises(StiefelError, match=r"the settings in run\.json have changed"):
        load_run(tmp_path / "run")


@pytest.mark.parametrize("head", ["linear", "network"])
def test_on_bars_a_tolerance_ends_training(head):
    bars = simulate_bars(20, 600, interaction=0.5)
    loose, usual = (
        StiefelFactors(depth=20, head=head, steps=160, tolerance=value).fit(bars) for value in (0.5, "auto")
    )
    assert loose.n_iter_ < usual.n_iter_


@pytest.mark.parametrize("manifold", [geoopt.Euclidean(), geoopt.Sphere()])
def test_on_bars_a_is_orthonormal_whatever_it_was_trained_on(manifold, monkeypatch):
    bars, model = simulate_bars(20, 200), StiefelFactors(depth=20, head="network", steps=20, manifold=manifold)
    a, scores = model.fit(bars).A_, model.predict(bars)
    np.testing.assert_allclose(a.mT @ a, np.broadcast_to(np.eye(10), (4, 10, 10)), atol=1e-5)
    monkeypatch.setattr("stiefel_torch.methods.ensemble.fit.made_orthonormal", lambda ensemble: ensemble)
    assert np.abs(model.fit(bars).A_.mT @ model.A_ - np.eye(10)).max() > 1e-3
    pd.testing.assert_frame_equal(model.predict(bars), scores, atol=1e-3)
