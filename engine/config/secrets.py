"""`[secrets]`."""

from engine.config.section import Section


class SecretsConfig(Section):
    reveal: tuple[str, ...] = ()
    """Names, as masks show them, whose values the model may see. `*` is a wildcard."""
