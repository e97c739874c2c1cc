from typing import dataclass_transform

from msgspec import Struct, field


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of `config.toml`. Unknown keys are errors: a typo must not switch a rule off."""
