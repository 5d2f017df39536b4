"""Runs of format 1, read as today's Result. Their scores stay as they were saved."""

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.validation.result import NOT_TESTED, SCORE_COLUMNS, Evidence, Result
from stiefel_torch.validation.trading import books_of
from stiefel_torch.validation.verdict import answers
from stiefel_torch.workflows.runs import record, storage
from stiefel_torch.workflows.runs.folder import SavedRun


def migrated(run: SavedRun) -> Result:
    """Format 1 saved no answers and no books, so they are worked out from what it did save."""
    if run.kind == "rank":
        from stiefel_torch.workflows.runs.format_1_rank import migrated_ranking

        return migrated_ranking(run)
    saved = run.metrics
    model = "random search" if run.kind == "baseline" else "stiefel"
    protocols = {name: Evidence.from_json(name, each) for name, each in saved.pop("protocols").items()}
    daily = record.read_table(run, storage.DAILY).rename(columns={"date": "period"})
    scores = daily.melt(["protocol", "method", "period"], var_name="metric").dropna().assign(treatment=AS_READ)
    predictions = record.lazy_tables(run, {model: storage.PREDICTIONS} if run.has(storage.PREDICTIONS) else {})
    market = record.read_market(run, saved["data"])
    config = TrainConfig.parse(run.config)
    books = None if market is None else books_of(predictions, market, model, config)
    return Result(
        kind=saved.pop("kind"),
        model=model,
        metric="cosine",
        protocols=protocols,
        scores=scores[SCORE_COLUMNS],
        answers=answers(protocols, model, ["cosine"], NOT_TESTED if books is None else books.pays),
        verdict=saved.pop("verdict"),
        notes=saved.pop("notes"),
        predictions=predictions,
        books=books,
        market=market,
        arrays=record.read_arrays(run, storage.MODEL),
        refits=record.read_arrays(run, storage.REFITS),
        tables=record.lazy_tables(run, {storage.DAILY: storage.DAILY}),
        details=saved,
        config=config.model_dump(exclude_none=True),
    )
