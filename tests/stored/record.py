"""Has a release store a home folder, then asks it what each session there holds.

    PYTHONPATH=RELEASE/tests RELEASE/.venv/bin/python tests/stored/record.py tests/stored/VERSION

The folder begins with `home/config.toml`, `home/themes/` and `project/`.
"""

import json
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from kit.fake_model import FakeModel
from kit.hosting import Processes, eventually
from kit.steps import Reasoning, Stall, Text, ToolCall

TOP = Path("/tmp/stored-home")
HOME, PROJECT = TOP / "home", TOP / "project"
PORT = 8765
CONVERSATION = ("name", "title", "view", "interrupted", "usage", "cost", "todos", "queue", "loop")
PROMPT = ("id", "kind", "tool", "command", "question", "plan")
replies, ids = [], {}


def call(name, **arguments):
    return [ToolCall(name, arguments)]


@contextmanager
def session(tiller, name, script, *flags):
    """It ends with `kill -9`."""
    replies[:] = script
    peer = tiller.rpc(None, *flags)
    peer.send("rename", name=name)
    yield peer
    peer.query("status")
    ids[name] = peer.id
    peer.process.kill()
    peer.process.wait()


def say(peer, text, until="idle"):
    peer.send("submit", text=text)
    return peer.next(until)


def choose(tiller):
    with session(tiller, "choices", [call("bash", command="mkdir -p always"), "Made."]) as peer:
        peer.send("answer", prompt_id=peer.next("prompt")["request"]["id"], value="y")  # trust
        peer.send("engine_command", id=1, name="login", arg="work")
        peer.send("answer", prompt_id=peer.next("prompt")["request"]["id"], value="stored-key-0123")
        ask = say(peer, "Make a folder", "prompt")["request"]
        peer.send("answer", prompt_id=ask["id"], value="always")
        peer.next("idle")
    replies[:] = ["Noted."]
    window = tiller.window(None, "-c")
    window.shows("Made.")
    for line, saved in (("/theme mine", "mine"), ("/model work/large", "work/large")):
        window.enter(line)
        eventually(lambda: saved in (HOME / "state.toml").read_text())  # noqa: B023
    window.enter("Two lines,\nwith ü and 日本語")
    window.shows("Noted.")
    window.enter("/quit")
    window.wait_exit()


def talk(tiller):
    small = ("--model", "work/small")
    with session(tiller, "ask", [call("bash", command="touch asked")], *small) as peer:
        say(peer, "Touch it", "prompt")
    options = [{"label": "Red"}, {"label": "Blue"}]
    question = call("ask_user", header="Colour", prompt="Which?", options=options)
    with session(tiller, "question", [question]) as peer:
        say(peer, "Paint it", "prompt")
    with session(tiller, "plan", ["1. The plan"], "--mode", "plan") as peer:
        say(peer, "Plan it", "prompt")
    half = [Reasoning("Hm."), Text("Half a reply", size=99), Stall(60)]
    with session(tiller, "half", [half], *small) as peer:
        say(peer, "Go", "text")
        peer.send("steer", text="A steer")
        peer.send("follow_up", text="A follow-up")
        peer.send("set_draft", text="Half typ")
    running = call("bash", command="echo once >> ran; sleep 60")
    with session(tiller, "running", [running], "--mode", "bypass") as peer:
        peer.send("submit", text="Run it")
        eventually((PROJECT / "ran").exists)
    with session(tiller, "interrupted", [half]) as peer:
        say(peer, "Go", "text")
        peer.send("cancel")
        peer.next("idle")
    todos = call("todo_write", todos=[{"content": "Tidy up", "status": "completed"}])
    script = [todos, "Old " * 200, "Middle " * 200, "Last.", "The summary."]
    with session(tiller, "compacted", script, *small) as peer:
        peer.send("set", id=1, setting={"setting": "reasoning_level", "level": "high"})
        for text in ("One", "Two", "Three"):
            say(peer, text)
        peer.send("compact")
        peer.next("compaction_applied")
    with session(tiller, "outside", ["Seen."]) as peer:
        peer.send("run_shell", command="echo plum")
        peer.next("idle")
        peer.send("outside_event", text="The build passed")
        peer.next("done")
    with session(tiller, "fork", ["Forked."], "--resume", "outside", "--fork") as peer:
        say(peer, "Another way")
    script = [call("subagent", task="Look around"), "Nothing here.", "It found nothing."]
    with session(tiller, "subagent", script, *small) as peer:
        say(peer, "Send a scout")
    script = [call("write", path="page", content="Words\n"), "Written.", half]
    with session(tiller, "loop", script, "--mode", "edit", *small) as peer:
        peer.send("start_loop", options={"objective": "Write a page"})
        peer.next("iteration_over")
        eventually(lambda: not replies)
        peer.send("follow_up", text="Mind the title")


def without_wording(value, stored):
    """What a release words afresh as it opens a session, a later one may word otherwise."""
    if isinstance(value, list):
        return [without_wording(each, stored) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        key: without_wording(each, stored)
        for key, each in value.items()
        if key not in ("text", "content", "message", "error", "seconds", "duration_ms")
        or (isinstance(each, str) and json.dumps(each, ensure_ascii=False) in stored)
    }


def shown(tiller, name):
    peer = tiller.rpc(None, "--resume", name)
    snapshot = peer.snapshot
    return {
        "draft": snapshot.get("draft", ""),
        "conversation": pick(snapshot["conversation"], CONVERSATION),
        "prompts": [pick(prompt, PROMPT) for prompt in snapshot["pending_prompts"]],
        "transcript": [entry["payload"] for entry in snapshot["display_tail"]["entries"]],
        "messages": peer.query("messages")[1:],
    }


def pick(fields, names):
    return {name: fields[name] for name in names if name in fields}


def main(folder):
    shutil.copytree(folder / "home", HOME)
    shutil.copytree(folder / "project", PROJECT)
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    os.environ.clear()
    os.environ.update(PATH=path, HOME=str(TOP / "user"), TILLER_HOME=str(HOME), LANG="C.UTF-8")
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    with FakeModel(lambda _: replies.pop(0), PORT), Processes(PROJECT) as tiller:
        choose(tiller)
        talk(tiller)
        passing = shutil.ignore_patterns("cache", "run", "snapshots", "*.lock", ".git*", "hooked")
        for each in (HOME, PROJECT):
            shutil.copytree(each, folder / each.name, ignore=passing, dirs_exist_ok=True)
        stored = "".join(path.read_text() for path in HOME.glob("sessions/*"))
        (folder / "shown").mkdir()
        for name in ids:
            held = without_wording(shown(tiller, name), stored)
            (folder / f"shown/{name}.json").write_text(json.dumps(held, indent=1) + "\n")
    shutil.rmtree(TOP)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
