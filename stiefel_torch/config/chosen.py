"""The `[chosen_on]` table, which a sweep writes into its winner's config."""

from pydantic import Field

from stiefel_torch.config.base import Section


class ChosenOn(Section):
    """The data that chose a config's settings. A run that is scored on them says so, and does not answer yes."""

    trials: int = Field(ge=1, description="How many trials the settings won among.")
    last_date: str = Field(description="The last date that the trials saw.")
    fingerprints: str = Field(pattern=r"^([0-9a-f]{1,13}( |$))*$", description="Samples of the ups and downs they saw.")
