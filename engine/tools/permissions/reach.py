"""What `sandbox` mode asks about, on top of what a line needs in any mode."""

from collections.abc import Sequence

from engine.tools.needs import Beyond, Need
from engine.tools.permissions.further import plain_needs
from engine.tools.permissions.losses import losses
from engine.tools.sandbox.sandbox import Sandbox
from engine.tools.workspace import Workspace


def with_plain_needs(
    needs: Sequence[Need], workspace: Workspace, sandbox: Sandbox, starts_command: bool
) -> list[Need]:
    """What is typed into a shell gets no further than that shell, whatever it needs. Blocking."""
    plain = list(plain_needs(needs, workspace, sandbox)) if starts_command else []
    # What the command is for says more than that the model asked.
    said = {need.reach for need in plain}
    rest = (need for need in needs if not (isinstance(need, Beyond) and need.reach in said))
    return [*losses(needs, workspace), *plain, *rest]
