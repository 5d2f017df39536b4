"""The run folder: claimed by one process, written atomically, and finished only once every file is whole."""

import hashlib
import itertools
import json
import os
import platform
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import tomli_w
from filelock import FileLock, Timeout

from stiefel_torch.config.base import Section
from stiefel_torch.config.loading import PATH_KEYS, resolved
from stiefel_torch.errors import StiefelError, writing

FORMAT = 2
MANIFEST, CONFIG, METRICS, EVENTS = "run.json", "config.toml", "metrics.json", "tensorboard"
_LOCK, _PARTIAL, _CHECKSUM = ".lock", ".partial", ".sha256"
_PACKAGES = ("stiefel-torch", "torch", "geoopt", "numpy", "pandas")


def write_atomically(path: Path, content: bytes | str) -> None:
    """Leave either the whole new file or what was there before, whatever happens."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{_PARTIAL}")
    with writing(path):
        try:
            with partial.open("wb") as file:
                file.write(_as_bytes(content))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def to_json(values: Any) -> str:
    return json.dumps(values, indent=2, allow_nan=False) + "\n"


def to_toml(config: Section) -> str:
    return tomli_w.dumps(resolved(config))


class RunFolder:
    """An unfinished run that this process holds. Get one from `claim`."""

    def __init__(self, path: Path, manifest: dict[str, Any]) -> None:
        self.path, self._manifest = path, manifest

    def write(self, name: str, content: bytes | str) -> None:
        """Write one of the run's results. `finish` records its checksum."""
        self._put(name, content)
        self._manifest["files"][name] = _digest(content)

    def keep(self, name: str, content: bytes | str) -> None:
        """Store finished work beside its checksum, for a resumed run to find with `kept`."""
        self._put(name, content)
        self._put(name + _CHECKSUM, self._seal(name, content))

    def kept(self, name: str) -> bytes | None:
        """What `keep` stored; None if it is missing or damaged, so that the caller works it out again."""
        try:
            content = (self.path / name).read_bytes()
            seal = (self.path / (name + _CHECKSUM)).read_bytes()
        except OSError:
            return None
        return content if seal == self._seal(name, content) else None

    def configure(self, config: Section) -> dict[str, Any]:
        """Record and return the settings. config.toml is the user's copy, to read or edit; the run never reads it."""
        self._manifest["config"] = resolved(config)
        self._put(CONFIG, to_toml(config))
        return self._manifest["config"]

    def finish(self, metrics: Mapping[str, Any]) -> None:
        self.write(METRICS, to_json(metrics))
        files = dict(sorted(self._manifest["files"].items()))
        checksum = _config_hash(self._manifest)
        self._put(MANIFEST, to_json({**self._manifest, "config_hash": checksum, "files": files, "finished": True}))

    def _put(self, name: str, content: bytes | str) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path / name, content)

    def _seal(self, name: str, content: bytes | str) -> bytes:
        """A checksum that a sound part of another name, or of another run, fails too."""
        return _digest(f"{self._manifest['identity']} {name} {_digest(content)}").encode()


@contextmanager
def claim(out: Path | None, kind: str, config: Section, data_hash: str, inputs_hash: str = "") -> Iterator[RunFolder]:
    """Hold `out`, or a new folder under runs/. An unfinished run of the same kind, config and data is resumed.

    `data_hash` is of what scores are measured against, and `inputs_hash` of anything else that kept parts came from.
    """
    path = _new_folder(kind) if out is None else out.expanduser()
    paths = {key.removeprefix("data.") for key in PATH_KEYS}  # `data_hash` covers what those of [data] hold
    settings = config.model_dump_json(exclude={"data": paths})
    identity = _digest(f"{kind} {settings} {data_hash}{inputs_hash}")
    _check_usable(path, identity)
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise StiefelError(f"another run is writing to {path}; choose another --out") from None
    try:
        _check_usable(path, identity)  # again, now that nobody else can change it
        manifest = {
            "format": FORMAT,
            "kind": kind,
            "finished": False,
            "identity": identity,
            "data_hash": data_hash,
            "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
            "config": resolved(config),
            "files": {},
        }
        run = RunFolder(path, manifest)
        write_atomically(path / MANIFEST, to_json(manifest))
        shutil.rmtree(path / EVENTS, ignore_errors=True)  # an interrupted attempt's curves would be drawn twice
        for leftover in path.rglob(f".*{_PARTIAL}"):
            leftover.unlink()
        run.configure(config)
        yield run
    finally:
        lock.release()


@dataclass(frozen=True)
class SavedRun:
    """A finished run. Every file is checked against its checksum as it is read."""

    path: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> Self:
        path = path.expanduser()
        if not (path / MANIFEST).is_file():
            raise StiefelError(
                f"{path} is not a run folder: " + (f"it has no {MANIFEST}" if path.exists() else "no such folder")
            )
        manifest = _read_manifest(path)
        if not manifest["finished"]:
            raise StiefelError(f"the run in {path} is unfinished; run it again into the same folder")
        checksum = _config_hash(manifest)
        if manifest.get("config_hash", checksum) != checksum:  # runs of 0.2.0 and before have none
            raise StiefelError(
                f"the run in {path} is damaged: the settings in {MANIFEST} have changed since it was written; "
                f"undo that, and use --set, or train from an edited {CONFIG}"
            )
        return cls(path, manifest)

    @property
    def format(self) -> int:
        return self.manifest["format"]

    @property
    def data_hash(self) -> str:
        return self.manifest["data_hash"]

    @property
    def config(self) -> dict[str, Any]:
        return self.manifest["config"]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return json.loads(self.read(METRICS))

    def has(self, name: str) -> bool:
        return name in self.manifest["files"]

    def read(self, name: str) -> bytes:
        if not (self.path / name).is_file():
            raise StiefelError(f"the run in {self.path} is damaged: {name} is missing")
        content = (self.path / name).read_bytes()
        if _digest(content) != self.manifest["files"].get(name):
            raise StiefelError(f"the run in {self.path} is damaged: {name} has changed since it was written")
        return content


def _as_bytes(content: bytes | str) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _digest(content: bytes | str) -> str:
    return hashlib.sha256(_as_bytes(content)).hexdigest()


def _config_hash(manifest: Mapping[str, Any]) -> str:
    return _digest(json.dumps(manifest["config"], sort_keys=True))


def _new_folder(kind: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{kind}"
    Path("runs").mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
    except ValueError:
        manifest = None
    match manifest:
        case {"format": int(newer)} if newer > FORMAT:
            raise StiefelError(
                f"the run in {path} has format {newer}, and this version reads {FORMAT}: upgrade stiefel_torch"
            )
        case {
            "format": int(),
            "kind": str(),
            "finished": bool(),
            "identity": str(),
            "data_hash": str(),
            "config": dict(),
            "files": dict(),
        }:
            return manifest
    raise StiefelError(f"the run in {path} is damaged: {MANIFEST} cannot be read")


def _check_usable(path: Path, identity: str) -> None:
    if (path / MANIFEST).is_file():
        manifest = _read_manifest(path)
        if manifest["finished"]:
            raise StiefelError(f"{path} holds a finished run, which is never overwritten; choose another --out")
        if manifest["identity"] != identity:
            raise StiefelError(
                f"{path} holds an unfinished run of other settings or data; choose another --out, or delete it"
            )
    elif path.is_file() or any(file.name != _LOCK and file.suffix != _PARTIAL for file in path.glob("*")):
        raise StiefelError(f"{path} exists and is not an empty folder or a run; choose another --out")
