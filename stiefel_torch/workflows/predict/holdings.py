"""`stiefel predict --holdings`: from what is held to the orders of the run's book."""

from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.lists.holdings import read_holdings
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.panel import PanelMethod
from stiefel_torch.portfolio import orders
from stiefel_torch.portfolio.market import Market
from stiefel_torch.portfolio.skill import Skill, skill_so_far
from stiefel_torch.validation.panels.books import terms_of
from stiefel_torch.workflows.predict.latest import notes_on_orders
from stiefel_torch.workflows.runs import record
from stiefel_torch.workflows.runs.folder import SavedRun

_IN_LOTS = ["side", "shares", "value", "cost"]


def orders_from(
    holdings: Path, run: SavedRun, config: TrainConfig, model: PanelMethod, scores: np.ndarray, panel: Panel
) -> tuple[pd.DataFrame, list[str]]:
    """The orders, the largest weight first, and notes on them. `scores` are (dates + 1, stocks)."""
    book = config.traded_book
    held, account, capital = read_holdings(holdings, panel, config.data, in_shares=bool(book.capital))
    notes = [f"Holdings: {account}."]
    if book.capital and capital:
        book = book.model_copy(update={"capital": capital})
        notes.append(f"The orders are for the holdings' own worth, {capital:,.0f}, which stands for book.capital.")
    terms = terms_of(config, model.skill or (_tested_skill(run, config) if book.is_optimal else None))
    # The row before tells whether a week or a month has ended, and only tranches reach further back.
    needed = scores[-2:] if terms.tranches == 1 else scores
    policy = orders.policy_through_next_period(needed, panel, book, terms)
    table, columns = orders.orders(policy, held, scores[-1]), ["weight", "held", "trade"]

    if not table["weight"].any() and book.kind == "top":
        raise StiefelError(f"{len(table):,} stocks leave no choice of the top {book.top}; lower book.top")
    if held.any() and not policy.market.rebalances[-1]:
        notes.append(f"The book is rebalanced {book.rebalance}, and this is not the day.")
    if broken := orders.breaches(policy):
        notes.append(f"These orders cannot yet restore {' or '.join(broken)}, as too little can be traded.")
    if book.capital and panel.last_prices is None:
        notes.append("The data have no closes as they were traded, so the orders are weights, and not shares.")
    elif book.capital and panel.last_prices is not None:
        table, columns = orders.in_lots(table, policy.market, panel.last_prices, terms.cost_bps), columns + _IN_LOTS
    table = table.sort_index().sort_values("weight", ascending=False, kind="stable")
    return table[columns], [*notes, *notes_on_orders(table)]


def _tested_skill(run: SavedRun, config: TrainConfig) -> Skill:
    """What the run's walk-forward showed, for a model that does not measure its own."""
    result = record.load(run)
    if result.market is None:
        raise StiefelError(f"the optimiser needs a record of skill, and {run.path} has no later dates: use goal=trade")
    scores = result.predictions[result.model].to_numpy()
    market = Market(result.market, len(scores), config.traded_book)
    scores = np.where(market.eligible, scores, np.nan)
    return Skill(*skill_so_far(scores, market.outlook.moves, max(config.delay, 1))[-1].tolist())
