"""`[sandbox]`."""

from engine.config.section import Section


class SandboxConfig(Section):
    enabled: bool = True
    network: bool = True
    writable: tuple[str, ...] = ()  # more folders; a relative one starts at the project
