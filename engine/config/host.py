"""`[host]`."""

from typing import Annotated

from msgspec import Meta

from engine.config.section import Section


class HostConfig(Section):
    survive_hangup: bool = True
    """False cancels the turn and ends the session."""
    hangup_minutes: Annotated[float, Meta(gt=0, le=10_080)] = 30
    """How long it may go on."""
    hangup_dollars: Annotated[float, Meta(gt=0)] = 5
    """How much it may spend, if the model's price is known."""
