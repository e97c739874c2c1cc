import json
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from engine.errors import TillerError
from engine.log import files
from engine.log.export import export_session
from engine.log.replay import Lineage
from engine.log.store import SessionLog
from engine.protocol import entries as e
from engine.protocol import items as i
from engine.protocol.settings import ModelSetting


def write(*payloads, parent=None, model="m"):
    log = SessionLog.branch(parent) if parent else SessionLog(files.new_id())
    header = e.Header(
        format_version=1,
        session_id=log.id,
        parent_session_id=parent,
        parent_tip_entry_id=log.state.leaf,
        model=model,
        created_at_ms=1_700_000_000_000,
    )
    for payload in (e.HeaderWritten(header), *payloads):
        log.append(payload)
    log.close()
    return log.id


def user(text, **more):
    return e.ItemAdded(i.UserItem(text, **more))


def reply(text):
    return e.ItemAdded(i.AssistantItem((i.TextBlock(text),)))


def tool(command, output, name="bash"):
    call = i.AssistantItem((i.ToolUseBlock("c", name, {"command": command}),))
    return e.ItemAdded(call), e.ItemAdded(i.ToolResultsItem((i.ToolResult("c", output),)))


def everywhere(text):
    return write(
        user(text, attachments=(i.Attachment(text),), images=(i.Image("image/png", text),)),
        e.ItemAdded(i.AssistantItem((i.ThinkingBlock(text), i.TextBlock(text)))),
        *tool(text, text, name=text),
        e.Noted(text, text),
        e.Cancelled(text),
        user("the end"),
        model=text,
    )


def elements(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


@pytest.fixture
def fork():
    parent = write(
        e.ItemAdded(i.SystemItem("hidden-system")),
        user("first-prompt"),
        *tool("list-files", "tool-output"),
        reply("first-reply"),
        e.Compacted((i.UserItem("the-summary", "compaction_summary"),), 1, 5, False),
        e.Renamed("parent-name"),
        e.SettingSet(ModelSetting("old")),
        e.MessageQueued(i.QueuedMessage("q", "steer", "parent-queue")),
    )
    moves = user("kept-prompt"), reply("abandoned"), e.BranchMoved(3), reply("last-reply")
    return write(*moves, parent=parent, model="new")


@pytest.mark.parametrize("format", ["md", "html"])
def test_the_whole_current_branch_is_shown_in_order(fork, format):
    text = export_session(fork, format, {})
    shown = ["first-prompt", "list-files", "tool-output", "first-reply", "the-summary"]
    places = [text.rindex(each) for each in (*shown, "kept-prompt", "last-reply")]
    assert places == sorted(places)
    assert not [each for each in ("hidden-system", "abandoned", "parent-name") if each in text]


def test_jsonl_opens_without_its_ancestors(fork):
    before = Lineage(fork).replay()
    future = {"kind": "future", "detail": [1]}
    with files.log_path(fork).open("a") as file:
        file.write("damaged\n" + json.dumps({"id": "f", "payload": future}) + "\n")
    text = export_session(fork, "jsonl", {})
    for path in Lineage(fork).paths:
        path.unlink()
    files.log_path("copy").write_text(text)
    after = (lineage := Lineage("copy")).replay()
    assert after.history.items == before.history.items
    assert (after.name, after.queue, after.settings) == (None, [], before.settings)
    assert lineage.warnings == ["Skipped 1 entry of unknown kind (future) in copy.jsonl."]
    assert json.loads(text.split("\n")[-2])["payload"] == future


@pytest.mark.parametrize("format", ["md", "html", "jsonl"])
def test_secrets_are_masked_before_they_are_escaped_or_shortened(format):
    secret = 'hunter2<&"\\*' + "x" * 80
    text = export_session(everywhere(f"use {secret}"), format, {"MY_TOKEN": secret})
    assert "hunter2" not in text
    assert "«masked:MY_TOKEN»" in text


@pytest.mark.parametrize(
    "text",
    [
        '"></title></pre><script>alert(1)</script><iframe src=x>',
        "![x](http://example.invalid/x.png) [y](javascript:alert(1))",
        '```"><script>\nnever closed \x1b[2J\x07',
        "<!-- never closed",
    ],
)
def test_outside_text_stays_text(text):
    id = everywhere(text)
    page, markdown = export_session(id, "html", {}), export_session(id, "md", {})
    rendered = MarkdownIt().render(markdown)
    assert "default-src 'none'" in page
    assert rendered.endswith("<p>the end</p>\n")
    assert "\x1b" not in page + markdown
    for tag, attributes in elements(page) + elements(rendered):
        assert tag not in ("script", "iframe", "link")
        assert attributes.get("src", "data:").startswith("data:")
        assert not attributes.get("href", "").startswith("javascript")


def test_replies_are_rendered_and_tool_output_is_folded():
    id = write(user("go"), reply("**bold**\n\n```python\nimport os\n```"), *tool("ls", "out"))
    page = export_session(id, "html", {})
    assert "<strong>bold</strong>" in page
    assert '<span class="kn">import</span>' in page
    assert ("details", {"class": "call"}) in elements(page)
    markdown = export_session(id, "md", {})
    assert "\n\n**bold**\n\n```python\nimport os\n```\n\n" in markdown
    _, _, call = markdown.partition("<details><summary><b>bash</b> ls</summary>\n\n")
    assert call.endswith("\nout\n```\n\n</details>\n") and markdown.count("\nout\n") == 1


def test_a_missing_session_is_named():
    with pytest.raises(TillerError, match="Cannot read session gone"):
        export_session("gone", "md", {})


@pytest.mark.parametrize("format", ["md", "html", "jsonl"])
def test_a_private_command_that_0_1_0_stored_is_in_no_export(format):
    session = write(user("hello"), e.Noted("$ cat diary", "dear diary"))
    text = export_session(session, format, {})
    assert "hello" in text and "diary" not in text
