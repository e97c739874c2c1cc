"""Masks an entry on its way into the log, from which every request is derived."""

from engine.masking import Masker
from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, QueuedMessage, UserItem

# The others hold the model's own words, whose signatures must stay valid, or what is to be run.
_MASKED = (
    e.ItemAdded,
    e.MessageQueued,
    e.ToolFinished,
    e.SystemReplaced,
    e.Cancelled,
    e.QuestionResolved,
    e.Noted,
    e.CommentSet,
    e.UserShellSet,
    e.Renamed,
    e.RepeatSet,
    e.LoopGuided,
    e.IterationBegan,
    e.IterationEnded,
)


def masked_entry(payload: e.Payload, masker: Masker) -> e.Payload:
    content = getattr(payload, "item", None) or getattr(payload, "message", None)
    if not isinstance(payload, _MASKED) or isinstance(content, AssistantItem):
        return payload
    if isinstance(content, UserItem | QueuedMessage):
        masker.look()
        if content.synthetic in (None, "steer", "iteration"):
            masker.accept(content.text)
    elif isinstance(payload, e.RepeatSet) and payload.repeat:
        masker.look()
        masker.accept(payload.repeat.text)
    return masker.mask_all(payload)


def masked_text(text: str, masker: Masker) -> str:
    """For what reaches a model without being an entry first."""
    masker.look()
    return masker.mask(text)
