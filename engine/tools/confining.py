"""From a call's review to the confinement of its command."""

from collections.abc import Sequence

from msgspec import structs

from engine.tools.jobs.job import Job
from engine.tools.needs import Beyond, Need, Reads, Runs, Writes, only_reads
from engine.tools.permissions.policy import Concern, Policy
from engine.tools.permissions.rules import Rule
from engine.tools.processes import Confinement
from engine.tools.sandbox.layout import Grant
from engine.tools.sandbox.telling import LEAVE, refusal
from engine.tools.tool import Context, Preview
from engine.tools.verdicts import RunOptions
from engine.tools.workspace import real

_MOST_NOTES = 3


def is_unconfined(options: RunOptions) -> bool:
    """A yes takes a command out of the sandbox, unless the ask was for less."""
    return options.approved and options.basis not in ("inside", "network")


def with_reach(
    preview: Preview, concerns: list[Concern], policy: Policy, needs: Sequence[Need]
) -> tuple[Preview, list[Concern]]:
    """Settles how far the command will reach, and says so. `basis` carries that to its run."""
    reaches = {concern.reach for concern in concerns}
    asked_to_leave = any(isinstance(need, Beyond) and need.reach == "outside" for need in needs)
    if asked_to_leave or (policy.mode == "sandbox" and "outside" in reaches):
        reach, words = "outside", "outside the sandbox"
    elif policy.wants_network(needs) and (policy.mode == "sandbox" or reaches <= {"network"}):
        reach, words = "network", "in the sandbox, with the network"
    else:
        return structs.replace(
            preview, basis="inside" if policy.mode == "sandbox" else None
        ), concerns
    verb, _, rest = preview.summary.partition(" ")
    if reach == "outside":  # No rule stands in for this yes.
        concerns = [structs.replace(concern, rule=None) for concern in concerns]
    return structs.replace(preview, summary=f"{verb} {words}: {rest}", basis=reach), concerns


async def confine(
    context: Context, options: RunOptions, *, attended: bool
) -> tuple[Grant | None, Confinement | None]:
    """Neither, if the command runs outside. `attended` means that its call waits for its end."""
    from engine.tools.shell import git_lines

    if is_unconfined(options):
        return None, None
    sandbox, needs, strict = context.sandbox, context.needs, options.strict
    # The mode may have changed since the review, which allowed no more than this.
    strict = strict or options.basis == "inside"
    grant = Grant(
        strict,
        network=options.basis == "network" or sandbox.gives_network(strict),
        for_git=attended and git_lines.rewrites(needs),
        rules=_unseen_rules(needs, *context.guards()) if strict else (),
    )
    only_git = grant.for_git and git_lines.only_checks_out(needs)
    confinement = await sandbox.confine(grant, attended=attended, only_git=only_git)
    return grant if confinement else None, confinement


async def outcome(job: Job, output: str, failed: bool, context: Context) -> tuple[list[str], bool]:
    """For a command that has exited: notes on what the sandbox did, and whether it has failed."""
    if not job.grant:
        return [], failed
    # Looking for new repositories means a walk. After other lines it waits for a quiet moment.
    taken_back = await context.sandbox.settle(job.child, search="git" in job.command)
    refused = refusal(output, failed, job.grant)
    notes = [*context.sandbox.take_untold(), *taken_back[:_MOST_NOTES]]
    if taken_back or refused:
        notes.append(refused.note if refused else LEAVE)
    return notes, failed or bool(taken_back or (refused and refused.certain))


def _unseen_rules(needs: Sequence[Need], deny: list[Rule], ask: list[Rule]) -> tuple[Rule, ...]:
    """The rules for files, unless the line's words have shown all that it reads and writes."""
    if all(only_reads(n) or (isinstance(n, Runs) and n.words[0] == "git") for n in needs):
        return ()

    def was_asked(rule: Rule) -> bool:
        named = (need for need in needs if isinstance(need, Reads | Writes))
        return any(
            rule.covers_path("read" if isinstance(need, Reads) else "edit", real(need.path))
            for need in named
        )

    return tuple(rule for rule in (*deny, *(r for r in ask if not was_asked(r))) if rule.paths)
