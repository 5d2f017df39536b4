"""The built-in methods. Each is imported when it first runs, with the libraries that it needs."""

import importlib
import importlib.util
from collections.abc import Iterable

from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.tables.problem import Method

FITS_ON_GUIDE_ROWS = frozenset({"stiefel", "ridge", "forest"})  # the paper's methods only select with them
_EXTRAS = {"boosted": ("boosting", ("lightgbm", "xgboost", "catboost"))}


def built_in(name: str) -> Method:
    return importlib.import_module(f"stiefel_torch.methods.tables.{name}").predict


def check_installed(names: Iterable[str]) -> None:
    """Refuse, before any work, a method whose libraries are missing."""
    for name in names:
        extra, libraries = _EXTRAS.get(name, ("", ()))
        if missing := [library for library in libraries if importlib.util.find_spec(library) is None]:
            raise StiefelError(
                f"method {name!r} needs {', '.join(missing)}: in the checkout, run pip install '.[{extra}]'"
            )
