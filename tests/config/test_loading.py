import tomllib
from datetime import date

import pytest

from stiefel_torch.config.base import suggestion
from stiefel_torch.config.loading import load
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.errors import StiefelError
from stiefel_torch.workflows.runs.folder import to_toml

KEYS = ["depth", "cost_bps", "training.tolerance", "training.steps", "report.cost_bps", "report.quantiles"]


@pytest.mark.parametrize(
    ("wrong", "more", "expected"),
    [
        ("report.rebalance", [], "[report] has cost_bps, quantiles"),
        ("report.rebalance", ["book.rebalance"], "the nearest is 'book.rebalance'"),
        ("report.cost", [], "the nearest is 'report.cost_bps'"),
        ("reprot.cost_bps", [], "the nearest is 'report.cost_bps'"),
        ("report.quantle", ["book.quantile"], "the nearest is 'report.quantiles'"),
        ("training.Depth", [], "the nearest is 'depth'"),
        ("colour", [], "the top level has depth, cost_bps, training, report"),
    ],
)
def test_a_key_is_suggested_only_if_it_is_near(wrong, more, expected):
    assert suggestion(wrong, KEYS + more) == expected


@pytest.mark.parametrize("values", ["[1, inf]", "[[nan]]", "[2024-01-31]", "{low = 1, high = inf}"])
def test_what_a_run_cannot_record_is_refused(values):
    with pytest.raises(StiefelError, match=r"sweep\.space\.depth.* cannot hold inf, nan or a date"):
        load(TrainConfig, None, overrides=[f"sweep.space.depth={values}"])


def test_a_setting_that_takes_a_date_still_does():
    assert load(RankConfig, None, overrides=["windows.first=2003-01-31"]).windows.first == date(2003, 1, 31)


def test_paths_count_from_the_config_and_overrides_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study").mkdir()
    (tmp_path / "study/members").touch()
    (tmp_path / "study/my.toml").write_text('[data]\npath = "prices"\nuniverse = "members"\ngroups = "../g.csv"')

    def saved(*overrides):
        data = tomllib.loads(to_toml(load(TrainConfig, "study/my.toml", overrides=overrides)))["data"]
        return [data[key] for key in ("path", "universe", "groups")]

    assert saved() == [str(tmp_path / each) for each in ("study/prices", "study/members", "g.csv")]
    assert saved("data.universe=top 300", "data.groups=h.csv")[1:] == ["top 300", str(tmp_path / "h.csv")]
