"""What a completion offers, in any front end."""

from typing import NamedTuple


class Completion(NamedTuple):
    value: str  # the whole new text
    label: str
    description: str = ""
    runs: bool = True  # False if it still wants an argument
