"""After a reply's calls: what language servers make of its changes, in words for the model."""

from collections import Counter
from collections.abc import Mapping, Sequence

from engine.extensions.lsp.ledger import Entry
from engine.extensions.lsp.servers import LanguageServers, Use
from engine.protocol.items import ToolResultsItem, UserItem
from engine.session.parts.briefing import Findings
from engine.session.parts.running import Turn
from engine.session.session import Session
from engine.text import one_line, plural

_SHOWN, _SHOWN_OF_A_FILE, _MESSAGE_CHARS = 20, 10, 400
_ADVICE = "Mend them, unless the server is mistaken or your next changes will."


def check(session: Session, turn: Turn, servers: LanguageServers) -> None:
    """Has the turn wait, unless it has touched no code and no server runs."""
    last, workspace = session.state.history.last, session.project.tools.workspace
    results = last.results if isinstance(last, ToolResultsItem) else ()
    seen = [workspace.locate(file.path) for each in results for file in each.files_seen]
    use = Use(session.log.id, [p for p in seen if servers.server_for(p)], turn.take_changes())
    if not (use.read or use.changes or servers.at_work):
        return

    def checked(_: None) -> None:
        if errors := servers.take(use.session):
            session.briefing.take(Findings(edits=_note(session, errors, use.changes)))

    turn.wait_for(lambda: servers.check(use), checked)


def _note(
    session: Session, errors: Sequence[tuple[str, Entry]], changes: Mapping[str, str]
) -> UserItem:
    tools, entries = session.project.tools, [entry for _, entry in errors]
    calls = Counter(entry.owed[1] for entry in entries if entry.owed)
    when = "your changes" if calls.keys() <= set(changes.values()) else "your earlier changes"
    servers = " and ".join(dict.fromkeys(name for name, _ in errors))
    rows, counts, more = list[str](), Counter[object](), len(entries)
    for (path, line, message), times in Counter(entry[:3] for entry in entries).items():
        counts[path] += 1
        if counts[path] <= _SHOWN_OF_A_FILE and len(rows) < _SHOWN:
            words = one_line(tools.masker.mask(message[:10_000]), _MESSAGE_CHARS)
            words, more = words + f" ({times} times)" * (times > 1), more - times
            rows.append(f"{one_line(tools.workspace.show(path), 4096)}:{line + 1}: {words}")
    if more:
        rows.append(f"[And {more:,} more.]")
    heading = f"{plural(len(entries), 'new error')} after {when}, according to {servers}"
    text = "\n".join([heading, *rows, _ADVICE])
    return UserItem(text, "language_server", told={"errors": ""}, new_errors=dict(calls))
