"""The challenge's submission file: A row by row, then beta, under the header `,0` with an index from 0."""

from pathlib import Path

import numpy as np
import pandas as pd

from stiefel_torch.errors import StiefelError

DEPTH, FACTORS, TOLERANCE = 250, 10, 1e-6
LENGTH = (DEPTH + 1) * FACTORS


def submission_text(a: np.ndarray, beta: np.ndarray) -> str:
    values = np.concatenate([a.ravel(), beta]).tolist()
    return ",0\n" + "".join(f"{row},{value!r}\n" for row, value in enumerate(values))


def read_submission(source: Path) -> tuple[np.ndarray, np.ndarray]:
    """A (250, 10) and beta (10,), as the organisers' code would read them."""
    shape = f"a submission is the header ',0' and then {LENGTH} rows of 'index,value'"
    try:
        table = pd.read_csv(source, header=None, dtype=str, nrows=2 * LENGTH).dropna(how="all")
    except ValueError as error:
        raise StiefelError(f"{source} cannot be read as CSV ({str(error).strip()}); {shape}") from None
    if table.shape[1] != 2:
        raise StiefelError(f"{source} does not have two columns separated by a comma; {shape}")
    cells = table[1].iloc[1:]
    if len(cells) != LENGTH:
        raise StiefelError(f"{source} has {len(cells)} rows under its first line; {shape}")
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, copy=True)
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        raise StiefelError(f"{source}: row {bad[0]} holds {str(cells.iloc[bad[0]])!r}, not a finite number")
    return values[:-FACTORS].reshape(DEPTH, FACTORS), values[-FACTORS:]


def restacked(a: np.ndarray) -> np.ndarray:
    """The A that was meant, if the file was written column by column as the challenge's text says."""
    return a.reshape(FACTORS, DEPTH).T


def orthonormality_error(a: np.ndarray) -> float:
    """max |<A_i, A_j> - δ_ij|, the quantity that the challenge limits."""
    return float(np.abs(a.T @ a - np.eye(FACTORS)).max())
