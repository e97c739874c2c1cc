"""The part of a session's state that its review needs."""

from msgspec import Struct, field

from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, Item, UserItem
from engine.protocol.review import Comment

_VERSIONS_SEEN = 4  # of one file, which differs from scope to scope


class ReviewState(Struct):
    comments: dict[str, Comment] = field(default_factory=dict)  # unsent, by id
    seen: dict[str, tuple[str, ...]] = field(default_factory=dict)  # versions, by path
    reverts: list[e.Reverted] = field(default_factory=list)  # not undone, the latest last
    uncounted: list[str] = field(default_factory=list)  # the changes of the turn under way
    counted: tuple[str, ...] = ()  # those of the last turn that changed a file


def fold(review: ReviewState, payload: e.Payload, last: Item | None) -> None:
    """`last` is the history's last item before this entry."""
    match payload:
        case e.FilesSaved(restore=False, by_user=False) if payload.snapshot == payload.change:
            review.uncounted.append(payload.change)
        case e.ItemAdded(UserItem(synthetic=None)):
            if isinstance(last, AssistantItem) and not last.calls:  # Nothing cut that turn short.
                review.uncounted = []
        case e.FilesChanged():
            review.counted, done = payload.changes, set(payload.changes)
            review.uncounted = [id for id in review.uncounted if id not in done]
        case e.LoopStopped():
            review.counted, review.uncounted = tuple(review.uncounted) or review.counted, []
        case e.CommentSet(comment):
            review.comments[comment.id] = comment
        case e.CommentsDropped(ids):
            review.comments = {id: each for id, each in review.comments.items() if id not in ids}
        case e.SeenMarked(path, version, seen):
            others = [each for each in review.seen.pop(path, ()) if each != version]
            if versions := (*others, *[version] * seen)[-_VERSIONS_SEEN:]:
                review.seen[path] = versions
        case e.Reverted(undone=False):
            review.reverts.append(payload)
        case e.Reverted():
            review.reverts = [each for each in review.reverts if each.change != payload.change]
