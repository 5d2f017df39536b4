"""Rewrites the tables of config.md from the settings' own descriptions: python docs/write_config.py"""

import json
import typing
from pathlib import Path

from stiefel_torch.config.base import Section
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.config.run import TrainConfig

PAGE = Path(__file__).with_name("config.md")
MARK = "<!-- What follows is written by write_config.py. -->\n"


def table(config: type[Section], skip: tuple[str, ...] = ()) -> str:
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in config.settings():
        if not key.startswith(skip):
            default = field.get_default(call_default_factory=True)
            choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
            meaning = field.description + (f" One of {', '.join(f'`{each}`' for each in choices)}." if choices else "")
            rows.append(f"| `{key}` | {'none' if default is None else f'`{json.dumps(default)}`'} | {meaning} |")
    return "\n".join(rows)


def page() -> str:
    return (
        f"{PAGE.read_text(encoding='utf-8').partition(MARK)[0]}{MARK}\n"
        f"## `train`, `baseline` and `sweep`\n\n{table(TrainConfig)}\n\n"
        f"## `rank`\n\n`[data]` is as above.\n\n{table(RankConfig, skip=('data.',))}\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
