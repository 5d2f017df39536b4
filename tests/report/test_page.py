import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from stiefel_torch import StiefelError, StiefelFactors, load_run, simulate_bars, validate
from stiefel_torch.report.page import page as page_from
from stiefel_torch.report.page import without_folders, write_report
from stiefel_torch.validation.books.result import Books
from stiefel_torch.validation.result import DAILY, DOUBTFUL, LAG_SHAPES
from stiefel_torch.workflows.runs import storage
from stiefel_torch.workflows.runs.folder import SavedRun
from tests.own_models import Rule
from tests.report.pages import MARKUP, market, page_of, shown, text, trained

FORMAT_1 = Path(__file__).parents[1] / "workflows/runs/format_1"
QUICK = {"depth": 10, "factors": 3, "validation": {"folds": 0, "refits": 1}, "baselines": False}


def test_the_verdict_comes_first_with_every_score_and_interval(run, page):
    assert re.findall(r'<section id="(\w+)"', page) == ["verdict", "model", "time", "trading", "data", "conventions"]
    assert text(page, "forecasts").startswith("Does it forecast later dates? Yes")
    assert run.metrics["verdict"][0] in text(page, "verdict")
    for name, protocol in run.metrics["protocols"].items():
        assert "Mean cosine IC Rank IC" in text(page, name)
        for method, scores in protocol["scores"].items():
            assert " ".join([method, *(shown(scores[each]) for each in ("cosine", "ic", "rank_ic"))]) in text(
                page, name
            )


def test_the_pays_card_names_its_book_and_its_limits(run, page):
    card = text(page, "pays")
    assert card.startswith(f"Does it pay after costs? {run.metrics['answers']['pays'].capitalize()} ")
    assert "5 quantiles, held for 1 period, traded 1 period late, at 7.5 bp" in card
    assert Books().limits in card
    assert page.count("sold short") == 1
    assert re.findall(r"([\d.]+) bp -?[\d.]+% ±", text(page, "costs"))[:4] == ["0", "7.5", "10", "20"]
    for method, row in load_run(run.path).books.headline.iterrows():
        assert f"{method} {row['yearly_return']:,.1%} ±" in text(page, "books")


def test_decay_starts_at_the_headline_score(run, page):
    score = shown(run.metrics["protocols"]["later_dates"]["scores"]["stiefel"]["cosine"])
    assert f"all periods up to it 1 {score} {score} 2 " in text(page, "time")


def test_the_yearly_figures_are_those_of_the_saved_predictions(tmp_path):
    monthly = market(days=160).set_axis(pd.date_range("2001-01-31", periods=160, freq="ME"))
    run = trained(tmp_path, monthly, "report.quantiles=4")
    page, ranks = page_of(run), storage.unpack_table(run.read(storage.PREDICTIONS)).rank(axis=1)
    on_time, late = (
        12 * (monthly[each > 9].mean(axis=1) - monthly[each <= 3].mean(axis=1)).mean()
        for each in (ranks, ranks.shift())
    )
    assert "Without delay 1 period late (judged)" in text(page, "performance")
    assert re.search(rf"Yearly return before costs {on_time:.1%} ±\S+ {late:.1%} ", text(page, "performance"))
    assert "12 periods a year" in text(page, "conventions")
    daily = storage.unpack_table(run.read(DAILY)).query("protocol == 'later_dates' and method == 'stiefel'")
    assert f" 2012 {daily['cosine'][daily['date'].dt.year == 2012].mean():.4f} ±" in text(page, "time")
    assert f"periods, and {daily['cosine'].iloc[len(daily) // 2 :].mean():.4f} ±" in text(page, "forecasts")


def test_overrides_trade_again_for_this_page_alone(run, page):
    assert "after 7.5 bp" in text(page, "performance")
    changed = page_of(run, "report.cost_bps=0", "report.quantiles=3", "book.holding=4")
    assert "3 quantiles, held for 4 periods, traded 1 period late, at 0 bp" in text(changed, "pays")
    assert "at 7.5 bp" not in text(changed)
    assert "quantiles = 3" in text(changed, "data")
    assert re.search(r"return before costs (.*?) Sharpe.*return after 0 bp \1 ", text(changed, "performance"))
    assert "at 7.5 bp" in load_run(run.path).books.sentence


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("depth=5", "has no effect"),
        ("report.quantiles=1", "report.quantiles cannot be 1"),
        ("report.cost=1", "cost_bps"),
        ("report.rebalance=weekly", "book.rebalance"),
        ("book.most_traded=5", "volume"),
    ],
)
def test_bad_overrides_are_refused(run, override, message):
    with pytest.raises(StiefelError, match=message):
        write_report(run, [override])


def test_a_damaged_run_leaves_the_earlier_page(run, page, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    before = (copy / "report.html").read_bytes()
    (copy / storage.PREDICTIONS).write_bytes(b"")
    with pytest.raises(StiefelError, match="damaged"):
        write_report(SavedRun.open(copy))
    assert (copy / "report.html").read_bytes() == before


def test_names_stay_text_and_folders_stay_private(run, page, ranking, ranking_page):
    assert all(name in text(page, "data") for name in (f"{MARKUP}.parquet", "members.parquet", "sectors.csv"))
    assert f"{MARKUP}SIM" in text(page, "largest")
    assert f"IC {MARKUP} 6 " in text(page, "groups")
    assert f"With no group: {MARKUP}SIM0011." in text(page, "groups")
    assert all(f" {feature} " in text(ranking_page, "model") for feature in (MARKUP, "=b", "NA"))
    for saved, each in ((run, page), (ranking, ranking_page)):
        assert "<img" not in each
        assert saved.path.parent.name not in each


def test_every_setting_that_names_a_folder_loses_it():
    settings = {
        "data": {"path": r"C:\Users\me\prices.csv", "universe": "top 300", "sheet": "a/b"},
        "training": {"init": "/home/me/runs/first"},
        "sweep": {"space": {"training.init": ["/home/me/runs/second/", "random"]}},
    }
    assert without_folders(settings) == {
        "data": {"path": "prices.csv", "universe": "top 300", "sheet": "a/b"},
        "training": {"init": "first"},
        "sweep": {"space": {"training.init": ["second", "random"]}},
    }


def test_scores_that_stale_prices_flatter_are_shown_both_ways_the_lower_first():
    generator = np.random.default_rng(0)
    noise = generator.normal(0, 0.02, (300, 30)) + generator.normal(0, 0.03, (300, 1))
    prices = pd.DataFrame(1 + noise, pd.bdate_range("2020-01-01", periods=300)).add_prefix("stock ").cumprod()
    returns = prices.mask(generator.random(prices.shape) < 0.2).ffill().pct_change().iloc[1:]
    result = validate(returns, {"mine": Rule(lambda data: -data.shift())}, **QUICK)
    page, evidence = page_from(result), result.protocols["later_dates"]
    means = {name: each.mean for name, each in evidence.each_way("mine", "cosine").items()}
    assert means["as read"] > min(means.values()) + 0.01
    assert f"Mean cosine {min(means.values()):.4f} ±" in text(page, "forecasts")
    places = [text(page, "later_dates").index(f"{name} {means[name]:.4f}") for name in sorted(means, key=means.get)]
    assert places == sorted(places)
    for cause, count in result.tables[DOUBTFUL]["cause"].value_counts().loc[lambda each: each > 0].items():
        assert f"{count:,} {cause}" in text(page, "doubts")
    assert "doubtful.csv" in text(page, "doubts")
    assert "as read" in text(page, "costs")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_absurd_return_that_an_old_run_kept_still_gives_a_page():
    result = load_run(FORMAT_1 / "train")
    returns = result.market.returns.copy()
    returns.iloc[10] = 1e300
    page = page_from(replace(result, market=replace(result.market, returns=returns)).traded_again())
    assert "e+08%" in text(page, "largest")
    assert not re.search(r"\b(nan|inf)\b", text(page))


def test_one_horizon_has_no_factors_to_draw(page):
    assert "The other 2 columns of A only complete an orthonormal set" in text(page, "model")
    assert "Factor 1" not in page
    assert text(page, "model").count("lowest to highest of 2 refits") == 2


def test_only_determined_columns_are_drawn_and_decay_survives_betas():
    result = validate(market(stocks=30), horizons=[1, 5], market="beta", **QUICK)
    page = page_from(result)
    assert "determine 2 of the 3 columns" in text(page, "model")
    assert re.findall(r"Factor (\d) It carries \S+ of the squared weights. A refit's", text(page, "model")) == [
        "1",
        "2",
    ]
    first = re.search(r"all periods up to it 1 (\S+) ", text(page, "time"))[1]
    assert float(first) == pytest.approx(result.protocols["later_dates"].scores["stiefel"]["cosine"].mean, abs=0.01)


def test_a_model_of_channels_shows_what_each_adds_and_its_lag_shapes(on_bars, bars_page):
    name, largest = max(on_bars.protocols["later_dates"].by_channel.items(), key=lambda each: each[1].mean)
    assert "volume" in name
    assert f"mean cosine lost {name} {largest.mean:.4f} ±" in text(bars_page, "model")
    assert all(name in text(bars_page, "shapes") for name in on_bars.tables[LAG_SHAPES])
    assert "Least traded third" in text(bars_page, "liquidity")
    assert "Not tested No other method ran" in text(bars_page, "beats")


def test_a_trade_run_shows_its_own_book():
    page = page_from(validate(market(), StiefelFactors(goal="trade", inputs=["returns"], cost_bps=3), **QUICK))
    assert "long-short book, rebalanced every period, traded 1 period late, at 3 bp" in text(page, "pays")
    assert "1 period late (judged) 2 periods late" in text(page, "performance")
    assert "a score one standard deviation up is worth" in text(page, "trading")
    assert "Information ratio" in text(page, "fund")


def test_a_user_s_model_that_takes_no_position(tmp_path):
    validate(market(), {MARKUP: Rule(lambda data: data * 0 + 1)}, out=tmp_path / "run", **QUICK | {"baselines": True})
    page = page_of(SavedRun.open(tmp_path / "run"))
    assert f"Your model, {MARKUP}" in text(page)
    assert "<img" not in page
    assert 'id="model"' not in page
    assert "Not shown Its own score is not above zero" in text(page, "beats")
    assert "their scores were all the same" in text(page, "trading")


def test_without_walk_forward_nothing_is_said_of_trading():
    page = page_from(validate(market(), goal="transfer", **QUICK | {"validation": {"folds": 2, "refits": 0}}))
    assert all("? Not tested" in text(page, card) for card in ("forecasts", "pays"))
    assert "says nothing of whether the signal can be traded" in text(page, "trading")
    assert "this is no forecast" in text(page, "time")
    assert "Sharpe" not in page


def test_with_nothing_held_out_nothing_is_claimed():
    page = page_from(validate(market(), horizons=[1, 2], **QUICK | {"validation": {"folds": 0, "refits": 0}}))
    assert text(page, "verdict").count("Not tested") == 4
    assert "in-sample scores are not drawn" in text(page, "time")


def test_a_baseline_run_on_numbered_days_with_fewer_stocks_than_quantiles(tmp_path):
    page = page_of(trained(tmp_path, market(stocks=3).reset_index(drop=True).rename_axis("day"), kind="baseline"))
    assert "No factor was learnt: A is the best of 5 random draws" in text(page, "model")
    assert "By block of" in text(page, "time")
    assert "report.quantiles=3" in text(page, "trading")
    assert "Sharpe" not in page


def test_a_sweep_says_that_its_selection_score_flatters(tmp_path):
    run = trained(tmp_path, market(), "sweep.space={depth=[4, 10]}", kind="sweep")
    listed = text(page_of(run), "sweep")
    assert "which therefore flatters it" in listed
    for trial in run.metrics["sweep"]["results"]:
        assert f"depth = {trial['settings']['depth']} {trial['score']:.4f}" in listed


def test_a_veto_holds_at_any_cost():
    monthly = validate(market().set_axis(pd.date_range("1990-01-31", periods=300, freq="ME")), **QUICK)
    free = {"report": {"cost_bps": 0}}
    assert monthly.traded_again(**free).answers["pays"] == "yes"
    vetoed = monthly.with_caveats("These data chose the settings.").traded_again(**free)
    assert "? Not shown The profit cannot be trusted" in text(page_from(vetoed), "pays")


@pytest.mark.parametrize("kind", ["train", "rank"])
def test_a_run_of_format_1_shows_the_scores_that_it_saved(kind, tmp_path):
    run = SavedRun.open(shutil.copytree(FORMAT_1 / kind, tmp_path / kind))
    page, saved = page_of(run), run.metrics
    if kind == "rank":
        scores = [(entry["method"], entry["spearman"]) for entry in saved["leaderboard"]]
    else:
        scores = [(name, own["cosine"]) for each in saved["protocols"].values() for name, own in each["scores"].items()]
        assert "Decay by horizon" in text(page, "time")
        assert "at 1 bp" in text(page_of(run, "report.cost_bps=1"), "pays")
    assert all(f"{method} {score['mean']:.4f}" in text(page, "verdict") for method, score in scores)
    assert 'id="model"' in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_pages_load_in_chromium_and_fit_a_desktop_and_a_phone(page, ranking_page, bars_page, tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, requests, complaints = browser.new_page(offline=True), [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        files = {tmp_path / f"{number}.html": each for number, each in enumerate([page, ranking_page, bars_page])}
        for path, content in files.items():
            path.write_text(content, encoding="utf-8")
            tab.goto(path.as_uri())
            tab.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
            assert tab.locator("script, img").count() == 0
            assert tab.locator(".chart > svg").count() >= 6
            for width in (1280, 360):
                tab.set_viewport_size({"width": width, "height": 800})
                assert tab.evaluate("document.documentElement.scrollWidth") <= width
                heights = tab.locator(".chart text").evaluate_all(
                    "all => all.map(t => t.getBoundingClientRect().height)"
                )
                assert min(heights) >= 10
        browser.close()
    assert requests == [path.as_uri() for path in files]
    assert not complaints


def test_a_funds_page_is_titled_by_its_run_and_leads_with_the_net_value(tmp_path):
    model = StiefelFactors("trade", depth=20, head="linear", book={"long_only": True})
    validate(simulate_bars(30, 300), model, out=tmp_path / "my fund", baselines=False, validation={"refits": 1})
    page = page_of(SavedRun.open(tmp_path / "my fund"))
    assert "<h1>my fund</h1>" in page
    assert page.index("Net value") < page.index('id="pays"') < page.index('id="forecasts"')
    assert (page.count("sold short"), page.count("stocks that survived")) == (0, 1)
