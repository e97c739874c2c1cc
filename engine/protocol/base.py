from typing import dataclass_transform

from msgspec import Struct, field


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Data(Struct, frozen=True):
    """A message that is always written with all its fields."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Sparse(Struct, frozen=True, omit_defaults=True):
    """A stored record: fields at their default are left out."""


def tag_of(message: Struct) -> str:
    """The name that a tagged message has on the wire."""
    return str(message.__struct_config__.tag)
