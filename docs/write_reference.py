"""Writes docs/reference/ from the code: python docs/write_reference.py"""

import inspect
import json
import pkgutil
import re
import textwrap
import typing
from collections import defaultdict
from pathlib import Path

import typer
from pydantic.fields import FieldInfo

from stiefel_torch.cli.main import app
from stiefel_torch.config.base import Section
from stiefel_torch.config.loading import presets
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.config.registry import Registry
from stiefel_torch.config.run import TrainConfig
from stiefel_torch.inputs.channels import library

FOLDER = Path(__file__).with_name("reference")
MARK = "<!-- Written by docs/write_reference.py. Change the code, and run that. -->\n"

# Each name as "module:name", with the members to show; None shows all that are public and have a docstring.
PYTHON = {
    "Reading data": {":read_bars": [], ":read_returns": [], ":Bars": ["cut", "doubted", "doubt_table"]},
    "Models": {
        ":StiefelFactors": ["fit", "predict", "predict_next", "explain", "transform", "score"],
        ":make_channels": [],
        ":StiefelRanker": None,
    },
    "Validating": {":validate": [], ":backtest": [], ":load_run": []},
    "Results": {
        ".validation.result:Result": ["table", "series"],
        ".report.result:ResultWithPlots": None,
        ".validation.estimates:ProtocolScores": [],
        ".validation.books.result:Books": ["headline"],
        ".api.backtest:Backtest": None,
    },
    "Your own loop": {":mean_cosine_loss": [], ":FactorModel": ["random", "nearest", "forward"], ":canonical_form": []},
    "Simulated data": {":simulate_market": [], ":simulate_bars": [], ".data.ranking_simulated:simulated_table": []},
    "Errors": {":StiefelError": []},
}
CONFIG = """\
CONFIG is a TOML file, or the name of a preset. Defaults come first, then the file, then each `--set KEY=VALUE`. A
dotted key is a table's entry: `training.steps` is `steps` under `[training]`. A value after `--set` is read as TOML
where it is TOML (`--set 'horizons=[1, 5]'`), and as text otherwise. A relative path in a file counts from that file's
folder. Unknown keys are refused. With no data named, a run uses simulated data, and says so.
"""
CHANNELS = """\
Whole bars give these {channels} channels. With their windows, in rows, they are the model's {inputs} inputs, which
`make_channels` returns. No window is longer than `depth`, and a day without trade adds nothing. No channel depends on
the level of prices or volumes, which adjustment sets with hindsight.
"""


def table(headers: list[str], rows: list[list[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def one_line(text: str) -> str:
    return " ".join(text.split())


def setting(name: str, field: FieldInfo) -> list[str]:
    default = field.get_default(call_default_factory=True)
    choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
    choices = next((item.built_in for item in field.metadata if isinstance(item, Registry)), choices)
    meaning, quoted = field.description, [f"`{choice}`" for choice in choices]
    if not all(choice in meaning for choice in quoted):
        meaning += f" One of {', '.join(quoted)}."
    return [f"`{name}`", "none" if default is None else f"`{json.dumps(default)}`", meaning]


def settings_by_table(config: type[Section]) -> dict[str, list[list[str]]]:
    """The top level has an empty name."""
    rows = defaultdict(list)
    for key, field in config.settings():
        table_name, _, name = key.rpartition(".")
        rows[table_name].append(setting(name, field))
    return rows


def settings_section(name: str, rows: list[list[str]], above: list[list[str]]) -> list[str]:
    """The rows of one table, less those that already stand `above`."""
    title = f"### `[{name}]`\n" if name else "### Top level\n"
    if rows == above:
        return [title, "As above.\n"]
    own, same = [row for row in rows if not name or row not in above], [row[0] for row in rows if name and row in above]
    return [title, table(["Key", "Default", "Meaning"], own), *[f"As above: {', '.join(same)}.\n"] * bool(same)]


def config_page() -> list[str]:
    train, rank = settings_by_table(TrainConfig), settings_by_table(RankConfig)
    links = ", ".join(f"[{name}](../../configs/{name}.toml)" for name in presets())
    parts = ["# Config\n", CONFIG, f"The presets are {links}.\n", "## `train`, `baseline` and `sweep`\n"]
    parts += [part for name, rows in train.items() for part in settings_section(name, rows, [])]
    parts.append("## `rank`\n")
    return parts + [part for name, rows in rank.items() for part in settings_section(name, rows, train.get(name, []))]


def commands_page() -> list[str]:
    parts = ["# Commands\n", "An error is a short message on standard error, with an exit status that is not zero.\n"]
    for name, command in typer.main.get_command(app).commands.items():
        rows = [
            [f"`{option.opts[0] if option.opts[0].startswith('-') else option.name.upper()}`", option.help or ""]
            for option in command.params
        ]
        parts += [f"## stiefel {name}\n", f"{command.help}\n", table(["Argument", "Meaning"], rows)]
    return parts


def channels_page() -> list[str]:
    rows = [
        [
            name,
            one_line(channel.make.__doc__),
            ("Summed over " if channel.is_summed else "") + ", ".join(map(str, channel.windows)),
            ", ".join(channel.needs),
        ]
        for name, channel in library.CHANNELS.items()
    ]
    inputs = sum(len(channel.windows) for channel in library.CHANNELS.values())
    return [
        "# Channels\n",
        CHANNELS.format(channels=len(rows), inputs=inputs),
        library.__doc__.split("\n\n")[1] + "\n",
        table(["Channel", "Formula", "Windows", "Needs"], rows),
        f"{one_line(library.column_channel.__doc__)} Name it in `inputs`.\n",
    ]


def markdown(docstring: str) -> list[str]:
    """A docstring's paragraphs, with its sections of arguments as lists and its example as code."""
    parts = []
    for paragraph in re.split(r"\n\n(?=\S)", docstring):
        title, _, body = paragraph.partition("\n")
        body = textwrap.dedent(body)
        if title == "Example:":
            parts.append(f"```pycon\n{re.sub(r' *# doctest:.*', '', body)}\n```\n")
        elif title in ("Args:", "Attributes:", "Raises:", "Returns:"):
            entries = [entry.partition(": ") for entry in map(one_line, re.split(r"\n(?=\S)", body))]
            items = "".join(f"- `{name}`: {text}\n" if text else f"- {name}\n" for name, _, text in entries)
            parts += [f"**{title.replace('Args', 'Arguments')}**\n", items]
        else:
            parts.append(f"{paragraph}\n")
    return parts


def call(name: str, function: typing.Any) -> str:
    """How it is called, without the annotations."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return name + str(signature.replace(parameters=bare, return_annotation=signature.empty))


def python_entry(path: str, members: list[str] | None, is_called: bool) -> list[str]:
    name, thing = path.partition(":")[2], pkgutil.resolve_name(f"stiefel_torch{path}")
    parts = [f"### {name}\n"]
    if is_called:
        parts.append(f"```text\n{textwrap.fill(call(name, thing), 110, subsequent_indent='    ')}\n```\n")
    parts += markdown(inspect.getdoc(thing))
    if members is None:
        members = [key for key, member in vars(thing).items() if key[0] != "_" and member.__doc__]
    for key in members:
        member = getattr(thing, key)
        parts += [
            f"#### `{key if isinstance(member, property) else call(key, member)}`\n",
            *markdown(inspect.getdoc(member)),
        ]
    return parts


def python_page() -> list[str]:
    parts = [
        "# Python\n",
        "Import each name from `stiefel_torch`, except the results, which are returned to you, and\n",
    ]
    parts[-1] += "`stiefel_torch.data.ranking_simulated.simulated_table`.\n"
    for title, entries in PYTHON.items():
        parts.append(f"## {title}\n")
        for path, members in entries.items():
            parts += python_entry(path, members, is_called=title not in ("Results", "Errors") and path != ":Bars")
    return parts


def pages() -> dict[Path, str]:
    makers = {"channels": channels_page, "commands": commands_page, "config": config_page, "python": python_page}
    return {FOLDER / f"{name}.md": "\n".join([MARK, *make()]) for name, make in makers.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
