"""Rules that miss the server or the plugin that they aim at."""

from collections.abc import Iterator, Sequence

from engine.config.permissions import PermissionsConfig
from engine.tools.permissions.rules import EXTENSION_PREFIXES, whole_tool_rules


def missed_guards(rules: PermissionsConfig, tools: Sequence[str]) -> Iterator[str]:
    guards = whole_tool_rules((*rules.deny, *rules.ask))
    if not (aimed := [rule for rule in guards if rule.tool.startswith(EXTENSION_PREFIXES)]):
        return
    from engine.config.diagnose import near_miss

    owners = {"__".join(name.lower().split("__")[:2]) for name in tools if "__" in name}
    for rule in aimed:
        # One rule may be written for many projects, of which only some have its server.
        owner = near_miss("__".join(rule.tool.split("__")[:2]), owners, cutoff=0.9)
        if owner and not any(map(rule.names, tools)):
            own = ", ".join([name for name in tools if name.lower().startswith(f"{owner}__")][:20])
            yield f"The rule {rule.text} matches no tool. There are: {own}."
