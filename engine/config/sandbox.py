"""`[sandbox]`."""

from engine.config.section import Section


class SandboxConfig(Section):
    enabled: bool = True
    """Confine commands that run without your yes."""
    network: bool = True
    """Let them use the network. In `sandbox` mode they ask for it."""
    writable: tuple[str, ...] = ()
    """More folders that they may write to. A relative one starts at the project."""
