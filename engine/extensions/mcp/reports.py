"""What `/mcp` shows, as Markdown."""

import re
from collections.abc import Iterable, Mapping

from engine.extensions.mcp.catalog import qualified_names
from engine.extensions.mcp.lease import Lease
from engine.masking import Masker
from engine.text import literal

USAGE = "/mcp NAME, /mcp logs NAME, /mcp reconnect NAME or /mcp login NAME"


def overview(labels: Iterable[str], leases: Mapping[str, Lease]) -> str:
    lines = [
        status(leases[label]) if label in leases else f"**{literal(label)}** disabled"
        for label in labels
    ]
    if not lines:
        return "No MCP servers. Add one as `[mcp.NAME]` in `config.toml`, or in `.mcp.json`."
    return "\n".join(["MCP servers", "", *(f"- {line}" for line in lines), "", f"More: {USAGE}."])


def status(lease: Lease) -> str:
    catalog = lease.catalog
    sizes = len(catalog.tools), len(catalog.prompts), len(catalog.resources)
    counts = zip(sizes, ("tool", "prompt", "resource"), strict=True)
    facts = [
        "idle until its next use" if lease.state == "idle" else lease.state,
        *(["shared"] if lease.config.shared else []),
        *(f"{count} {noun}{'s' * (count > 1)}" for count, noun in counts if count),
    ]
    return f"**{literal(lease.label)}** {', '.join(facts)}. {literal(lease.problem)}".strip()


def details(lease: Lease) -> str:
    catalog, label = lease.catalog, lease.label
    tools, prompts = qualified_names(label, catalog.tools), qualified_names(label, catalog.prompts)
    rows = [
        *((name, catalog.tools[own].description) for name, own in tools.items()),
        *((f"/{name}", catalog.prompts[own].description) for name, own in prompts.items()),
        *((f"@{label}:{each.uri}", each.description) for each in catalog.resources[:50]),
    ]
    lines = (f"- **{literal(name)}** {literal(about[:200])}" for name, about in rows)
    return "\n".join([status(lease), "", *lines])


def logs(lease: Lease, masker: Masker) -> str:
    if not (text := masker.mask(lease.log.tail())):
        return f"**{literal(lease.label)}** has logged nothing."
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"The end of {literal(str(lease.log.path))}:\n\n{fence}text\n{text}\n{fence}"
