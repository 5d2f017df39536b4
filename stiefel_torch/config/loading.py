"""Settings from a TOML file or a preset, then from `KEY=VALUE` overrides."""

import copy
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from stiefel_torch.config.base import Section, flatten
from stiefel_torch.errors import StiefelError

PATH_KEYS = ("data.path", "data.universe", "data.groups", "data.benchmark", "baseline.scores")  # each can name a file


def presets() -> dict[str, Path]:
    """The configs that ship with the package: inside it in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load[Settings: Section](
    kind: type[Settings], source: str | None, data: str | Path | None = None, overrides: Iterable[str] = ()
) -> Settings:
    """Defaults, then the file or preset `source`, then `overrides` and the data file."""
    changes = parse_overrides(overrides)
    if data is not None:
        changes["data.path"] = str(data)
    config = kind.parse(with_changes(read_source(source) if source else {}, changes))
    typed, values = dict(kind.settings()), flatten(config.model_dump())
    for key in sorted(values.keys() - typed.keys()):  # a table of free keys lets any TOML value in
        try:
            json.dumps(values[key], allow_nan=False)  # as run.json will
        except (TypeError, ValueError):
            raise StiefelError(f"{key} cannot hold inf, nan or a date: expected finite numbers or text") from None
    return config


def read_source(source: str) -> dict[str, Any]:
    """The tables of a TOML file or preset. A relative path in it counts from that file's folder."""
    path = Path(source) if Path(source).is_file() else presets().get(source)
    if path is None:
        raise StiefelError(f"no config file {source!r}, and no preset of that name ({', '.join(presets())})")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise StiefelError(
            f"{path} is not a UTF-8 TOML config ({error}); if it holds data, put --data before it"
        ) from None
    return with_paths_from(path.parent, values)


def with_paths_from(folder: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a config's tables in which each path is absolute, counting from `folder`."""
    settings, changes = flatten(values), {}
    for key in PATH_KEYS:
        if isinstance(text := settings.get(key), str) and text:
            path = folder / Path(text).expanduser()
            # It may also be a rule, such as "top 300", or a ticker, such as "000300.SH".
            if key == "data.path" or path.exists() or (path.suffix and key != "data.benchmark"):
                changes[key] = str(path.resolve())
    return with_changes(values, changes)


def resolved(config: Section) -> dict[str, Any]:
    """Every setting, with the data's paths made absolute so that it can be run again from anywhere."""
    return with_paths_from(Path(), config.model_dump(exclude_none=True))


def parse_overrides(overrides: Iterable[str], only: tuple[str, ...] = ()) -> dict[str, Any]:
    """Dotted keys and their values. A value is read as TOML where it is TOML, and as text otherwise.

    If `only` names top-level keys or tables, any other is refused.
    """
    changes = {}
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals or not key:
            raise StiefelError(f"--set takes KEY=VALUE, not {override!r}")
        if only and key.partition(".")[0] not in only:
            raise StiefelError(
                f"--set {key} has no effect on this command, which takes only: {', '.join(only)} (as in {only[0]}.KEY)"
            )
        try:
            changes[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            typed_number = re.fullmatch(r"[-+]?(\.\d+|\d+\.)", text)
            changes[key] = float(text) if typed_number else {"true": True, "false": False}.get(text.lower(), text)
    return changes


def with_changes(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of nested `values`, with each dotted key of `changes` set."""
    changed = copy.deepcopy(dict(values))
    for key, value in changes.items():
        *sections, name = key.split(".")
        table = changed
        for section in sections:
            if not isinstance(table.get(section), dict):
                table[section] = {}
            table = table[section]
        table[name] = value
    return changed
