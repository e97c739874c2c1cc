"""The rules in force: those of the config, and those that the user saved with "always"."""

from collections.abc import Sequence

from engine.config.choices import choices_path, editing_choices, load_choices
from engine.config.files import BadFile
from engine.config.load import config_path, read_toml
from engine.config.permissions import PermissionsConfig
from engine.errors import UsageError
from engine.git import in_main_checkout
from engine.tools.permissions.rules import Rule, parse_rule
from engine.tools.workspace import Workspace


def _given(text: str, workspace: Workspace, deny: bool) -> Rule:
    """A mistake is named with its line, unless the rule came from a flag."""
    try:
        return parse_rule(text, workspace, deny)
    except UsageError as error:
        if (place := read_toml(config_path()).place_of(text)) == str(config_path()):
            raise
        raise BadFile(f"{place}: {error}") from None


class Rulebook:
    def __init__(self, workspace: Workspace, config: PermissionsConfig) -> None:
        self._workspace = workspace
        self._configured = [_given(text, workspace, deny=False) for text in config.allow]
        self.deny = [_given(text, workspace, deny=True) for text in config.deny]
        self.ask = [_given(text, workspace, deny=True) for text in config.ask]
        # A repository's worktrees share their rules. 0.1.0 saved them for each by itself.
        self._shared, self._own = str(in_main_checkout(workspace.cwd)), str(workspace.cwd)
        self._saved = self._load()

    @property
    def allow(self) -> list[Rule]:
        return self._configured + self._saved

    def remember(self, texts: Sequence[str]) -> None:
        """Allow these in this project from now on. Blocking."""
        self._save(added=texts)

    def forget(self, text: str) -> bool:
        """Drop a remembered rule, if there is one. Blocking."""
        if found := any(rule.text == text for rule in self._load()):
            self._save(dropped=text)
        return found

    def describe(self) -> str:
        groups = {
            "Denied": self.deny,
            "Always asked about": self.ask,
            "Allowed": self._configured,
            "Always allowed in this project": self._saved,
        }
        blocks = [
            "\n".join([f"{title}:", *(f"  {rule.text}" for rule in rules)])
            for title, rules in groups.items()
            if rules
        ]
        return "\n\n".join(blocks) or "No permission rules are set."

    def _load(self) -> list[Rule]:
        try:
            folders = load_choices().get("always_allow", {})
            texts = dict.fromkeys((*folders.get(self._shared, []), *folders.get(self._own, [])))
            return [parse_rule(text, self._workspace, deny=False) for text in texts]
        except (AttributeError, TypeError):
            raise UsageError(
                f"[always_allow] in {choices_path()} must map folders to lists of rules. "
                "Fix or delete that table."
            ) from None

    def _save(self, added: Sequence[str] = (), dropped: str | None = None) -> None:
        with editing_choices() as choices:
            kept = (rule.text for rule in self._load() if rule.text != dropped)
            texts = list(dict.fromkeys((*kept, *added)))
            rules = [parse_rule(text, self._workspace, deny=False) for text in texts]
            folders = choices.setdefault("always_allow", {})
            folders.pop(self._own, None)
            folders[self._shared] = texts
            if not texts:
                del folders[self._shared]
        self._saved = rules
