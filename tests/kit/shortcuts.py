"""What a session in the tests' own process leaves out, since no test there could tell.

Forks only share the cache of prices. Cold starts take no shortcut.
"""

import os
import re
import sqlite3

from textual.css.stylesheet import Stylesheet

from engine.providers import prices
from engine.session.turn import replies
from engine.snapshots import history

_SYNCHRONOUS = re.compile(r"(?<=PRAGMA synchronous = )\w+")
_connect = sqlite3.connect
_parse_rules, _parsed = Stylesheet._parse_rules, {}


def never_taken_for_suspended(patch):
    """On a busy machine the event loop can stall for seconds."""
    patch.setattr(history, "_HEARTBEAT", 60)


def sandbox_on_demand(patch):
    """Or it would start for every session, though few run a command."""
    patch.setattr(replies, "_REQUEST_IS_OUT", 60)


def one_cache_of_prices(patch, folder):
    """Each look-up starts a slow process."""
    patch.setattr(prices, "_cache_path", lambda: folder / "prices.json")


def styles_parsed_once(patch):
    """Textual keeps them only for as long as the app."""

    def parse_rules(sheet, *args, **options):
        if (key := repr((args, options, sheet._variables))) not in _parsed:
            _parsed[key] = _parse_rules(sheet, *args, **options)
        return _parsed[key]

    patch.setattr(Stylesheet, "_parse_rules", parse_rules)


def no_wait_for_the_disk(patch):
    """The tests of durability watch the calls, and those of power cuts have a disk of their own."""
    patch.setattr(os, "fsync", os.fstat)
    patch.setattr(sqlite3, "connect", _connect_without_syncs)


def _connect_without_syncs(*args, **options):
    return _connect(*args, factory=_WithoutSyncs, **options)


class _WithoutSyncs(sqlite3.Connection):
    def execute(self, sql, *args):
        return super().execute(_SYNCHRONOUS.sub("OFF", sql), *args)

    def executescript(self, sql):
        return super().executescript(_SYNCHRONOUS.sub("OFF", sql))
