import pytest

from engine.protocol import stream
from engine.protocol.entries import Cancelled, Compacted, Noted
from engine.protocol.items import Attachment, ThinkingBlock, UserItem
from kit.transcripts import Host, call, result, said

MARKDOWN = """\
## Why the cache misses

The key includes `time.time()`, so **no two requests** ever share one. It is *not* the
~~eviction policy~~; see [the docs](https://example.com/cache).

1. Drop the clock from the key:

   ```python
   def key(request: Request) -> str:
       # Same request, same key.
       return f"{request.method} {request.url}"[:200]
   ```
2. Check it
   - under load
   - after a restart

| Case | Hits | Note |
|---|--:|---|
| Before | 0 | Every request went to the origin, however often it was repeated |
| After | 9,412 | Warm within a minute |

> Stale entries still need an expiry.

- [x] Find the cause
- [ ] Add a test

---
"""
DIFF = """\
--- a/src/cache.py
+++ b/src/cache.py
@@ -8,5 +8,6 @@
 def key(request: Request) -> str:
-    stamp = time.time()
-    return f"{request.method} {request.url} {stamp}"
+    method = request.method.upper()
+    # The same request must give the same key.
+    return f"{method} {request.url}"
 
 
@@ -98,2 +99,2 @@
 class Cache:
-    limit = 100
+    limit = 10_000
"""  # noqa: W293


@pytest.mark.parametrize(("theme", "size"), [("dark", (90, 36)), ("light", (44, 50))])
def test_markdown(snap_compare, theme, size):
    prompt = UserItem("Why is the cache cold?", attachments=(Attachment("src/cache.py"),))
    reply = said(ThinkingBlock("The key looks suspicious."), MARKDOWN)
    assert snap_compare(Host(prompt, reply, theme=f"tiller-{theme}"), terminal_size=size)


@pytest.mark.parametrize("width", [60, 150])
def test_diff(snap_compare, width):
    app = Host(said(call("1", "edit", path="src/cache.py")), result("1", "Edited.", diff=DIFF))
    assert snap_compare(app, terminal_size=(width, 16))


def test_tool_rows(snap_compare):
    app = Host(
        Compacted((UserItem("We fixed the cache."),), 0, 0, False),
        said(call("1", "read", path="src/cache.py"), call("2", "grep", pattern="key", path="src")),
        result("1", "line\n" * 120),
        result("2", "a\nb\nc"),
        said(call("3", "bash", command="pytest -q"), call("4", "bash", command="rm -r build")),
        result("3", "tests/test_cache.py ..\n" * 9 + "1 failed, 17 passed", is_error=True),
        result("4", "The user said no.", is_error=True, outcome="denied"),
        Cancelled("interrupted"),
        Noted("$ git status -s", " M src/cache.py"),
        UserItem("Use make instead", synthetic="steer"),
        said(call("5", "bash", command="make test"), call("6", "write", path="NOTES.md")),
        replay=[
            stream.ToolUse("5", "bash", {"command": "make test"}),
            stream.ToolResultDelta("5", "\x1b[1mcollecting\x1b[0m\n18 tests"),
        ],
    )
    assert snap_compare(app, terminal_size=(80, 32))


def test_find_while_scrolled_up(snap_compare):
    async def find(pilot):
        for _ in range(4):
            pilot.app.transcript.find("request")

    assert snap_compare(Host(said(MARKDOWN)), terminal_size=(80, 14), run_before=find)
