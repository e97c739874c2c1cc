"""A sample of `bench.power_cuts`, which tries every moment."""

import random
from itertools import product

import pytest

from bench.power_cuts import cut_once, first_fault_without, recorded
from engine.config.choices import editing_choices, load_choices
from engine.providers import keys
from kit.power import CAN_SEE_SQLITE, Disk

pytestmark = [
    pytest.mark.real_syncs,
    pytest.mark.skipif(not CAN_SEE_SQLITE, reason="this SQLite hides its syncs"),
]

SYNCING = [
    "log.store._flush",
    "paths.make_private",
    "paths.write_private",
    "snapshots.contents.add_from",
    "snapshots.contents.commit",
    "snapshots.folder.begin",
    "snapshots.restoring.run",
    "tools.patch.plan._change",
    "writing._move",
    "writing.make_folder",
    "writing.write_file",
]


async def test_a_cut_loses_nothing_that_was_acknowledged_and_spoils_no_restore(tmp_path):
    async with recorded(tmp_path.resolve()) as record:
        moments = random.Random(0).sample(range(record.disk.began, record.disk.moment), 8)
        for moment, seed in [*product(record.ended, [0]), *product(moments, [2])]:
            assert await cut_once(record, moment, seed) == [], record.stage_at(moment)[0]


async def test_without_any_one_of_these_syncs_it_does(tmp_path):
    async with recorded(tmp_path.resolve()) as record:
        for function in SYNCING:
            assert await first_fault_without(record, f"engine.{function}"), function


def test_a_key_and_a_choice_outlast_a_cut(home):
    with Disk(home, home / "nothing") as disk:
        with disk.recording():
            keys.store_key("work", "secret")
            with editing_choices() as choices:
                choices["theme"] = "mine"
        with disk.cut(disk.moment, lambda possible: possible[0]):
            assert load_choices() == {"theme": "mine"}
            assert [path.read_text() for path in home.glob("keys/*.key")] == ["secret"]
