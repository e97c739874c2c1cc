"""Files as people save them, in folders with accents and spaces, through the real command."""

import subprocess

import pytest

from kit.sessions import MODEL, TILLER
from kit.steps import ToolCall

CONFIG = 'mode = "Bypass"\n[permissions]\ndeny = ["Read(café notes/**)"]\n'
FILES = {
    "AGENTS.md": "# Rules\nAnswer à la carte.\n",
    ".tiller/skills/mise en place/SKILL.md": "---\nDescription: Préparer\n---\nChop first.\n",
    ".tiller/commands/résumé.md": "---\ndescription: Sum up\n---\nSum up $ARGUMENTS briefly.\n",
    ".mcp.json": '{"mcpServers": {\n"é": {"type": "STDIO", "command": "${UNSET_É}"}}}\n',
    "café notes/a.txt": "Private.\n",
}
WAYS = {
    "plain": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "loose": lambda text: "\n" + text.replace("\n", "\n\n").rstrip(),
}


@pytest.fixture
def tiller(tmp_path, monkeypatch):
    home, project = tmp_path / "ma maison é", tmp_path / "mon projet é"
    monkeypatch.setenv("TILLER_HOME", str(home))

    def run(server, config, files, *flags, stdin=""):
        for path, text in {home / "config.toml": config, **files}.items():
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_bytes(text.encode())
        project.mkdir(exist_ok=True)
        argv = [TILLER, "-m", MODEL, "--base-url", server.url, "--trust", *flags]
        return subprocess.run(argv, cwd=project, input=stdin.encode(), capture_output=True)

    return run


@pytest.mark.parametrize("way", WAYS)
def test_a_whole_set_up_works_however_it_was_saved(tiller, serve, way):
    saved = WAYS[way]
    calls = [
        ToolCall("load_skill", {"skill": "mise-en-place"}),
        ToolCall("read", {"path": "café notes/a.txt"}),
    ]
    server, files = serve([calls, "Done."]), {name: saved(text) for name, text in FILES.items()}
    done = tiller(server, saved(CONFIG), files, "--plain", stdin=saved("/résumé ça\n"))
    for text in ("Answer à la carte.", "Préparer", "Chop first.", "Sum up ça briefly.", "Denied"):
        assert server.requests[-1].mentions(text), text
    assert not any(map(server.requests[-1].mentions, ("\ufeff", r"\r", "Private.")))
    assert "UNSET_É is not set" in (done.stdout + done.stderr).decode()


def test_a_malformed_rule_is_named_with_its_line(tiller, serve):
    done = tiller(serve([]), '[permissions]\ndeny = [\n"bash(rm",\n]', {}, "-p", "Hello")
    assert "config.toml, line 3: The permission rule 'bash(rm'" in done.stderr.decode()
    done = tiller(serve([]), "", {}, "--allow", "bash(rm", "-p", "Hello")
    assert done.stderr.decode().startswith("tiller: The permission rule")
