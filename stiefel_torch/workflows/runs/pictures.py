"""Small pictures for TensorBoard, drawn without the cost of importing a plotting library."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_WIDTH, _HEIGHT, _MARGIN = 530, 150, 15
_INK, _FAINT, _POSITIVE, _NEGATIVE = "#222222", "#999999", "#2166ac", "#b2182b"


def bars(rows: np.ndarray, titles: list[str], caption: str) -> np.ndarray:
    """One bar chart for each row of `rows` (charts, lags), as (height, width, 3) pixels."""
    picture = Image.new("RGB", (_WIDTH, _HEIGHT * len(rows) + 4 * _MARGIN), "white")
    pen = ImageDraw.Draw(picture)
    pen.font = ImageFont.load_default(16)
    edges = np.linspace(_MARGIN, _WIDTH - _MARGIN, rows.shape[1] + 1)
    for position, (row, title) in enumerate(zip(rows, titles, strict=True)):
        top, largest = position * _HEIGHT, max(np.abs(row).max(), 1e-300)
        zero = top + (_HEIGHT + _MARGIN) / 2
        pen.text((_MARGIN, top + 2), f"{title} (largest weight {largest:.3f})", _INK)
        pen.line([(edges[0], zero), (edges[-1], zero)], _FAINT, 2)
        for left, right, height in zip(edges, edges[1:], row / largest * (_HEIGHT / 2 - _MARGIN - 2), strict=False):
            upper, lower = sorted((zero, zero - height))
            pen.rectangle((left, upper, max(left, right - 1), lower), _POSITIVE if height > 0 else _NEGATIVE)
    foot = _HEIGHT * len(rows)
    for lag in np.unique(np.linspace(0, rows.shape[1], 6).round().clip(1).astype(int)):
        pen.text(((edges[lag - 1] + edges[lag]) / 2, foot + 6), str(lag), _INK, anchor="mm")
    pen.text((_MARGIN, foot + _MARGIN + 5), caption, _INK)
    return np.array(picture)
