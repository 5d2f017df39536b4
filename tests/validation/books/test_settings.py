import pytest

from stiefel_torch.config.book import BookSettings
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.errors import StiefelError


def test_a_calendar_and_a_holding_period_cannot_both_set_the_pace():
    with pytest.raises(StiefelError, match="holding cannot be set too"):
        BookSettings.parse({"rebalance": "weekly", "holding": 5})


def test_trade_is_charged_the_cost_that_it_trains_for_unless_another_is_given():
    assert TrainConfig.parse({"goal": "trade", "cost_bps": 30}).report.cost_bps == 30
    assert TrainConfig.parse({"goal": "trade", "cost_bps": 30, "report": {"cost_bps": 2}}).report.cost_bps == 2
    assert TrainConfig.parse({"cost_bps": 30}).report.cost_bps == 5
