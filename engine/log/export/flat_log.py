"""JSONL: a log that needs no ancestors, with every branch and any unknown entries kept."""

import json

from engine.log.replay import OFFSET_BITS, Lineage, lines_at
from engine.masking import Masker
from engine.protocol import entries as e
from engine.protocol.settings import ModelSetting
from engine.surrogates import encode_json
from engine.text import map_strings

# A fork's header ends these on replay. With that header moved to the top, they have to go.
_NOT_INHERITED = (
    e.HeaderWritten,
    e.Renamed,
    e.UsageCounted,
    e.MessageQueued,
    e.MessageDropped,
    e.AskRaised,
    e.AskResolved,
    e.QuestionRaised,
    e.QuestionResolved,
)


def render(lineage: Lineage, masker: Masker) -> str:

    lines, previous = [], None
    for line in lines_at(lineage.paths, _places(lineage)):
        entry = map_strings(json.loads(line), masker.mask, masker.mask) | {"parent_id": previous}
        if entry["payload"]["kind"] == "header":
            entry["payload"]["header"] |= {"parent_session_id": None, "parent_tip_entry_id": None}
        lines.append(encode_json(entry).decode() + "\n")
        previous = entry["id"]
    return "".join(lines)


def _places(lineage: Lineage) -> list[int]:
    own_start = len(lineage.paths) - 1 << OFFSET_BITS
    model = lineage.header.model if lineage.header else ""
    inherited, own = [], []
    for entry, place in lineage.entries():
        # A repeat would start turns for whoever opens the export.
        if e.is_private(entry.payload) or isinstance(entry.payload, e.RepeatSet):
            continue
        if place >= own_start:
            own.append(place)
        elif _is_inherited(entry.payload, model):
            inherited.append(place)
    return own[:1] + inherited + own[1:]


def _is_inherited(payload: e.Payload, fork_model: str) -> bool:
    if isinstance(payload, e.SettingSet) and isinstance(payload.setting, ModelSetting):
        return fork_model in ("", payload.setting.model)
    return not isinstance(payload, _NOT_INHERITED)
