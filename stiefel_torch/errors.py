"""The errors that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class StiefelError(ValueError):
    """Bad input or a failed run, explained in one line. The command line prints it without a traceback."""


class FormError(StiefelError):
    """A list of stocks that is not understood. The message's last two lines show the accepted form."""


class LookAheadError(StiefelError):
    """A model's predictions depend on their own row, or on later ones."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` if writing to it fails: the system's error for a full disk names no file."""
    try:
        yield
    except OSError as error:
        raise StiefelError(f"cannot write {path}: {error.strerror}") from None
