"""Entries that 0.1.0 wrote, as this release would have."""

from msgspec.structs import replace

from engine.protocol.entries import Entry, ItemAdded, Noted
from engine.protocol.items import Reason, UserItem

# It knew its own reminders and prompts by their words.
_REASONS: dict[str, Reason] = {
    "[Request interrupted": "interrupted",
    "The user restored these files to an earlier state:": "restored",
    "Plan mode is on.": "plan_on",
    "Plan mode is off.": "plan_off",
    "The user approved the plan.": "plan_approved",
    "The user edited the plan and approved it.": "plan_approved",
}
_LOOP_RULES = "\n\n## How the loop works\n\n- The next iteration will not remember this one."


def upgraded(entry: Entry) -> Entry:
    match entry.payload:
        case Noted(title, private=False) as note if title.startswith("$ "):
            return replace(entry, payload=replace(note, private=True))
        case ItemAdded(UserItem(text, None) as item) as added:
            if text.startswith("## Iteration ") and _LOOP_RULES in text:
                item = replace(item, synthetic="iteration")
                return replace(entry, payload=replace(added, item=item))
        case ItemAdded(UserItem(synthetic="system_reminder", reason=None) as item) as added:
            for start, reason in _REASONS.items():
                if item.text.startswith(start):
                    told = {"plan": str(reason)} if reason in ("plan_on", "plan_off") else None
                    item = replace(item, reason=reason, told=told)
                    return replace(entry, payload=replace(added, item=item))
    return entry
