"""A deny rule that is accepted holds. One that could not is refused or named."""

import pytest

from engine.protocol import events as ev
from kit import mcp_server
from kit.sessions import last_text
from kit.steps import ToolCall
from tui.cli import main


@pytest.fixture
def result(chat):
    async def run(rule, tool, **arguments):
        script = [[ToolCall(tool, arguments)], "Ok.", "Ok.", "Ok."]
        run.session = await chat(script, deny=[rule], mode="bypass", interactive=False)
        await run.session.say("go")
        return last_text(run.session.requests[1])

    return run


@pytest.mark.parametrize(
    ("rule", "advice"),
    [("web_serch", "`web_search`"), ("run_terminal", "no tool"), ("git_*", "no tool")],
)
@pytest.mark.parametrize("kind", ["deny", "ask"])
async def test_a_rule_for_no_real_tool_is_named(chat, home, project, capsys, rule, advice, kind):
    files = home / "config.toml", project / ".tiller/config.toml"
    files[1].parent.mkdir()
    for file in files:
        file.write_text(f'[permissions]\n{kind} = [\n  "bash(rm *)",\n  "{rule}",\n]\n')
    session = await chat(["Hi."], trust=True)
    await session.say("go")
    notices = [each.text for each in session.all(ev.SystemNotice) if advice in each.text]
    assert [text.partition(": ")[0] for text in notices] == [f"{file}, line 4" for file in files]
    assert session.items[-1].text == "Hi."
    assert main(["-p", "go", "--deny", rule]) == 2 and advice in capsys.readouterr().err


async def test_every_tool_can_be_denied(chat):
    session = await chat(["Hi."])
    await session.say("go")
    names = [tool["function"]["name"] for tool in session.requests[0].body["tools"]]
    denying = await chat([], deny=[*names, "mcp__later__*", "plugin__*", "*__delete"])
    assert "subagent_resume" in (await denying.run("permissions"))["text"]


@pytest.mark.parametrize("tool", ["subagent", "subagent_start"])
@pytest.mark.parametrize("rule", ["subagent(Shipper)", "Agent(ship*)", "Task", "subagent"])
async def test_a_denied_agent_does_not_start(result, home, rule, tool):
    (home / "agents").mkdir()
    (home / "agents/shipper.md").write_text("---\ndescription: Ships\n---\nShip it.")
    assert "Denied by the rule" in await result(rule, tool, task="Go", agent="SHIPPER")


@pytest.mark.parametrize(
    ("rule", "command", "stopped"),
    [
        ("bash(rm -rf *)", "rm -fr x", True),
        ("bash(rm -rf *)", "rm x -R --force", True),
        ("bash(rm -rf *)", "rm -f x", False),
        ("bash(git push --force *)", "git push nowhere -f", True),
        ("bash(git push --force *)", "git add --force x", False),
    ],
)
async def test_options_count_in_any_order(result, rule, command, stopped):
    assert ("Denied" in await result(rule, "bash", command=command)) == stopped


async def test_a_rule_that_misses_its_servers_tools_is_named(result, home):
    (home / "config.toml").write_text(mcp_server.toml("my_notes"))
    assert "Denied by the rule" in await result("mcp__my.notes__echo", "mcp__my_notes__echo")
    for rule, named in [("mcp__my_notes__ehco", 1), ("mcp__my_note", 1), ("mcp__other__*", 0)]:
        await result(rule, "glob", pattern="*")
        notices = [each.text for each in result.session.all(ev.SystemNotice)]
        assert sum(f"{rule} matches no tool" in text for text in notices) == named


async def test_the_model_hears_that_a_resumed_sessions_server_has_restarted(result, home, chat):
    (home / "config.toml").write_text(mcp_server.toml("notes"))
    assert "restarted" not in await result("write", "mcp__notes__echo")
    await result.session.end()
    call = lambda: [ToolCall("mcp__notes__echo", {})]  # noqa: E731
    later = await chat([call(), call(), "Ok."], resume=result.session.id, interactive=False)
    await later.say("again")
    assert ["restarted" in last_text(request) for request in later.requests[1:]] == [True, False]


async def test_an_agent_lacks_a_barred_tool_that_a_wildcard_grants(result, home):
    (home / "config.toml").write_text(mcp_server.toml("notes"))
    (home / "agents").mkdir()
    front = "description: d\ntools: mcp__notes__*\ndisallowedTools: mcp__notes__echo"
    (home / "agents/a.md").write_text(f"---\n{front}\n---\nLook.")
    await result("write", "subagent", task="Go", agent="a")
    child = result.session.requests[1]
    assert child.mentions("mcp__notes__pid") and not child.mentions("mcp__notes__echo")


@pytest.mark.parametrize(
    ("rule", "command", "stopped"),
    [
        ("edit(data/keep.csv)", "rm -r data", True),
        ("edit(*.csv)", "chmod -R 700 data", True),
        ("edit(data/keep.csv)", "mv data old", True),
        ("read(data/keep.csv)", "mv data open && cat open/keep.csv", True),
        ("read(data/keep.csv)", "ln -s data open && cat open/keep.csv", True),
        ("edit(data/keep.csv)", "touch new && mv new data", False),
        ("edit(*.db)", "rm -r data", False),
    ],
)
async def test_a_files_rule_holds_through_its_folder(result, project, rule, command, stopped):
    (project / "data").mkdir()
    (project / "data/keep.csv").write_text("1")
    assert ("Denied" in await result(rule, "bash", command=command)) == stopped
