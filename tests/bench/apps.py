"""How to configure and launch each app against the fake server.

Apps keep their defaults, except for update checks, telemetry and downloads, which are off, and
the context window, which is large enough that no app compacts.
"""

import json
import os
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kit.fake_model import MODEL
from kit.steps import ToolCall

CONTEXT = 2_000_000


@dataclass(frozen=True)
class Setup:
    home: Path
    folder: Path  # the working directory
    url: str
    ask: bool  # ask before running shell commands, instead of allowing everything
    bulk: bool  # this session only builds a history and is not measured
    model: str = MODEL
    context: int = CONTEXT
    model_settings: str = ""  # more lines for the model's table in Tiller's config


def _write(path: Path, content: str | dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


class App(ABC):
    name: str
    executable: str
    versions = ""  # a pattern that the version must start with
    shell_tool = "bash"
    permission_prompt: str | None = None  # a pattern on screen while it asks; None: it never asks
    folded_call: str | None = None  # a pattern for a tool row that does not show its command
    cancel_presses = 1  # how many times Esc is needed
    continue_args: tuple[str, ...] = ("--continue",)
    headless_args: tuple[str, ...] = ("-p",)  # the prompt follows

    @abstractmethod
    def configure(self, setup: Setup) -> dict[str, str]:
        """Write the config files and return the environment variables to add."""

    def args(self, setup: Setup) -> list[str]:
        return []

    def shell_call(self, command: str, *, ask: bool = False) -> ToolCall:
        return ToolCall(self.shell_tool, {"command": command})

    def candidates(self) -> list[str]:
        """Every executable of this name on PEERS_BIN, then on PATH."""
        folders = [*os.environ.get("PEERS_BIN", "").split(os.pathsep), *os.get_exec_path()]
        found = (shutil.which(self.executable, path=folder) for folder in folders if folder)
        return [os.path.abspath(path) for path in found if path]


class Tiller(App):
    name = executable = "tiller"
    permission_prompt = r"(?i)\b(allow|approve|deny)\b"

    def configure(self, setup: Setup) -> dict[str, str]:
        config = f'[models."openai-chat/{setup.model}"]\ncontext_window = {setup.context}\n'
        _write(setup.home / "tiller/config.toml", config + setup.model_settings)
        return {"TILLER_HOME": str(setup.home / "tiller"), "OPENAI_API_KEY": "x"}

    def args(self, setup: Setup) -> list[str]:
        mode = ["--mode", "ask" if setup.ask else "bypass"]
        return ["--model", f"openai-chat/{setup.model}", "--base-url", setup.url, *mode]


class Claude(App):
    name = executable = "claude"
    key = "dummy-key-for-a-race-0123456789"
    shell_tool = "Bash"
    permission_prompt = "Do you want to proceed"
    folded_call = r"(?:Running|Ran) \d+ shell command"

    def configure(self, setup: Setup) -> dict[str, str]:
        # The app keeps its own state in this file too, so add to it.
        path = setup.home / ".claude.json"
        state = json.loads(path.read_text()) if path.exists() else {}
        state["hasCompletedOnboarding"] = True
        state["customApiKeyResponses"] = {"approved": [self.key[-20:]], "rejected": []}
        project = state.setdefault("projects", {}).setdefault(str(setup.folder), {})
        project["hasTrustDialogAccepted"] = True
        _write(path, state)
        settings = {
            "autoCompactEnabled": False,
            # Its own extra requests carry tools, so the race would take them for turns.
            "promptSuggestionEnabled": False,
            "awaySummaryEnabled": False,
            "permissions": {"allow": [] if setup.ask else ["Bash", "Edit", "Write"]},
        }
        _write(setup.home / ".claude/settings.json", settings)
        return {
            "ANTHROPIC_BASE_URL": setup.url.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": self.key,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            # With only the `tui` setting, it falls back to its inline UI after an early kill -9.
            "CLAUDE_CODE_NO_FLICKER": "1",
        }

    def args(self, setup: Setup) -> list[str]:
        # Allow rules stand in for bypass mode, which the app refuses to root.
        return ["--permission-mode", "default" if setup.ask else "acceptEdits"]


class Codex(App):
    name = executable = "codex"
    shell_tool = "exec_command"
    permission_prompt = "Would you like to run"
    continue_args = ("resume", "--last")
    headless_args = ("exec", "--skip-git-repo-check")

    def configure(self, setup: Setup) -> dict[str, str]:
        config = f"""
            model = "{MODEL}"
            model_provider = "fake"
            model_context_window = {CONTEXT}
            approval_policy = "{"on-request" if setup.ask else "never"}"
            sandbox_mode = "{"read-only" if setup.ask else "danger-full-access"}"
            check_for_update_on_startup = false
            web_search = "disabled"
            analytics.enabled = false
            feedback.enabled = false
            otel.metrics_exporter = "none"
            [features]
            apps = false
            plugins = false
            remote_plugin = false
            in_app_updates = false
            api_key_model_discovery = false
            [model_providers.fake]
            name = "fake"
            base_url = "{setup.url}"
            env_key = "FAKE_API_KEY"
            wire_api = "responses"
            [projects."{setup.folder}"]
            trust_level = "trusted"
        """
        _write(setup.home / ".codex/config.toml", config)
        daemon = {"updater": {"autoUpdateEnabled": False}}
        _write(setup.home / ".codex/app-server-daemon/settings.json", daemon)
        return {"FAKE_API_KEY": "x"}

    def shell_call(self, command: str, *, ask: bool = False) -> ToolCall:
        # Codex only asks when the model requests to leave the sandbox.
        escalate = {"sandbox_permissions": "require_escalated", "justification": "Needed."}
        arguments = {"cmd": command, "yield_time_ms": 30_000, **(escalate if ask else {})}
        return ToolCall(self.shell_tool, arguments)


class Pi(App):
    name = executable = "pi"

    def configure(self, setup: Setup) -> dict[str, str]:
        models = [{"id": setup.model, "contextWindow": setup.context}]
        fake = {"baseUrl": setup.url, "api": "openai-completions", "apiKey": "x", "models": models}
        _write(setup.home / ".pi/agent/models.json", {"providers": {"fake": fake}})
        return {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}

    def args(self, setup: Setup) -> list[str]:
        return ["--provider", "fake", "--model", setup.model]


APPS: dict[str, App] = {app.name: app for app in (Tiller(), Claude(), Codex(), Pi())}
