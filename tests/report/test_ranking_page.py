import numpy as np
import pandas as pd
import pytest

from stiefel_torch import StiefelError
from stiefel_torch.report.page import write_report
from tests.report.pages import MARKUP, feature_table, page_of, ranked, shown, text


def test_it_has_the_leaderboard_the_periods_and_the_factors(ranking, ranking_page):
    board = ranking.metrics["leaderboard"]
    assert f"? Yes {board[0]['method']}, the first of 2" in text(ranking_page, "forecasts")
    assert " ".join(ranking.metrics["held_out"]) in text(ranking_page, "held_out")
    for entry in board:
        assert f"{entry['method']} {shown(entry['spearman'])} {shown(entry['ndcg'])}" in text(ranking_page, "verdict")
    scores = pd.read_csv(ranking.path / "scores.csv").query("period == '2002-01-31'").set_index("method")["spearman"]
    row = " ".join(f"{scores[entry['method']]:.3f}" for entry in board)
    assert f" 2002-01-31 60 0 {row} " in text(ranking_page, "spearman")
    loadings, betas = (pd.read_csv(ranking.path / name, index_col=0) for name in ("loadings.csv", "betas.csv"))
    assert f"Loading {MARKUP} {loadings.loc[MARKUP, 'factor 1']:.3f}" in text(ranking_page, "model")
    assert " ".join(f"{period} {beta:.4f}" for period, beta in betas["factor 1"].items()) in text(ranking_page, "model")


def test_its_scores_can_be_traded_at_another_cost(ranking, ranking_page):
    assert "? Yes Long the top" in text(ranking_page, "pays")
    assert "? No Long the top" in text(page_of(ranking, "report.cost_bps=1000"), "pays")


def test_a_guided_ranking_is_no_forecast_and_has_no_books(tmp_path):
    run = ranked(tmp_path, feature_table(), "methods=['ridge']", "protocol=same_period")
    page = page_of(run)
    assert "? Not tested Labelled rows of the predicted period guide the methods" in text(page, "forecasts")
    assert "Sharpe" not in page
    assert 'id="model"' not in page
    with pytest.raises(StiefelError, match="no effect"):
        write_report(run, ["report.quantiles=3"])


@pytest.mark.parametrize("fault", ["a feature is the target", "the effect turns round"])
def test_a_vetoed_or_negative_result_is_no_win(fault, tmp_path):
    table = feature_table(30)
    if fault == "a feature is the target":
        table["=b"] = table["gain"]
    else:
        table["gain"] *= np.where(table["when"] < "2002-11", 1, -1)
    page = page_of(
        ranked(tmp_path, table, "methods=['stiefel', 'ridge']", "windows.first='2002-12-31'"), "report.cost_bps=0"
    )
    assert "Yes" not in text(page, "verdict")
    assert 'class="yes"' not in page
    assert "so no lead counts" in text(page, "beats")


def test_with_no_scored_period_nothing_is_claimed(tmp_path):
    table = feature_table()
    table["gain"] = table["gain"].where(table["when"] < "2001-06")
    page = page_of(ranked(tmp_path, table, "methods=['ridge']", "windows.first='2001-06-30'"))
    assert text(page, "verdict").count("Not tested") == 4
    assert "No period could be scored" in text(page, "time")


def test_normalised_labels_give_a_spread_and_no_profit(tmp_path):
    page = page_of(ranked(tmp_path, feature_table(), "methods=['ridge']", "table.units=normalised"))
    assert "? Not tested" in text(page, "pays")
    assert "Spread ridge" in text(page, "trading")
    assert "Sharpe" not in page
