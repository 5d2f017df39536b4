"""Rewrites the tables of config.md from the settings' own descriptions: python docs/write_config.py"""

import json
import typing
from collections import defaultdict
from pathlib import Path

from pydantic.fields import FieldInfo

from stiefel_torch.config.base import Section
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.config.registry import Registry
from stiefel_torch.config.run import TrainConfig

PAGE = Path(__file__).with_name("config.md")
MARK = "<!-- What follows is written by write_config.py. -->\n"
HEAD = "| Key | Default | Meaning |\n|---|---|---|\n"


def row(name: str, field: FieldInfo) -> str:
    default = field.get_default(call_default_factory=True)
    choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
    choices = next((item.built_in for item in field.metadata if isinstance(item, Registry)), choices)
    meaning, quoted = field.description, [f"`{each}`" for each in choices]
    if not all(each in meaning for each in quoted):
        meaning += f" One of {', '.join(quoted)}."
    return f"| `{name}` | {'none' if default is None else f'`{json.dumps(default)}`'} | {meaning} |\n"


def tables(config: type[Section]) -> dict[str, dict[str, str]]:
    """By the name of its TOML table, which is empty for the top level, each key's row."""
    found = defaultdict(dict)
    for key, field in config.settings():
        table, _, name = key.rpartition(".")
        found[table][name] = row(name, field)
    return found


def section(table: str, rows: dict[str, str], above: dict[str, str]) -> str:
    """The rows of one table, less those that already stand `above`."""
    title = f"### `[{table}]`\n\n" if table else "### Top level\n\n"
    same = [name for name in rows if table and rows[name] == above.get(name)]
    own = "".join(text for name, text in rows.items() if name not in same)
    if rows == above:
        return f"{title}As above.\n"
    note = f"As above: {', '.join(f'`{name}`' for name in same)}.\n" if same else ""
    return title + "\n".join(filter(None, [own and HEAD + own, note]))


def page() -> str:
    train, rank = tables(TrainConfig), tables(RankConfig)
    parts = [
        PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK,
        "## `train`, `baseline` and `sweep`\n",
        *(section(table, rows, {}) for table, rows in train.items()),
        "## `rank`\n",
        *(section(table, rows, train.get(table, {})) for table, rows in rank.items()),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
