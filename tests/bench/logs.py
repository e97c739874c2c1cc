"""Large stores of sessions, written through Tiller's own log."""

from engine.log import files
from engine.log.store import SessionLog, now_ms
from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, SystemItem, TextBlock, Usage, UserItem
from kit.sessions import MODEL
from kit.workloads import markdown

_REPLIES = [markdown(2000, "", seed) for seed in range(50)]


def write_session(cwd, exchanges, last_word):
    """Into $TILLER_HOME. Each reply is 2 KB of Markdown, and the last ends in `last_word`."""
    log = SessionLog(files.new_id())
    header = e.Header(
        format_version=1, session_id=log.id, model=MODEL, created_at_ms=now_ms(), cwd=str(cwd)
    )
    log.append(e.HeaderWritten(header))
    log.append(e.ItemAdded(SystemItem("You are Tiller.")))
    for number in range(1, exchanges + 1):
        ending = last_word if number == exchanges else "Done."
        log.append(e.ItemAdded(UserItem(f"Please explain part {number}.")))
        log.append(e.ItemAdded(AssistantItem((TextBlock(_REPLIES[number % 50] + ending),))))
        log.append(e.UsageCounted(Usage()))
    log.close()
    return log.id
