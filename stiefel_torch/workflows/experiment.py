"""From a panel and its methods to a Result: fit on all the data, refit inside every split, trade, and judge."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pandas as pd

from stiefel_torch.config.model import GOALS
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.files.names import BARS
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.base import PanelMethod
from stiefel_torch.methods.filters import FilterMethod
from stiefel_torch.methods.own import LookAheadError, OwnModel
from stiefel_torch.validation import protocols
from stiefel_torch.validation.chosen import overlap
from stiefel_torch.validation.result import NOT_TESTED, Result
from stiefel_torch.validation.scoring import METRICS
from stiefel_torch.validation.smoothing import overlapping_returns
from stiefel_torch.validation.splits import IN_SAMPLE, LATER_DATES, Protocol
from stiefel_torch.validation.study import Findings, Maker, run_protocol
from stiefel_torch.validation.trading import books_of, traded_market
from stiefel_torch.validation.verdict import answers, verdict
from stiefel_torch.workflows.inputs import Reporter, started
from stiefel_torch.workflows.notes import notes_on
from stiefel_torch.workflows.runs import storage
from stiefel_torch.workflows.runs.board import Board
from stiefel_torch.workflows.runs.folder import resolved, to_toml
from stiefel_torch.workflows.watching import Curves, ProgressLine, draw_model

# A `yes` must hold for each. The cosine can reward the market's direction, and both it and the IC play down a crash.
DECIDING_METRICS = ("cosine", "ic", "factor_return")
_UNBELIEVABLE_IC = 0.8  # a good signal has 0.05


@dataclass(frozen=True)
class Experiment:
    """`methods` on `panel`, split and scored as `config` says. The answers are about the method named `model`."""

    kind: str
    panel: Panel
    config: TrainConfig
    methods: Mapping[str, Maker]
    model: str
    report: Reporter = field(default=lambda stage, done, total: None)

    def run(self, held_out: Sequence[Protocol] | None = None, board: Board | None = None) -> Result:
        """By default, stocks and later dates are each held out. `board` gets the curves."""
        panel, config, lead = self.panel, self.config, GOALS[self.config.goal].protocol
        if held_out is None:
            held_out = [protocols.stock_folds(panel, config), protocols.walk_forward(panel, config)]
        if board is not None:
            board.text("config", to_toml(config))
        whole = self._on_all_the_data(board)
        found = {IN_SAMPLE: whole}
        drawn = max(held_out, key=lambda each: (bool(each.splits), each.name == lead), default=None)
        for protocol in sorted(held_out, key=lambda each: each.name == LATER_DATES):  # its predictions are large
            found[protocol.name] = self._held_out(protocol, board if protocol is drawn else None)
        order = [IN_SAMPLE, *(each.name for each in held_out)]
        order.sort(key=lambda name: (name != lead, name == IN_SAMPLE))
        result = self._result({name: found[name] for name in order}, held_out)
        if board is not None:
            scores = {
                f"score/{name}": each.leading(self.model, "cosine")[1].mean for name, each in result.protocols.items()
            }
            settings = config.model_dump(exclude={"sweep", "report", "needs_data", "chosen_on"})
            board.hparams({"kind": self.kind, **settings}, scores)
        return result

    def _on_all_the_data(self, board: Board | None) -> Findings:
        """A user's model is never given all the data. Only this fit may start from a saved run."""
        methods = {name: make for name, make in self.methods.items() if not isinstance(make(), OwnModel)}
        if self.model not in methods:
            return Findings.not_run(Protocol(IN_SAMPLE, "not run: your model is fitted only inside the splits."))
        methods[self.model] = lambda: started(self.methods[self.model]())
        found = self._run(protocols.in_sample(self.panel, self.config), methods, board)
        if board is not None and found.model is not None:
            draw_model(board, found.model)
        return found

    def _held_out(self, protocol: Protocol, board: Board | None) -> Findings:
        try:
            return self._run(protocol, self.methods, board)
        except LookAheadError:
            raise
        except StiefelError as error:
            if protocol.name == LATER_DATES and any(isinstance(make(), OwnModel) for make in self.methods.values()):
                raise  # nothing else has shown that the user's model works at all
            return Findings.not_run(Protocol(protocol.name, f"not run: in one of its splits, {error}."))

    def _run(self, protocol: Protocol, methods: Mapping[str, Maker], board: Board | None) -> Findings:
        observer = ProgressLine(protocol, len(methods), self.report)
        if board is not None:
            observer = Curves(protocol, len(methods), self.report, self.model, board, len(self.panel.returns))
        return run_protocol(self.panel, self.config, protocol, methods, self.model, observer)

    def _result(self, found: dict[str, Findings], held_out: Sequence[Protocol]) -> Result:
        panel, config, fitted = self.panel, self.config, found[IN_SAMPLE].model
        evidence = {name: each.evidence for name, each in found.items()}
        tested = {name: each for name, each in found.items() if name != IN_SAMPLE and each.model is not None}
        sentences = [verdict(each.evidence, self.model, DECIDING_METRICS) for each in tested.values()]

        predictions, books, market = {}, None, None
        weights = [name for name, make in self.methods.items() if make().gives_weights]
        if LATER_DATES in tested:
            self.report("trading", 0, 1)
            predictions = found[LATER_DATES].predictions
            market = traded_market(panel, next(each.periods for each in held_out if each.name == LATER_DATES))
            books = books_of(predictions, market, self.model, config, weights)
            sentences.insert(
                0 if self.model in weights else len(sentences), books.sentence
            )  # a book is judged by profit

        tables = [each.scores for each in found.values() if each.scores is not None]
        if not tables:
            raise StiefelError("nothing can be scored: " + " ".join(each.meaning for each in held_out))
        result = Result(
            kind=self.kind,
            model=self.model,
            metric="cosine",
            protocols=evidence,
            scores=pd.concat(tables, ignore_index=True),
            answers=answers(evidence, self.model, DECIDING_METRICS, NOT_TESTED if books is None else books.pays),
            verdict=sentences or ["Nothing was held out, so these scores are no evidence of skill."],
            notes=notes_on(panel, config, found),
            predictions=predictions,
            books=books,
            market=market,
            arrays={} if fitted is None else fitted.arrays(),
            refits={name: np.stack(each.filters) for name, each in tested.items() if each.filters},
            details=self._details(fitted) | {"weights": weights},
            config=resolved(config),
        )
        result.tables = {storage.DAILY: _daily(result), storage.DOUBTFUL: panel.doubt_table()}
        if fitted is not None and (shapes := fitted.lag_shapes()):
            result.tables[storage.LAG_SHAPES] = pd.DataFrame(shapes)
        result = self._noting_leaks(result, found.get(LATER_DATES))
        chosen = overlap(config.chosen_on, panel, held_out) if config.chosen_on else None
        for caveat in filter(None, [chosen, overlapping_returns(panel)]):
            result = result.with_caveat(caveat)
        return result

    def _noting_leaks(self, result: Result, later: Findings | None) -> Result:
        """No split keeps the target out of a further input, or out of a signal that a user's model finds elsewhere."""
        if later is None or later.model is None:
            return result
        if isinstance(later.model, OwnModel) and later.model.looks_up(self.panel):
            note = f"{self.model!r} does not predict from the data given, so it could not be checked for look-ahead."
            result, source = replace(result, verdict=[*result.verdict, note]), "the model's signal"
        else:
            source = " or ".join(repr(name) for name in self.panel.fields if name not in BARS)
        if source and (later.evidence.leading(self.model, "ic")[1].mean or 0) > _UNBELIEVABLE_IC:
            return result.with_caveat(f"No forecast is so close to its target: {source} seems to hold a later return.")
        return result

    def _details(self, fitted: PanelMethod | None) -> dict:
        channels = fitted is not None and not isinstance(fitted, FilterMethod)
        return {
            "goal": self.config.goal,
            "market": self.config.market_removal,
            "horizon": self.config.horizons[0],
            "channels": channels,
            "inputs": ["returns", *(self.panel.fields if channels else ())],
            "data": asdict(self.panel.summary),
            "training": {} if fitted is None else fitted.training,
        }


def _daily(result: Result) -> pd.DataFrame:
    """The leading scores, with a column for each metric."""
    table = result.leading_scores.rename(columns={"period": "date"}).set_index(["protocol", "method", "date", "metric"])
    return table["value"].unstack()[list(METRICS)].dropna(subset="cosine").rename_axis(columns=None).reset_index()
