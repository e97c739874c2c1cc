"""The flags that a session was started with. Like its mode, they are in its log, and last.

The flags of a later start add rules and folders, and replace a limit or the appended prompt.
"""

import dataclasses
import shlex
from collections.abc import Iterable

from msgspec.structs import replace

from engine.protocol.entries import Terms
from engine.session.launch import Launch, Limits
from engine.session.session import Session


def merged(launch: Launch, stored: Terms) -> Terms:
    def both(kept: Iterable[str], given: Iterable[object]) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*kept, *map(str, given))))

    if launch.inherits and stored == Terms():
        stored = launch.inherits
    terms = replace(
        stored,
        allow=both(stored.allow, launch.allow),
        deny=both(stored.deny, launch.deny),
        add_dirs=both(stored.add_dirs, launch.add_dirs),
    )
    if launch.append_system_prompt is not None:
        terms = replace(terms, append_system_prompt=launch.append_system_prompt)
    if launch.tools is not None:
        terms = replace(terms, tools=tuple(launch.tools))
    limits = launch.limits
    if limits.max_requests is not None and limits.lasting:
        terms = replace(terms, max_requests=limits.max_requests)
    if limits.max_cost is not None and limits.lasting and not limits.lifted_by_attaching:
        terms = replace(terms, max_cost=limits.max_cost, spent=limits.spent)
    return terms


def limits(launch: Launch, terms: Terms) -> Limits:
    """The stored ones, where the launch gives none."""
    limits = launch.limits
    if limits.max_cost is None:
        limits = dataclasses.replace(limits, max_cost=terms.max_cost, spent=terms.spent)
    if limits.max_requests is None:
        limits = dataclasses.replace(limits, max_requests=terms.max_requests)
    return limits


def save(session: Session, terms: Terms) -> None:
    # A fork repeats them, since what its parent spent is not in its own log.
    if terms != session.state.terms or (session.log.parent_id and terms.max_cost is not None):
        session.log.append(terms, lazily=True)


def forget(session: Session, rule: str) -> bool:
    """Drop a flag's rule, or the guards of the skill or command of that name."""

    def without(rules: Iterable[str]) -> tuple[str, ...]:
        return tuple(each for each in rules if each.strip() != rule)

    before = session.state.terms
    name = rule.lstrip("/").lower()
    terms = replace(
        before,
        allow=without(before.allow),
        deny=without(before.deny),
        unchecked=tuple(each for each in before.unchecked if each.owner != name),
        in_use=tuple(each for each in before.in_use if each != f"skill:{name}"),
    )
    if terms == before:
        return False
    save(session, terms)
    session.project.set_terms(terms)
    return True


def tell_kept(session: Session) -> None:
    """Name what holds although the flags of this start do not say so."""
    given = _as_flags(merged(session.launch, Terms()))
    if kept := [flag for flag in _as_flags(session.state.terms) if flag not in given]:
        session.notice(f"This session keeps what it was started with: {' '.join(kept)}")


def _as_flags(terms: Terms) -> list[str]:
    values = {
        "--deny": terms.deny,
        "--allow": terms.allow,
        "--add-dir": terms.add_dirs,
        "--max-turns": [str(terms.max_requests)] if terms.max_requests else (),
        "--max-cost": [f"{terms.max_cost:g}"] if terms.max_cost else (),
    }
    flags = [f"{flag} {shlex.quote(value)}" for flag, given in values.items() for value in given]
    return flags + ["--append-system-prompt"] * bool(terms.append_system_prompt)
