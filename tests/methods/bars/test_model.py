from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from scipy.stats import binomtest, ttest_1samp

from stiefel_torch import StiefelError, StiefelFactors, validate
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.simulated import simulate_bars
from stiefel_torch.inputs.channels import library
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.methods.bars.baselines import ChannelLightGBM, ChannelRidge
from stiefel_torch.methods.bars.method import ChannelModel
from stiefel_torch.methods.bars.targets import slower_weight
from stiefel_torch.methods.ensemble.examples import Examples
from tests import dense
from tests.fitting import frame_of

FAIR = {"volume": 0.0, "overnight": 0.0, "interaction": 0.0}


def model_with(steps=40, kind=ChannelModel, **settings):
    return kind(ModelSettings.parse({"depth": 32, "factors": 4, "training": {"steps": steps}} | settings))


def daily_ic(scores, panel, first, delay=0):
    """`scores` has a row more than the panel."""
    frame = pd.DataFrame(scores[:-1], panel.returns.index, panel.returns.columns)
    return frame.corrwith(panel.returns.shift(-delay), axis=1)[first:].dropna()


@pytest.fixture(scope="module")
def bars():
    """Stocks join and leave the universe, and the last two are never in it."""
    panel = simulate_bars(30, 400, volume=0.15)
    members = (np.arange(400)[:, None] // 40 + np.arange(30)) % 5 > 0
    members[:, -2:] = False
    return replace(panel, members=members, groups=pd.Series(list("abc") * 10, panel.returns.columns))


@pytest.fixture(scope="module")
def model(bars):
    return model_with(head="network", horizons=[1, 5]).fit(PanelInputs(bars.cut(range(300))))


@pytest.mark.parametrize("changed", ["returns", "members", "open", "high", "low", "close", "volume"])
def test_changing_anything_from_a_date_on_moves_no_earlier_score(bars, model, changed):
    noise = np.ones(bars.returns.shape)
    noise[350:] = np.random.default_rng(0).uniform(0.9, 1.1, (50, 30))
    if changed == "returns":
        other = replace(bars, returns=bars.returns * noise)
    elif changed == "members":
        other = replace(bars, members=bars.members & (noise >= 1))
    else:
        other = replace(bars, fields={**bars.fields, changed: bars.fields[changed] * noise})
    old, new = model.predict(PanelInputs(bars)), model.predict(PanelInputs(other))
    np.testing.assert_array_equal(old[:351], new[:351])
    assert not np.allclose(old[351], new[351])


def test_marks_made_with_hindsight_move_no_score(bars, model):
    marked = replace(bars, doubts=np.full(bars.returns.shape, Doubt.SPIKE, np.int8))
    np.testing.assert_array_equal(model.predict(PanelInputs(marked)), model.predict(PanelInputs(bars)))


@pytest.mark.parametrize("market", ["mean", "beta", "none"])
def test_a_cut_with_the_lookback_and_another_order_of_stocks_give_the_same_scores(bars, market):
    model = model_with(20, head="network", market=market).fit(PanelInputs(bars))
    order = np.random.default_rng(0).permutation(30)
    part = model.predict(PanelInputs(bars.cut(range(350 - model.lookback, 380), order)))
    np.testing.assert_allclose(part[model.lookback :], model.predict(PanelInputs(bars))[350:381, order], atol=1e-4)


def test_every_stock_with_enough_history_is_scored_be_it_new_or_no_member(bars, model):
    assert np.isfinite(model.predict(PanelInputs(bars))[16:]).all()
    assert np.isnan(model.predict(PanelInputs(bars))[:16]).all()
    strangers = simulate_bars(60, 300, seed=1, volume=0.15)
    assert daily_ic(model.predict(PanelInputs(strangers)), strangers, 32).mean() > 0.05


def test_a_stock_that_is_never_a_member_does_not_change_the_fit(bars):
    fits = [model_with(head="linear").fit(PanelInputs(panel)) for panel in (bars, bars.cut(range(400), range(28)))]
    np.testing.assert_allclose(fits[0].predict(PanelInputs(bars)), fits[1].predict(PanelInputs(bars)), atol=0.02)


def test_a_saved_model_scores_the_same_even_after_a_channel_is_added(bars, model, monkeypatch):
    arrays = safetensors.numpy.load(safetensors.numpy.save(model.arrays()))
    monkeypatch.setitem(library.CHANNELS, "new", library.CHANNELS["return"])
    restored = ChannelModel(model.settings).restore(arrays)
    np.testing.assert_array_equal(
        restored.predict(PanelInputs(bars), output=1), model.predict(PanelInputs(bars), output=1)
    )
    np.testing.assert_array_equal(restored.lag_shapes()["volume"], model.lag_shapes()["volume"])


def test_a_missing_field_is_named(bars, model):
    fields = {name: values for name, values in bars.fields.items() if name != "volume"}
    with pytest.raises(StiefelError, match="'volume', which the data lack"):
        model.predict(PanelInputs(replace(bars, fields=fields)))


def test_the_seed_decides_the_fit_and_checkpoints_end_with_it(bars, model):
    training, seen = bars.cut(range(300)), []
    again = ChannelModel(model.settings)
    again.on_checkpoint = seen.append
    again.fit(PanelInputs(training))
    other = ChannelModel(model.settings.model_copy(update={"seed": 1})).fit(PanelInputs(training))
    np.testing.assert_array_equal(again.predict(PanelInputs(bars)), model.predict(PanelInputs(bars)))
    np.testing.assert_allclose(
        seen[-1].method.predict(PanelInputs(bars))[bars.eligible],
        model.predict(PanelInputs(bars))[bars.eligible],
        atol=1e-5,
    )
    assert [each.step for each in seen] == sorted({each.step for each in seen})
    assert not np.allclose(other.predict(PanelInputs(bars))[50:], model.predict(PanelInputs(bars))[50:])


@pytest.mark.parametrize(
    ("effect", "channel"), [("volume", "volume"), ("overnight", "overnight return"), ("interaction", "return x volume")]
)
def test_a_planted_effect_is_found_in_its_channel(effect, channel):
    panel = simulate_bars(60, 700, **FAIR | {effect: 0.12})
    model = model_with(60, delay=1).fit(PanelInputs(panel.cut(range(500))))
    whole = daily_ic(model.predict(PanelInputs(panel)), panel, 500, 1).mean()
    without = {
        name: daily_ic(each, panel, 500, 1).mean()
        for name, each in model.predict_without_each_channel(PanelInputs(panel), range(len(panel.returns) + 1)).items()
    }
    assert whole > 0.04
    assert min(without, key=without.get) == channel
    assert model.lag_shapes()[channel][:4].min() > 0


def test_a_further_column_is_learnt_from_only_when_it_is_named():
    panel = simulate_bars(30, 300, **FAIR)
    panel = replace(panel, fields={**panel.fields, "tip": panel.returns.shift(-1).astype(np.float32)})
    unasked, asked = (
        daily_ic(
            model_with(head="linear", inputs=inputs)
            .fit(PanelInputs(panel.cut(range(200))))
            .predict(PanelInputs(panel)),
            panel,
            200,
        ).mean()
        for inputs in (None, ["bars", "tip"])
    )
    assert abs(unasked) < 0.06
    assert asked > 0.8


def test_the_model_aims_at_its_delay_on_returns_alone():
    panel = dense.panel(dense.planted(np.array([0.3, -0.4]), 40, 400))
    for delay in (0, 1):
        scores = (
            model_with(head="linear", delay=delay).fit(PanelInputs(panel.cut(range(300)))).predict(PanelInputs(panel))
        )
        assert daily_ic(scores, panel, 300, delay).mean() > 0.25
        assert daily_ic(scores, panel, 300, delay).mean() > daily_ic(scores, panel, 300, 1 - delay).mean() + 0.1


def test_a_fast_effect_borrows_nothing_from_a_slower_horizon():
    panel = dense.panel(dense.planted(np.array([-0.2, 0.2]), 40, 400))
    assert model_with(head="linear").fit(PanelInputs(panel)).training["slower_weights"] == [0.0]


@pytest.mark.parametrize(("sign", "weight"), [(1, 1.0), (-1, 0.0)])
def test_a_slower_target_is_borrowed_from_when_it_shows_the_same_effect_more_clearly(sign, weight):
    generator = torch.Generator().manual_seed(0)
    inputs, noise = torch.randn(80, 40, 50, generator=generator), torch.randn(2, 80, 1, 50, generator=generator)
    own, slower = 0.08 * inputs[:, :1] + noise[0], sign * 0.3 * inputs[:, :1] + noise[1]
    assert slower_weight(Examples(inputs, own, torch.ones_like(own, dtype=torch.bool)), slower) == weight


def test_wrong_prices_are_not_learnt_as_a_reversal():
    errors = np.pad(np.random.default_rng(0).choice([-0.03, 0.03], (40, 400)), ((0, 0), (1, 0)))
    errors[np.random.default_rng(1).random(errors.shape) > 0.05] = 0
    panel = dense.panel(dense.noise(40, 400, seed=2).numpy() + np.diff(errors))
    doubts = np.select([errors[:, :-1].T != 0, errors[:, 1:].T != 0], [Doubt.REBOUND, Doubt.SPIKE]).astype(np.int8)
    unmarked, marked = (
        daily_ic(model_with(head="linear").fit(PanelInputs(each)).predict(PanelInputs(panel)), panel, 0).mean()
        for each in (panel, replace(panel, doubts=doubts))
    )
    assert unmarked > 0.2
    assert marked < unmarked / 2


def test_members_scores_are_neutral_within_groups(bars):
    scores = frame_of(model_with(head="linear", neutral="groups").fit(PanelInputs(bars)), bars).where(
        bars.eligible[:-1]
    )
    assert scores.T.groupby(bars.groups).mean().abs().max().max() < 1e-5 < scores.std(axis=1).min()


def test_noise_passes_about_one_time_in_twenty():
    passes = 0
    for seed in range(40):
        panel = simulate_bars(15, 240, seed, **FAIR)
        scores = model_with(8, depth=8).fit(PanelInputs(panel.cut(range(140)))).predict(PanelInputs(panel))
        passes += ttest_1samp(daily_ic(scores, panel, 140), 0, alternative="greater").pvalue < 0.05
    assert binomtest(int(passes), 40, 0.05, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize(
    ("stocks", "days", "cause"), [(1, 100, "too few stocks"), (5, 20, "min_history"), (0, 100, "nothing to learn")]
)
def test_data_with_nothing_to_learn_from_say_why(stocks, days, cause):
    returns = dense.noise(stocks, days) if stocks else dense.noise(1, days).expand(5, -1)
    with pytest.raises(StiefelError, match=cause):
        model_with().fit(PanelInputs(dense.panel(returns)))


@pytest.mark.parametrize("kind", [ChannelRidge, ChannelLightGBM])
def test_the_baselines_find_a_planted_effect_on_later_dates(bars, kind):
    if not kind.suits(bars.fields, ModelSettings()):
        pytest.skip("needs the boosting extra")
    assert not kind.suits(bars.fields, ModelSettings(inputs=["returns"]))
    assert (
        daily_ic(
            model_with(kind=kind).fit(PanelInputs(bars.cut(range(300)))).predict(PanelInputs(bars)), bars, 300
        ).mean()
        > 0.05
    )


def test_what_a_channel_adds_is_much_the_same_on_a_sample_of_the_dates(monkeypatch):
    bars = simulate_bars(60, 700, volume=0.2, overnight=0, interaction=0)

    def by_channel():
        model = StiefelFactors(depth=20, head="linear")
        result = validate(bars, model, baselines=False, validation={"folds": 0, "refits": 1})
        return result.protocols["later_dates"].by_channel

    whole = by_channel()
    monkeypatch.setattr("stiefel_torch.validation.panels.dataset._SAMPLE_CELLS", 8000)
    sampled, best = by_channel(), max(whole, key=lambda channel: whole[channel].mean)
    assert 0 < sampled[best].low < whole[best].mean < sampled[best].high
    assert sampled[best].mean != whole[best].mean
