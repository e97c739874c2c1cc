"""What `/mcp` shows."""

from collections.abc import Iterable, Mapping, Sized

from engine.extensions.mcp.catalog import qualified_names
from engine.extensions.mcp.lease import Lease
from engine.protocol.views import Report
from engine.text import one_line, plural

USAGE = "/mcp NAME, /mcp logs NAME, /mcp reconnect NAME or /mcp login NAME"


def overview(labels: Iterable[str], leases: Mapping[str, Lease]) -> Report:
    rows = [(label, _state(leases[label]) if label in leases else "disabled") for label in labels]
    if not rows:
        return Report("No MCP servers. Add one as [mcp.NAME] in config.toml, or in .mcp.json.")
    return Report("MCP servers", rows, hint=f"More: {USAGE}.")


def status(lease: Lease) -> str:
    return f"{lease.label}: {_state(lease)}"


def _state(lease: Lease) -> str:
    catalog = lease.catalog
    offers: dict[str, Sized] = {
        "tool": catalog.tools,
        "prompt": catalog.prompts,
        "resource": catalog.resources,
    }
    facts = [
        "idle until its next use" if lease.state == "idle" else lease.state,
        *(["shared"] if lease.config.shared else []),
        *(plural(len(offered), noun) for noun, offered in offers.items() if offered),
    ]
    return f"{', '.join(facts)}. {lease.problem}".strip()


def details(lease: Lease) -> Report:
    catalog, label = lease.catalog, lease.label
    tools, prompts = qualified_names(label, catalog.tools), qualified_names(label, catalog.prompts)
    rows = [
        *((name, catalog.tools[own].description) for name, own in tools.items()),
        *((f"/{name}", catalog.prompts[own].description) for name, own in prompts.items()),
        *((f"@{label}:{uri}", about) for uri, about in list(catalog.resources.items())[:50]),
    ]
    return Report(status(lease), [(name, one_line(about[:200])) for name, about in rows])


def logs(lease: Lease) -> Report:
    if not (text := lease.masker.mask(lease.log.tail())):
        return Report(f"{lease.label} has logged nothing.")
    return Report(f"The end of {lease.log.path}:", output=text)
