"""Draws docs/screenshot.svg: the real app and engine, with the tests' scripted model server."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from kit.fake_model import FakeModel  # noqa: E402
from kit.screens import chatting  # noqa: E402
from kit.steps import Stall, Text, ToolCall, Usage  # noqa: E402

SOURCE = """\
import time


def fetch(client, url, attempts=5):
    for attempt in range(attempts):
        reply = client.get(url)
        if reply.status != 429:
            return reply
        time.sleep(1)
    raise TimeoutError(url)
"""
EDIT = {
    "path": "client.py",
    "old_string": "time.sleep(1)",
    "new_string": "time.sleep(min(2**attempt, 30))",
}
TODOS = [
    {"content": "Find why the sync hits the rate limit", "status": "completed"},
    {"content": "Back off between attempts", "status": "completed"},
    {"content": "Test the waits", "status": "in_progress", "active_form": "Testing the waits"},
]
REPLY = """\
`fetch` retried **every second**, so it never let the limit reset. Now to pin the waits down:

```python
def test_waits_double(limited_client, sleeps):
    fetch(limited_client(failures=3), "/tides")
    assert sleeps == [1, 2, 4]
```
"""
SCRIPT = [
    [ToolCall("read", {"path": "client.py"}), Usage(21_000, 80)],
    [ToolCall("todo_write", {"todos": TODOS}), ToolCall("edit", EDIT), Usage(23_000, 300)],
    [Text(REPLY), Stall(60)],
]


async def draw(project: Path, server: FakeModel) -> str:
    async with chatting(project, server, size=(100, 36), mode="edit") as chat:
        await chat.send("The nightly sync keeps failing with 429s. Find out why and fix it.")
        await chat.see("[1, 2, 4]")
        await chat.send("Respect Retry-After when the server sends it")
        await chat.press(*"Then update the changelog")
        await chat.until(lambda: chat.app.session.conversation.queue)
        return await chat.picture()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, FakeModel(SCRIPT) as server:
        home = Path(folder).resolve()
        os.environ.update(HOME=str(home), TILLER_HOME=str(home / ".tiller"))
        os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
        (project := home / "tides").mkdir()
        (project / "client.py").write_text(SOURCE)
        (ROOT / "docs/screenshot.svg").write_text(asyncio.run(draw(project, server)), "utf-8")


if __name__ == "__main__":
    main()
