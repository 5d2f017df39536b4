"""What Python callers hand over, in the forms that the rest of the package takes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.model import GOALS, ModelSettings
from stiefel_torch.config.registry import OWN
from stiefel_torch.data.frames import as_panel
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.validation.splits import LATER_DATES


def panel_for(data: Any, settings: ModelSettings, marks: bool = True) -> Panel:
    """`data` as a panel, with its doubtful returns marked if `marks`.

    The challenge's metric stays exact: under its goals, returns whose days are only numbered get no marks.
    """
    numbered = isinstance(data, np.ndarray) or (isinstance(data, pd.DataFrame) and _is_numbered(data.index))
    return as_panel(data, marks=marks and not (numbered and GOALS[settings.goal].protocol != LATER_DATES))


def plain(value: Any) -> Any:
    """The value as TOML would give it, since searches in scikit-learn pass NumPy's types."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def with_head_apart(stiefel: Mapping[str, Any]) -> tuple[dict[str, Any], UserParts]:
    """A ranking's `[stiefel]` table as a config can hold it, and the function that was given as its head, if any."""
    if callable(head := stiefel.get("head")):
        return {**stiefel, "head": OWN}, UserParts(head=head)
    return dict(stiefel), UserParts()


def _is_numbered(days: pd.Index) -> bool:
    """Whether the days count from 0 or 1, as the challenge's do."""
    return len(days) > 0 and str(days[0]) in ("0", "1")
