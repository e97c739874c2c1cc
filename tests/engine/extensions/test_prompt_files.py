import pytest

from engine.config.permissions import PermissionsConfig
from engine.extensions.setup import load_setup
from engine.extensions.skills import MAX_LISTING_CHARS, Skill, SkillTool, as_loaded
from engine.protocol.items import ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.toolbox import Toolbox
from engine.tools.verdicts import Ask, Reject, RunOptions

SKILL = "---\nname: pdf\ndescription: >\n  Fill in\n  forms\n---\nUse qpdf on $ARGUMENTS.\n"


@pytest.fixture
def load(project, environ):
    return lambda: load_setup(project, environ, trust=True)


@pytest.mark.parametrize(
    "text",
    [
        SKILL,
        SKILL.replace("\n", "\r\n"),
        "\ufeff" + SKILL,
        "\n\n" + SKILL,
        SKILL.replace("name: pdf", "Name: PDF"),
    ],
)
def test_a_skill_reads_the_same_however_it_was_saved(project, put, load, text):
    path = put(project / ".agents/skills/other/skill.md", text)
    skill = load().skills["pdf"]
    assert skill.description == "Fill in forms"
    assert skill.body("a.pdf").endswith(f"{path.parent}\n\nUse qpdf on a.pdf.")


@pytest.mark.parametrize(
    "text",
    [
        "---\nname: [\n---\n",
        "---\nname: x\n",
        "---\n- a\n---\n",
        "---\nname: ../x\n---\n",
        "---\n[a]: b\n---\n",
        "---\nname: \x01\n---\n",
        "---\ndisable-model-invocation: maybe\n---\n",
        "---\na: &a [x]\nb: [*a, *a]\n---\n",
        pytest.param("---\na: " + "[" * 9000 + "\n---\n", id="deep"),
        pytest.param("x" * 300_000, id="long"),
        b"\xff\xfe",
    ],
)
def test_one_bad_file_is_named_and_the_rest_load(project, put, load, text):
    bad = put(project / ".claude/skills/bad/SKILL.md", text)
    put(project / ".claude/skills/pdf/SKILL.md", SKILL)
    setup = load()
    assert list(setup.skills) == ["pdf"]
    assert len(setup.warnings) == 1 and str(bad) in setup.warnings[0]


def test_the_project_wins_a_clash_and_a_new_file_is_noticed(project, user, put, load):
    put(user / ".claude/skills/a/SKILL.md", "home")
    setup = load()
    put(project / ".tiller/skills/a/SKILL.md", "project")
    assert setup.stale()
    assert (setup.skills["a"].text, load().skills["a"].text) == ("home", "project")


async def test_the_model_sees_a_skill_only_once_it_loads_it(project, environ, put, load):
    put(project / ".claude/skills/pdf/SKILL.md", SKILL)
    put(project / ".claude/skills/ship/SKILL.md", "---\ndisable-model-invocation: True\n---\nGo")
    tool = SkillTool(load().skills)
    assert "pdf: Fill in forms" in tool.description
    assert "qpdf" not in tool.description and "ship" not in tool.description
    tools = Toolbox(project, environ, PermissionsConfig())
    tools.registry.add(tool)
    pdf, ship = (ToolUseBlock("1", "load_skill", {"skill": name}) for name in ("PDF", "ship"))
    assert not isinstance(await tools.review(pdf, "plan"), Ask | Reject)
    options = RunOptions(Settings(), lambda _: None)
    assert "qpdf" in (await tools.run(pdf, options)).result.content
    assert (await tools.run(ship, options)).result.is_error


@pytest.mark.parametrize("count", [100, 5000])
def test_the_listing_is_bounded(project, count):
    skills = {f"s{n:04}": Skill(f"s{n:04}", "word " * 200, project) for n in range(count)}
    description = SkillTool(skills).description
    assert len(description) < MAX_LISTING_CHARS + 200 and "s0099" in description


def test_a_typed_skill_is_an_answered_call(project):
    skill = Skill("a", "", project, "echo $1 $2")
    asked, answered = as_loaded(skill, skill.body("one"))
    assert (asked.calls[0].name, asked.calls[0].input) == ("load_skill", {"skill": "a"})
    assert answered.results[0].tool_use_id == asked.calls[0].id
    assert answered.results[0].content.endswith("echo one $2")


@pytest.mark.parametrize(
    ("template", "arg", "expected"),
    [
        ("Fix $ARGUMENTS", r"$1 \1", r"Fix $1 \1"),
        ("$2|$1|$3|$ARGUMENTS[0]", '"a b" #4', "#4|a b|$3|a b"),
        ("awk '{print $5}'", "the logs", "awk '{print $5}'\n\nthe logs"),
        (r"$0 costs \$1", "tea cake", "tea costs $1"),
        ("$1 for $100 or $2.50", "don't go", "don't for $100 or $2.50"),
        ("Review.", "main.py", "Review.\n\nmain.py"),
    ],
)
def test_arguments(project, template, arg, expected):
    assert Skill("c", "", project, template, is_command=True).body(arg) == expected


def test_a_command_written_for_claude_code(project, put, load):
    front = "description: Use when: ready\nargument-hint: [pr] [who]\nallowed-tools: Bash(git:*)"
    put(project / ".claude/commands/git/Ship.md", f"---\n{front}\n---\nSee !`touch ran` for $1")
    setup = load()
    command = setup.commands["git:ship"]
    assert (command.description, command.hint) == ("Use when: ready", "[pr] [who]")
    assert [piece.shell for piece in command.pieces("!`touch typed`") if piece.shell] == [
        "touch ran"
    ]
    assert "bash(git *)" in command.lends and not setup.warnings


@pytest.mark.parametrize(
    ("front", "model", "tools"),
    [
        ("model: sonnet", None, None),
        ("model: local/x\ntools: Read, Grep, mcp__a__b", "local/x", ("read", "grep", "mcp__a__b")),
        ("tools: [Edit, WebFetch]\ndisallowedTools: Edit", None, ("web_fetch",)),
        ("tools: Bash(git log, git diff), NotebookEdit", None, ()),
        ("tools: []", None, ()),
    ],
)
def test_agents(user, put, load, front, model, tools):
    put(user / ".claude/agents/x.md", f"---\nname: critic\n{front}\n---\nCriticise.")
    agent = load().agents["critic"]
    assert (agent.prompt, agent.model, agent.tools) == ("Criticise.", model, tools)
