"""Returns handed over in Python."""

from typing import Any

import pandas as pd

from stiefel_torch.data.panel import Panel, panel_from_returns


def as_panel(data: Any) -> Panel:
    """A Panel as it is, or a frame or array of returns, checked and marked as a file's are."""
    return data if isinstance(data, Panel) else panel_from_returns(pd.DataFrame(data), "a frame", "frame")
