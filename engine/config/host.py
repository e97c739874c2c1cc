"""`[host]`."""

from typing import Annotated

from msgspec import Meta

from engine.config.section import Section


class HostConfig(Section):
    """What becomes of a turn whose terminal hangs up."""

    survive_hangup: bool = True
    hangup_minutes: Annotated[float, Meta(gt=0, le=10_080)] = 30
    hangup_dollars: Annotated[float, Meta(gt=0)] = 5
