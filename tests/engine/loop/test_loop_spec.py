import re
import subprocess
from pathlib import Path

import pytest

from engine.config.loop import LoopConfig
from engine.errors import UsageError
from engine.loop.routing import backend_for, matches, route
from engine.loop.spec import make_spec
from engine.protocol.loop import Backend, LoopOptions, Signal
from engine.worktrees.making import enter_worktree

RALPH = """
cli:
  backend: claude
event_loop:
  max_iterations: 7
  starting_event: build.task
  checkpoint_interval: 5
memories:
  enabled: true
hats:
  builder:
    name: Builder
    triggers: ["build.task"]
    timeout: 3
    instructions: |
      Build it.
      Then ralph emit build.done
"""


def spec_in(folder, trusted=False, **options):
    return make_spec(folder, LoopOptions(**options), LoopConfig(), trusted=trusted)


@pytest.mark.parametrize(
    "dress", [str, lambda text: "\ufeff\r\n\r\n" + text.replace("\n", "\r\n") + "\r\n\r\n"]
)
def test_ralphs_files_are_read_however_they_were_saved(project, dress):
    (project / "ralph.yml").write_bytes(dress(RALPH).encode())
    (project / "PROMPT.md").write_bytes(dress("One\nTwo\n").encode())
    spec, notices = spec_in(project)
    assert (spec.objective, spec.max_iterations, spec.backend) == ("One\nTwo", 7, None)
    assert spec.hats[1].instructions == "Build it.\nThen tiller emit build.done\n"
    ignored = {notice.split("`")[1] for notice in notices}
    assert ignored == {
        "cli.backend",
        "event_loop.checkpoint_interval",
        "memories",
        "hats.builder.timeout",
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ralph.yml", "cli: {backend: custom, command: agent, args: [-n, 1], prompt_flag: -p}"),
        ("ralph.yml", "hats: {a: {backend: {command: agent}}}"),
        ("loop.toml", 'check = "make"'),
        ("loop.toml", 'prompt_file = "../secret"'),
    ],
)
def test_a_found_file_needs_a_yes_to_run_or_send_anything(project, name, text):
    for path in (project / "PROMPT.md", project.parent / "secret"):
        path.write_text("Go")
    (project / name).write_text(text)
    with pytest.raises(UsageError, match="--trust"):
        spec_in(project)
    assert spec_in(project, trusted=True) == spec_in(project, config=name)


DRESSES = [
    str,
    str.rstrip,
    lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n",
]


@pytest.mark.parametrize("dress", DRESSES)
@pytest.mark.parametrize(
    ("name", "text", "line", "words"),
    [
        ("ralph.yml", "hats:\n  a: {triggers: [x]}\n  b: {triggers: [X]}\n", 3, "both take"),
        ("ralph.yml", "hats:\n  a:\n    Triggers: [task.start]\n", 3, "coordinator"),
        ("ralph.yml", "hats:\n  a:\n    triggers: a.b\n", 3, "must be a list"),
        ("ralph.yml", "hats:\n  a:\n    triggers:\n      - a\n      - 1\n", 5, "each entry"),
        ("ralph.yml", "\nhats: [a]\n", 2, "mapping"),
        ("ralph.yml", f"# {'é🙂' * 9}\nhats: [a]\n#\n#\n", 2, "mapping"),
        ("ralph.yml", f"# {'é🙂' * 9}\nhats: \0\n#\n#\n", 2, "not valid YAML"),
        ("ralph.yml", "\nhats: *none\n", 2, "undefined alias 'none'"),
        ("ralph.yml", "\nhats: !!python/name:os.system\n", 2, "not valid YAML"),
        ("ralph.yml", "\nhats: {\n", 2, "not valid YAML"),
        ("ralph.yml", "hats:\n\ta: 1\n", 2, "not valid YAML"),
        ("ralph.yml", "hats:\n  a: \0\n", 2, "not valid YAML"),
        ("ralph.yml", "event_loop:\n\n  max_iterations: many\n", 3, "a whole number"),
        ("ralph.yml", "event_loop:\n  max_iterations: 0\n", 2, "max_iterations"),
        ("ralph.yml", "event_loop:\n  completion_promise: ' '\n", 2, "one line"),
        ("ralph.yml", "cli:\n  command: x\n  prompt_mode: stdn\n", 3, "Did you mean `stdin`"),
        ("ralph.yml", "cli:\n  command: x\n  args: [[1]]\n", 3, "args"),
        ("loop.toml", "[hats.a]\n\ntrigers = []\n", 3, "Did you mean `triggers`"),
        ("loop.toml", "[hats.a]\ntriggers = ['a b']\n", 2, "one word"),
        ("loop.toml", "[hats.a]\nbackend = 'x'\n", 2, "no backend"),
        ("loop.toml", "\n[hats.ralph]\n", 2, "Rename"),
        ("loop.toml", "\n[hats.a\n", 2, "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(project, dress, name, text, line, words):
    (project / name).write_bytes(dress(text).encode())
    with pytest.raises(UsageError, match=rf"(?=.*{name}.*line {line}\b).*{words}"):
        spec_in(project, objective="Go")


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        pytest.param("ralph.yml", b"[" * 50_000, "nested", id="deep"),
        pytest.param("ralph.yml", b"#" * 1_000_001, "bytes", id="large"),
        ("ralph.yml", b"a: !!bool x", "does not fit"),
        ("ralph.yml", b"a: !!timestamp x", "does not fit"),
        ("ralph.yml", b"just words", "top level"),
        ("PROMPT.md", b"Go\ncaf\xe9", "line 2: not UTF-8"),
        ("PROMPT.md", b"\xef\xbb\xbf\r\n", "no objective"),
    ],
)
def test_the_wrong_file_is_refused(project, name, data, words):
    (project / name).write_bytes(data)
    with pytest.raises(UsageError, match=words):
        spec_in(project)


@pytest.mark.parametrize("dress", DRESSES)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "Loop.toml",
            'starting_event = "draft.go"\nprompt_file = "à faire.md"\nbackend = "AGENT"\n\n'
            '[backends.agent]\ncommand = ["é x"]\nprompt_mode = "STDIN"\n\n'
            '[hats.w]\ntriggers = ["Draft.Go"]\ninstructions = """\nOne\nTwo"""\n',
        ),
        (
            "Ralph.YML",
            "event_loop:\n  starting_event: draft.go\n  Prompt_File: à faire.md\n\n"
            "cli: {Command: é x, prompt_mode: STDIN}\n"
            "hats:\n  w:\n    triggers: [Draft.Go]\n    instructions: |-\n      One\n      Two\n",
        ),
    ],
)
def test_letter_case_accents_and_spaces_do_not_matter(project, dress, name, text):
    (folder := project / "mon café").mkdir()
    (folder / name).write_bytes(dress(text).encode())
    (folder / "à faire.md").write_bytes(dress("Écris\nbien\n").encode())
    spec, notices = spec_in(folder, trusted=True)
    hat = route(spec, Signal(spec.starting_event))
    assert (spec.objective, hat.instructions, notices) == ("Écris\nbien", "One\nTwo", [])
    assert backend_for(spec, hat)[1] == Backend(command=("é x",), prompt_mode="stdin")


def test_a_misspelt_key_of_ralphs_gets_a_suggestion(project):
    (project / "ralph.yml").write_text("event_loop:\n  max_iteratons: 3")
    (notice,) = spec_in(project, objective="Go")[1]
    assert notice.startswith("ralph.yml, line 2") and notice.endswith("mean `max_iterations`?")


def test_the_guides_example_is_a_valid_loop(project):
    guide = (Path(__file__).parents[3] / "docs" / "loop.md").read_text()
    (project / "loop.toml").write_text(re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1])
    spec, notices = spec_in(project, objective="Go")
    assert (route(spec, Signal(spec.starting_event)).id, notices) == ("writer", [])


@pytest.mark.parametrize("preset", ["build", "FIX"])
def test_a_preset_starts_at_one_of_its_hats(project, preset):
    spec, _ = spec_in(project, objective="Go", preset=preset)
    assert spec.starting_event in spec.hats[1].triggers


def test_a_star_is_one_segment():
    assert matches("a.*", "a.b") and not matches("a.*", "a.b.c") and not matches("a.*", "a")


def test_a_worktree_is_made_once_and_finds_the_uncommitted_objective(project):
    with pytest.raises(UsageError, match="git repository"):
        enter_worktree(project, "one")
    script = "git init -q; git -c user.name=t -c user.email=t@t commit -q --allow-empty -m first"
    subprocess.run(script, shell=True, cwd=project, check=True)
    (project / "PROMPT.md").write_text("Go")
    tree = enter_worktree(project, "one")
    assert tree == enter_worktree(project, "one") != enter_worktree(project, None)
    assert spec_in(tree)[0].objective == "Go"
    assert subprocess.check_output(["git", "status", "-s"], cwd=project) == b"?? PROMPT.md\n"
    with pytest.raises(UsageError, match="cannot name"):
        enter_worktree(project, "../out")
