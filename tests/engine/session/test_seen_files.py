"""`write` replaces only what the model has seen, as the session's log tells it."""

import shutil

import pytest

from engine.log import files
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol import settings as s
from engine.protocol.items import Attachment, ToolResultsItem
from engine.tools.permissions.policy import SCRATCHPAD_VARIABLE
from kit.steps import ToolCall

TEXT = "one\ntwo\nthree\n"
UNSEEN, CHANGED, PART = "have not seen it", "has changed since", "only part"
UPDATED = "Updated f."


def read(path="f", **arguments):
    return ToolCall("read", {"path": path, **arguments})


def write(content="new\n", path="f"):
    return ToolCall("write", {"path": path, "content": content})


def edit(old, new):
    return ToolCall("edit", {"path": "f", "old_string": old, "new_string": new})


class Model:
    """Makes the calls that it is handed, one reply for each list."""

    def __init__(self, chat, server, replies):
        self._chat, self._server, self._replies = chat, server, replies

    async def open(self, **launch):
        self.session = await self._chat(self._server, **{"mode": "bypass", **launch})

    async def calls(self, *replies, attachments=()):
        """Returns the last result."""
        self._replies[:] = replies
        await self.session.do(c.Submit("Go on. " * 50, attachments=attachments))
        results = [item for item in self.session.items if isinstance(item, ToolResultsItem)]
        return results[-1].results[-1].content


@pytest.fixture
def file(project):
    (project / "f").write_text(TEXT)
    return project / "f"


@pytest.fixture
async def model(chat, serve, file):
    replies = []
    model = Model(chat, serve(lambda _: replies.pop(0) if replies else "Done."), replies)
    await model.open()
    return model


@pytest.mark.parametrize(
    ("before", "said"),
    [
        (list, UNSEEN),
        (lambda: [[read()]], UPDATED),
        (lambda: [[read("link")]], UPDATED),
        (lambda: [[read("copy")]], UNSEEN),
        (lambda: [[read(limit=2)]], "offset=3"),
        (lambda: [[read(offset=2)]], "offset=1"),
        (lambda: [[read(offset=3), read(limit=2)]], UPDATED),
        (lambda: [[read(limit=3)]], UPDATED),
        (lambda: [[edit("one", "1")]], UNSEEN),
        (lambda: [[read()], [edit("one", "1"), edit("two", "2")]], UPDATED),
        (lambda: [[read(limit=1)], [edit("one", "1")]], PART),
        (lambda: [[read()], [ToolCall("bash", {"command": "echo more >> f"})]], CHANGED),
        (lambda: [[read()], [ToolCall("bash", {"command": "touch f"})]], UPDATED),
    ],
)
async def test_a_file_is_replaced_only_once_all_of_it_was_seen(model, file, before, said):
    file.with_name("link").symlink_to("f")
    shutil.copy(file, file.with_name("copy"))
    assert said in await model.calls(*before(), [write()])
    assert (file.read_text() == "new\n") == (said == UPDATED)


@pytest.mark.parametrize("edits", [False, True])
async def test_a_line_that_the_user_added_is_not_lost(model, file, edits):
    await model.calls([read()])
    file.write_text(TEXT + "mine\n")
    assert CHANGED in await model.calls([*[edit("one", "1")] * edits, write()])
    assert file.read_text().endswith("mine\n")
    assert await model.calls([read()], [write()]) == UPDATED


async def test_a_read_in_the_same_reply_comes_too_late(model):
    assert UNSEEN in await model.calls([read(), write()])


async def test_the_model_may_replace_what_it_wrote_and_what_is_empty(model, file):
    file.write_text("")
    assert await model.calls([write("1"), edit("1", "2"), write("3")], [write("4")]) == UPDATED
    assert file.read_text() == "4"


async def test_a_line_that_was_cut_counts_once_it_is_read_whole(model, file):
    file.write_text(f"a\n{'x' * 5000}\n")
    assert "offset=2" in await model.calls([read()], [write()])
    assert await model.calls([read(offset=2, limit=1)], [write()]) == UPDATED
    file.write_text("x" * 50_000)
    assert PART in await model.calls([read(limit=1)], [write()])


@pytest.mark.parametrize(
    ("lines", "said"),
    [({}, UPDATED), ({"last_line": 2}, PART), ({"first_line": 1, "last_line": 3}, UPDATED)],
)
async def test_a_mention_shows_the_file(model, lines, said):
    assert said in await model.calls([write()], attachments=(Attachment(path="f", **lines),))


@pytest.mark.parametrize(("added", "said"), [("", UPDATED), ("mine\n", CHANGED)])
async def test_what_was_seen_outlasts_a_restart_and_a_fork(model, file, added, said):
    await model.calls([read()])
    await model.session.end()
    file.write_text(TEXT + added)
    await model.open(resume=model.session.id)
    await model.session.settle(c.Fork())
    assert said in await model.calls([write()])


async def test_a_log_that_does_not_say_what_was_seen_needs_a_new_read(model):
    await model.calls([read()])
    await model.session.end()
    log = files.log_path(model.session.id)
    log.write_bytes(log.read_bytes().replace(b'"seen":', b'"unknown":'))
    await model.open(resume=model.session.id)
    assert UNSEEN in await model.calls([write()])
    assert await model.calls([read()], [write()]) == UPDATED


async def test_a_rewind_takes_back_what_was_seen(model):
    await model.calls([read()])
    [point] = await model.session.query(q.TreeQuery())
    await model.session.settle(c.Rewind(point["entry_id"]))
    assert UNSEEN in await model.calls([write()])


async def test_a_summary_is_not_the_file(model, file):
    file.write_text("too long to be attached again\n" * 900)
    await model.session.settle(c.Set(1, s.MaxToolOutput(100_000)))
    for _ in range(3):
        await model.calls([read()] if not model.session.items else [read(".")])
    await model.session.do(c.Compact())
    assert model.session.all(ev.CompactionApplied)
    assert UNSEEN in await model.calls([write()])


async def test_a_subagent_and_its_parent_each_see_for_themselves(model, file):
    child = [[write("blind")], "Refused."]
    await model.calls([read()], [ToolCall("subagent", {"task": "Write"})], *child)
    assert file.read_text() == TEXT
    child = [[read()], [write("the child's")], "Written."]
    assert CHANGED in await model.calls(
        [ToolCall("subagent", {"task": "Write"})], *child, [write()]
    )
    assert file.read_text() == "the child's"


async def test_a_loops_scratchpad_needs_no_read(model, file):
    await model.open(environ={**model.session.launch.environ, SCRATCHPAD_VARIABLE: str(file)})
    assert await model.calls([write()]) == UPDATED


@pytest.mark.parametrize("renamed", [True, False])
async def test_a_project_folder_that_is_gone_is_named_and_not_made_again(model, project, renamed):
    await model.calls([read()])
    moved = project.rename(project.with_name("moved"))
    if not renamed:
        shutil.rmtree(moved)
    commands = [ToolCall(name, {"command": "touch x"}) for name in ("bash", "shell_start")]
    searches = [ToolCall(name, {"pattern": "x"}) for name in ("glob", "grep")]
    for call in (write(path="a/b"), edit("one", "1"), read(), *searches, *commands):
        assert f"The project folder {project} is gone" in await model.calls([call])
    await model.session.do(c.RunShell("ls"))
    assert "is gone" in model.session.items[-1].text
    assert not project.exists()
    if renamed:
        moved.rename(project)
        assert await model.calls([write()]) == UPDATED
