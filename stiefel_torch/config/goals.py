"""What the `transfer` and `forecast` goals may do to the data and the loss."""

from stiefel_torch.config.base import Section


class TransferSettings(Section):
    """The `[transfer]` table."""


class ForecastSettings(Section):
    """The `[forecast]` table."""
