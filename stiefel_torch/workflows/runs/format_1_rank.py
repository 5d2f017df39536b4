"""Ranking runs of format 1, read as today's."""

from dataclasses import replace

from stiefel_torch.config.loading import with_changes
from stiefel_torch.config.ranking import DATA_KEYS, RankConfig
from stiefel_torch.validation.result import BETAS, LOADINGS, SCORES, Result
from stiefel_torch.validation.splits import Protocol
from stiefel_torch.validation.tables.results import PROTOCOLS, judged
from stiefel_torch.validation.tables.wording import SIMULATED_NOTE
from stiefel_torch.workflows.runs import record
from stiefel_torch.workflows.runs.folder import SavedRun

_AS_IT_WAS = {"stiefel.head": "linear", "stiefel.ridge_share": 0.0, "windows.refit_every": 1}


def ranking_config(run: SavedRun) -> RankConfig:
    """The settings of a ranking run of any format. Those that format 1 lacked give the model that it had."""
    if run.manifest["format"] > 1:
        return RankConfig.parse(run.config)
    data = {key: value for key, value in run.config["data"].items() if key in DATA_KEYS}
    return RankConfig.parse(with_changes(run.config, {"data": data, **_AS_IT_WAS}))


def migrated_ranking(run: SavedRun) -> Result:
    """Format 1 saved no answers, so they are worked out from its scores. It saved too little for books."""
    saved, config = run.metrics, ranking_config(run)
    protocol = Protocol(PROTOCOLS[config.protocol], " ".join(saved["held_out"]))
    result = judged(record.read_table(run, SCORES), protocol, (config.windows.gap or 0) + 1)
    del saved["verdict"]
    ranks = {name: f"predictions/{name}.csv" for name in config.methods}
    files = [name for name in (SCORES, LOADINGS, BETAS, *ranks.values()) if run.has(name)]
    return replace(
        result,
        notes=[SIMULATED_NOTE] if config.data.path is None else [],
        predictions=record.lazy_tables(run, ranks),
        tables=record.lazy_tables(run, {name: name for name in files}),
        details=result.details | saved,
        config=config.model_dump(exclude_none=True),
    )
