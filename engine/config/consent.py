"""What the user has let a folder do beyond its set-up files, one thing at a time."""

import hashlib
import os

from msgspec import Struct

from engine.config.choices import load_choices


def word_for(thing: str) -> str:
    """It joins the words of the folder's digest, in `state.toml`."""
    return hashlib.sha256(os.fsencode(thing)).hexdigest()[:32]


class Consent(Struct, frozen=True):
    everything: bool = False  # --trust
    accepted: str | None = None  # a digest that holds for one session alone

    def covers(self, thing: str) -> bool:
        """Blocking."""
        if self.everything:
            return True
        digests = (self.accepted, *load_choices().get("trusted", {}).values())
        return any(word_for(thing) in str(digest).split() for digest in digests)
