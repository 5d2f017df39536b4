import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from stiefel_torch.config.loading import load
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.config.report import ReportSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.config.trials import trials_of
from stiefel_torch.data.simulated import simulate_market
from stiefel_torch.errors import StiefelError
from stiefel_torch.report.trading import trading_section
from stiefel_torch.workflows import rank, sweep, train
from stiefel_torch.workflows.report import write_report
from stiefel_torch.workflows.runs import storage
from stiefel_torch.workflows.runs.folder import SavedRun

MARKUP = "<img src=x onerror=alert(1)>$x^{$&amp;"
SMALL = ["depth=10", "factors=3", "baseline.draws=5", "validation.folds=2", "validation.refits=2"]
SHORT_CUTS = ["validation.folds=0", "validation.refits=1"]


def quiet(*_):
    pass


def market(stocks=12, days=300):
    """A strong reversal, under tickers that look like markup."""
    return simulate_market(stocks, days, weights=np.array([-0.4, -0.1])).rename(columns=lambda name: MARKUP + name)


def trained(folder, returns, *overrides, kind="train"):
    (100 * (1 + returns).cumprod()).to_parquet(data := folder / f"{MARKUP}.parquet")
    config = load(TrainConfig, None, data, [*SMALL, *overrides])
    if kind == "sweep":
        return SavedRun.open(sweep.run(config, trials_of(config), folder / "run", None, quiet))
    return SavedRun.open(train.run(kind, config, folder / "run", quiet))


def page_of(run, *overrides):
    return write_report(run, overrides).read_text(encoding="utf-8")


def text(page, start=None):
    """What a reader sees: all of it, or from the element with the id `start` to the end of its section."""
    part = page.partition("<body>")[2] if start is None else re.search(f'id="{start}">(.*?)</section>', page, re.S)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", part)).replace("\N{MINUS SIGN}", "-").split())


def shown(estimate):
    return f"{estimate['mean']:.4f} ±{estimate['high'] - estimate['mean']:.4f}"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    returns = market()
    returns.iloc[:100, 0] = returns.iloc[220:, 1] = returns.iloc[200, 2] = np.nan
    return trained(tmp_path_factory.mktemp("private"), returns, "report.cost_bps=7.5")


@pytest.fixture(scope="module")
def page(run):
    return page_of(run)


def ranked(folder, *overrides, labelled_periods=7):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(7 * 60, 3)), columns=[MARKUP, "=b", "NA"])
    table["when"], table["stock"] = np.arange(len(table)) // 60, np.arange(len(table)) % 60
    table["gain"] = (table[MARKUP] + generator.normal(size=len(table))).where(table["when"] < labelled_periods)
    table.to_parquet(data := folder / "table.parquet")
    columns = f"table={{period='when', id='stock', target='gain', features=['{MARKUP}', '=b', 'NA']}}"
    config = load(RankConfig, None, data, [columns, "windows.gap=0", "factors=2", *overrides])
    return SavedRun.open(rank.run(config, folder / "run", None, quiet))


@pytest.fixture(scope="module")
def ranking(tmp_path_factory):
    return ranked(tmp_path_factory.mktemp("private"), "methods=['stiefel', 'ridge']", "protocol=same_period")


@pytest.fixture(scope="module")
def ranking_page(ranking):
    return page_of(ranking)


def test_the_verdict_comes_first_with_every_score_and_interval(run, page):
    assert re.findall(r'<section id="(\w+)"', page) == ["verdict", "model", "time", "trading", "data", "conventions"]
    assert "Does it forecast later dates? Yes" in text(page, "verdict")
    assert run.metrics["verdict"][0] in text(page, "verdict")
    for name, protocol in run.metrics["protocols"].items():
        for method, scores in protocol["scores"].items():
            assert f"{method} {shown(scores['cosine'])}" in text(page, name)


def test_decay_starts_at_the_headline_score(run, page):
    score = shown(run.metrics["protocols"]["later_dates"]["scores"]["stiefel"]["cosine"])
    assert f"all periods up to it 1 {score} {score} 2 " in text(page, "time")


def test_with_the_market_removed_by_beta_decay_starts_near_the_headline_score(tmp_path):
    run = trained(tmp_path, market(stocks=30), *SHORT_CUTS, "market=beta")
    first = re.search(r"all periods up to it 1 (\S+) ", text(page_of(run), "time"))[1]
    score = run.metrics["protocols"]["later_dates"]["scores"]["stiefel"]["cosine"]["mean"]
    assert float(first) == pytest.approx(score, abs=0.01)


def test_the_yearly_return_is_that_of_the_saved_predictions(tmp_path):
    monthly = market(days=160).set_axis(pd.date_range("2001-01-31", periods=160, freq="ME"))
    run = trained(tmp_path, monthly, *SHORT_CUTS, "report.quantiles=4")
    predictions = storage.unpack_table(run.read(storage.PREDICTIONS))
    page, ranks = page_of(run), predictions.rank(axis=1)
    on_time, late = (
        12 * (monthly[each > 9].mean(axis=1) - monthly[each <= 3].mean(axis=1))[ranks.index].fillna(0).mean()
        for each in (ranks, ranks.shift())
    )
    assert re.search(rf"Yearly return before costs {on_time:.1%} ±\S+ {late:.1%} ", text(page, "performance"))
    assert "12 periods a year" in text(page, "conventions")
    daily = storage.unpack_table(run.read(storage.DAILY)).query("protocol == 'later_dates' and method == 'stiefel'")
    assert f" 2012 {daily['cosine'][daily['date'].dt.year == 2012].mean():.4f} ±" in text(page, "time")
    assert f"periods, and {daily['cosine'].iloc[len(daily) // 2 :].mean():.4f} ±" in text(page, "verdict")


def test_settings_come_from_the_run_and_then_from_overrides(run, page):
    assert "after 7.5 bp" in text(page, "performance")
    free = text(page_of(run, "report.cost_bps=0", "report.quantiles=3"))
    assert "cut into 3 quantiles" in free
    assert "quantiles = 3" in free
    assert re.search(r"return before costs (.*?) Sharpe.*return after 0 bp \1 ", free)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("depth=5", "has no effect"),
        ("report.quantiles=1", "report.quantiles cannot be 1"),
        ("report.cost=1", "cost_bps"),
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
    assert f"{MARKUP}.parquet" in text(page, "data")
    assert f"{MARKUP}SIM" in text(page, "largest")
    assert all(f" {feature} " in text(ranking_page, "factors") for feature in (MARKUP, "=b", "NA"))
    for saved, each in ((run, page), (ranking, ranking_page)):
        assert "<img" not in each
        assert saved.path.parent.name not in each


def test_one_horizon_has_no_factors_to_draw(page):
    assert "The other 2 columns of A only complete an orthonormal set" in text(page, "factors")
    assert "Factor 1" not in page
    assert text(page, "model").count("lowest to highest of 2 refits") == 2


def test_only_determined_columns_are_drawn(tmp_path):
    model = text(page_of(trained(tmp_path, market(), "validation.folds=0", "horizons=[1, 5]")), "factors")
    assert "determine 2 of the 3 columns" in model
    assert re.findall(r"Factor (\d) It carries \S+ of the squared weights. A refit's cosine", model) == ["1", "2"]


def test_without_walk_forward_nothing_is_said_of_trading(tmp_path):
    page = page_of(trained(tmp_path, market(), "goal=transfer", "validation.refits=0"))
    assert "Does it pay after costs? Not tested" in text(page, "verdict")
    assert "Does it forecast later dates? Not tested" in text(page, "verdict")
    assert "says nothing of whether the signal can be traded" in text(page, "trading")
    assert "this is no forecast" in text(page, "time")
    assert "Sharpe" not in page


def test_with_nothing_held_out_nothing_is_claimed(tmp_path):
    page = page_of(trained(tmp_path, market(), "validation.folds=0", "validation.refits=0", "horizons=[1, 2]"))
    assert text(page, "verdict").count("Not tested") == 4
    assert "in-sample scores are not drawn" in text(page, "time")


def test_a_baseline_run_on_numbered_days_with_fewer_stocks_than_quantiles(tmp_path):
    page = page_of(trained(tmp_path, market(stocks=3).reset_index(drop=True).rename_axis("day"), kind="baseline"))
    assert "No factor was learnt: A is the best of 5 random draws" in text(page, "factors")
    assert "By block of" in text(page, "time")
    assert "--set report.quantiles=3" in text(page, "trading")
    assert "Sharpe" not in page


def test_constant_scores_take_no_position():
    returns = market()
    assert trading_section(returns * 0 + 1, returns, ReportSettings(), 252) == {
        "periods": 300,
        "idle": 300,
        "stocks": 12,
    }


def test_a_sweep_says_that_its_selection_score_flatters(tmp_path):
    run = trained(tmp_path, market(), *SHORT_CUTS, "sweep.space={depth=[4, 10]}", kind="sweep")
    listed = text(page_of(run), "sweep")
    assert "which therefore flatters it" in listed
    for trial in run.metrics["sweep"]["results"]:
        assert f"depth = {trial['settings']['depth']} {trial['score']:.4f}" in listed


def test_a_ranking_page_has_the_leaderboard_the_periods_and_the_factors(ranking, ranking_page):
    assert "Is this a forecast? No" in text(ranking_page, "verdict")
    assert " ".join(ranking.metrics["held_out"]) in text(ranking_page, "held_out")
    for entry in ranking.metrics["leaderboard"]:
        assert f"{entry['method']} {shown(entry['spearman'])} {shown(entry['ndcg'])}" in text(ranking_page, "verdict")
    scores = pd.read_csv(ranking.path / rank.SCORES).query("period == 5").set_index("method")["spearman"]
    row = " ".join(f"{scores[entry['method']]:.3f}" for entry in ranking.metrics["leaderboard"])
    assert f" 5 24 36 {row} " in text(ranking_page, "spearman")
    loadings, betas = (pd.read_csv(ranking.path / name, index_col=0) for name in (rank.LOADINGS, rank.BETAS))
    assert f"Loading {MARKUP} {loadings.loc[MARKUP, 'factor 1']:.3f}" in text(ranking_page, "factors")
    assert " ".join(f"{period} {beta:.4f}" for period, beta in betas["factor 2"].items()) in text(
        ranking_page, "factors"
    )


def test_a_ranking_run_with_no_scored_period_and_no_stiefel(tmp_path):
    run = ranked(tmp_path, "methods=['ridge']", "windows.first=5", labelled_periods=5)
    page = page_of(run)
    assert "Is this a forecast? Yes" in text(page, "verdict")
    assert "Which method is first? Not tested" in text(page, "verdict")
    assert 'id="factors"' not in page
    with pytest.raises(StiefelError, match="has no effect"):
        write_report(run, ["report.quantiles=3"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_pages_load_in_chromium_and_fit_a_desktop_and_a_phone(page, ranking_page, tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, requests, complaints = browser.new_page(offline=True), [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        files = {tmp_path / "training.html": page, tmp_path / "ranking.html": ranking_page}
        for path, content in files.items():
            path.write_text(content, encoding="utf-8")
            tab.goto(path.as_uri())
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
