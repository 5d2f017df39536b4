"""The frame that every report shares, and how numbers are written in it."""

from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

import jinja2
import tomli_w

from stiefel_torch.validation.significance import Estimate
from stiefel_torch.workflows.runs.folder import SavedRun


class Scale(NamedTuple):
    """An axis for intervals drawn inside a table. It always holds zero."""

    low: float
    high: float

    def place(self, value: float) -> str:
        return f"{100 * (value - self.low) / (self.high - self.low or 1):.2f}%"


def scale_of(values: Iterable[float | None]) -> Scale:
    known = [0.0, *(value for value in values if value is not None)]
    return Scale(min(known), max(known))


def interval_scale(estimates: Iterable[Mapping[str, Any]]) -> Scale:
    return scale_of(estimate[part] for estimate in estimates for part in ("low", "mean", "high"))


def number(value: float | None, form: str = ".4f") -> str:
    return "\N{EN DASH}" if value is None else format(value, f"z{form}").replace("-", "\N{MINUS SIGN}")


def side(estimate: Estimate | Mapping[str, Any]) -> str:
    """Where an interval lies: "above" or "below" zero, or "across" it."""
    known = estimate if isinstance(estimate, Estimate) else Estimate(**estimate)
    return "across" if not known.distinguishable else "above" if (known.mean or 0) > 0 else "below"


def data_name(config: Mapping[str, Any]) -> str | None:
    """The data's file without the folders above it, since the page is made to be sent on. None if simulated."""
    return PurePath(config["data"]["path"]).name if "path" in config["data"] else None


def render(template: str, run: SavedRun, config: Mapping[str, Any], **context: Any) -> str:
    """Everything in `context` is escaped, except the charts."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, side=side, scale=scale_of, interval_scale=interval_scale)
    data, name = config["data"], data_name(config)
    training = {**config["training"], "init": PurePath(config["training"]["init"]).name}
    return environment.get_template(template).render(
        name=name,
        folder=run.path.resolve().name,
        manifest=run.manifest,
        config=config,
        config_text=tomli_w.dumps(
            {**config, "training": training, "data": data if name is None else {**data, "path": name}}
        ),
        **context,
    )
