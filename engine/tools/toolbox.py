"""A session's tools: what the model is offered, whether a call may run, and running it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from engine.config.consent import Consent
from engine.config.permissions import PermissionsConfig
from engine.config.sandbox import SandboxConfig
from engine.errors import TillerError
from engine.masking import Masker
from engine.protocol.items import Attachment, Mode, Question, ToolResult, ToolUseBlock
from engine.tools import secrets
from engine.tools.attachments import load_attachment
from engine.tools.builtin import BUILT_IN
from engine.tools.confining import is_unconfined, with_reach
from engine.tools.jobs.parcel import Parcel
from engine.tools.jobs.table import Jobs
from engine.tools.needs import Need, Reads, Writes, only_reads
from engine.tools.output import NO_OUTPUT, bounded
from engine.tools.permissions.policy import Concern, Policy, read_denial
from engine.tools.permissions.rulebook import Rulebook
from engine.tools.permissions.rules import Rule
from engine.tools.processes import Processes
from engine.tools.registry import Registry
from engine.tools.sandbox.sandbox import Sandbox
from engine.tools.seen import Seen
from engine.tools.tool import Context, Output, Preview, Tool, ToolError
from engine.tools.verdicts import Allow, Ask, Finished, Reject, RunOptions, Verdict
from engine.tools.workspace import Workspace, real

_DIFF_BYTES = 500_000
_REASON_BYTES = 1000
_ERROR_BYTES = 4000
_SUMMARY_CHARS = 120
FILE_TOOLS = ("read", "edit", "write", "apply_patch", "glob", "grep")
_DEFAULT_SANDBOX = SandboxConfig()


class Toolbox:
    def __init__(
        self,
        cwd: Path,
        environ: Mapping[str, str],
        permissions: PermissionsConfig,
        add_dirs: Sequence[Path] = (),
        sandbox: SandboxConfig = _DEFAULT_SANDBOX,
        secret_names: Sequence[str] = (),
        session_id: str = "",
    ) -> None:
        self._workspace = workspace = Workspace(cwd, environ, add_dirs)
        workspace.session_id = session_id
        self.rules = Rulebook(workspace, permissions)
        self.sandbox = Sandbox(workspace, sandbox, secret_names)
        self.masker = masker = Masker(environ, workspace.roots)
        processes = Processes(workspace)
        self.jobs = Jobs(masker, session_id)
        self._context = Context(
            workspace,
            masker,
            processes,
            self._hidden,
            self._asks_first,
            self.sandbox,
            self.jobs,
            self._guards,
        )
        self.parcel: Parcel | None = None  # the jobs that it has given up
        self._arrival: asyncio.Task[None] | None = None
        self.registry = Registry(BUILT_IN)
        self._reviewed: tuple[ToolUseBlock, Sequence[Need]] | None = None  # the latest

    def set_permissions(self, permissions: PermissionsConfig) -> None:
        self.rules = Rulebook(self._workspace, permissions)

    def set_consent(self, consent: Consent) -> None:
        self._workspace.consent = consent

    async def probe_sandbox(self, mode: Mode = "ask") -> bool:
        if mode == "sandbox":
            await asyncio.to_thread(self.sandbox.is_complete)
        return await asyncio.to_thread(self.sandbox.probe)

    def describe_sandbox(self, mode: Mode) -> str:
        """What it allows, for the model. Empty until it has been probed."""
        return self.sandbox.describe(
            strict=mode == "sandbox" and self.sandbox.complete is not False
        )

    async def ready_for_commands(self, strict: bool) -> None:
        """Load the shell's parser and start the sandbox. Otherwise the first command waits."""
        await asyncio.to_thread(self.reach, ToolUseBlock("", "bash", {"command": "true"}))
        await self.sandbox.stand_by(strict)

    @property
    def workspace(self) -> Workspace:
        return self._workspace

    @property
    def read_guards(self) -> list[Rule]:
        return [rule for rule in (*self.rules.deny, *self.rules.ask) if rule.restricts("read")]

    def withholds(self, path: Path) -> bool:
        """Whether a rule keeps this file from reaching the model unasked."""
        return any(self._hidden(each) or self._asks_first(each) for each in {path, real(path)})

    def equivalents(self, call: ToolUseBlock) -> list[ToolUseBlock]:
        """The calls of `edit` and `write` that a patch amounts to."""
        try:
            tool, args = self._parse(call)
            return [ToolUseBlock(call.id, *each) for each in tool.equivalents(args, self._context)]
        except Exception:  # Its review fails too, and says why.
            return []

    def concurrent(self, call: ToolUseBlock) -> bool:
        """Whether the call may run beside its neighbours."""
        return bool((tool := self.registry.get(call.name)) and tool.concurrent)

    def mutates(self, call: ToolUseBlock) -> bool:
        """Whether the call may change files. Of a shell line, only its review can rule that out."""
        needs = self._needs_reviewed(call)
        return not (self.concurrent(call) or (needs is not None and all(map(only_reads, needs))))

    def reach(self, call: ToolUseBlock) -> tuple[list[Path], bool]:
        """The files that the call names for changing, and whether it may change others too."""
        try:
            tool, args = self._parse(call)
            if targets := tool.targets(args, self._context):
                return targets, False
            needs = self._needs_reviewed(call) or tool.needs(args, self._context)
            return [need.path for need in needs if isinstance(need, Writes)], True
        except Exception:  # The call itself fails too, and says why.
            return [], True

    def touched(self, call: ToolUseBlock) -> list[Path]:
        """The files or folders that a call of a file tool names."""
        try:
            tool, args = self._parse(call)
            needs = tool.needs(args, self._context) if tool.name in FILE_TOOLS else ()
            return [real(need.path) for need in needs if isinstance(need, Reads | Writes)]
        except Exception:  # Its review has failed too, and said why.
            return []

    async def review(
        self,
        call: ToolUseBlock,
        mode: Mode,
        *,
        must_ask: str | None = None,
        seen: Seen | None = None,
    ) -> Verdict:
        """`must_ask` is a reason why a human must say yes, whatever allows the call."""
        try:
            return await asyncio.to_thread(self._review, call, mode, must_ask, seen or Seen())
        except Exception as error:
            return Reject(self._explain(error), denied=False)

    async def run(self, call: ToolUseBlock, options: RunOptions) -> Finished:
        try:
            tool, args = self._parse(call := self.registry.understood(call))
            needs = await asyncio.to_thread(self._prepare, call, options)
            context = structs.replace(self._context, needs=needs)
            if options.strict and tool.runs_commands and self.sandbox.complete is not True:
                complete = await asyncio.to_thread(self.sandbox.is_complete)
                options = structs.replace(options, strict=complete)
            writes = tool.runs_commands or any(isinstance(need, Writes) for need in needs)
            async with self.sandbox.unconfined(writes and is_unconfined(options)):
                output = await tool.run(args, context, options)
            if output.content != NO_OUTPUT:  # It may show a secret file that is new.
                await asyncio.to_thread(secrets.look_near, call, (), self._context, output.content)
            if remark := self.registry.remark(call):
                output = structs.replace(output, content=f"{output.content}\n{remark}")
        except Exception as error:  # whatever goes wrong, the call must get its result
            output = Output(self._explain(error), is_error=True)
        result = ToolResult(
            call.id,
            self._presentable(output.content, options.settings.max_tool_output),
            output.is_error,
            output.images,
            output.attachments,
            output.diff and self._presentable(output.diff, _DIFF_BYTES),
            seen=output.seen,
            also_seen=output.also_seen,
        )
        return Finished(result, output.todos)

    async def attach(
        self, attachment: Attachment, refuses_media: Callable[[str], str | None]
    ) -> Attachment:
        """Fill in an attachment that only has a path."""
        if attachment.path is None:
            return attachment
        path = self._workspace.locate(attachment.path)
        try:
            if rule := read_denial(self.rules, path):
                raise ToolError(f"the rule {rule.text} denies reading it.")
            if self._workspace.leads_out(path) and not self._workspace.consent.everything:
                raise ToolError(f"it is a link out of the project. To send it, name {real(path)}.")
            await asyncio.to_thread(self.masker.look, [path])
            return await asyncio.to_thread(
                load_attachment, attachment, path, self._context, refuses_media
            )
        except (TillerError, OSError, ValueError) as error:
            raise TillerError(f"Cannot attach {attachment.path}: {self._explain(error)}") from None

    def pack_jobs(self) -> None:
        """Give up those that run, as `parcel`. Await `jobs_settled` first."""
        if self.jobs.running:
            from engine.tools.jobs.moving import pack

            self.parcel = pack(self._context)

    def unpack_jobs(self, parcel: Parcel) -> None:
        """Before any command has run."""
        from engine.tools.jobs.moving import unpack

        self._arrival = unpack(parcel, self._context)

    async def jobs_settled(self) -> None:
        if self._arrival:
            await asyncio.wait([self._arrival])

    async def aclose(self) -> None:
        await self.jobs_settled()
        kept = any(row.state == "kept" for row in self.jobs.rows())
        await self.jobs.aclose()
        await self._context.processes.aclose()
        await self.sandbox.aclose(keep_scratch=kept)

    def _parse(self, call: ToolUseBlock) -> tuple[Tool[Any], Any]:
        if call.problem:
            raise ToolError(f"The call was not run: {call.problem}")
        tool = self.registry.tool_for(call := self.registry.understood(call))
        return tool, tool.parse(secrets.unmasked_input(call, self._context))

    def _needs_reviewed(self, call: ToolUseBlock) -> Sequence[Need] | None:
        """A call runs straight after its review, so its shell line need not be analysed again."""
        latest = self._reviewed
        return latest[1] if latest and latest[0] == call else None

    def _prepare(self, call: ToolUseBlock, options: RunOptions) -> Sequence[Need]:
        tool, args = self._parse(call)
        needs = self._needs_reviewed(call) or tool.needs(args, self._context)
        self._require_folders(tool, needs)
        secrets.look_near(call, needs, self._context)
        if not options.by_user:  # their own command is never asked about
            secrets.show_keys(needs, self._context)
        return needs

    def _require_folders(self, tool: Tool[Any], needs: Sequence[Need]) -> None:
        named = [need.path for need in needs if isinstance(need, Reads | Writes)]
        for path in [self._workspace.cwd] if tool.runs_commands else named:
            self._workspace.require_root_of(path)

    def _review(self, call: ToolUseBlock, mode: Mode, must_ask: str | None, seen: Seen) -> Verdict:
        tool, args = self._parse(call)
        needs = tool.needs(args, self._context)
        self._require_folders(tool, needs)
        self._reviewed = call, needs
        runs, sandbox = tool.runs_commands, self.sandbox
        lacking = mode == "sandbox" and not sandbox.is_complete()
        if runs and mode == "sandbox" and not lacking:
            from engine.tools.permissions.reach import with_plain_needs

            needs = with_plain_needs(needs, self._workspace, sandbox, tool.starts_commands)
        mode = "ask" if lacking else mode
        policy = Policy(self._workspace, self.rules, mode, tool.name, sandbox, runs)
        # A denial comes before the preview, which would look into a forbidden file.
        concerns = policy.judge(needs, must_ask)
        if isinstance(concerns, Reject):
            return Reject(self._presentable(concerns.reason, _REASON_BYTES))
        if concerns:  # the ask, with its diff, goes to the log
            secrets.look_near(call, needs, self._context)
        preview = tool.preview(args, structs.replace(self._context, seen=seen))
        if isinstance(preview, Question):
            return preview
        if tool.starts_commands:
            preview, concerns = with_reach(preview, concerns, policy, needs)
        if lacking and concerns:
            why = f"{concerns[0].why} The sandbox is not complete here: see tiller doctor."
            concerns[0] = structs.replace(concerns[0], why=why)
        return self._ask(preview, concerns) if concerns else Allow(preview.basis)

    def _ask(self, preview: Preview, concerns: list[Concern]) -> Ask:
        summary = " ".join(self._presentable(preview.summary, _REASON_BYTES).split())
        rules = [concern.rule for concern in concerns if concern.rule]
        return Ask(
            summary if len(summary) <= _SUMMARY_CHARS else summary[: _SUMMARY_CHARS - 1] + "…",
            why=self._reasons(concerns),
            protected_why=self._reasons([each for each in concerns if each.protected]) or None,
            command=preview.command and self.masker.mask(preview.command),
            diff=preview.diff and self._presentable(preview.diff, _DIFF_BYTES),
            # "Always" is only offered if it would stop this very ask from coming back.
            rules=tuple(dict.fromkeys(rules)) if len(rules) == len(concerns) else (),
            basis=preview.basis,
        )

    def _reasons(self, concerns: list[Concern]) -> str:
        reasons = list(dict.fromkeys(concern.why for concern in concerns))
        return self._presentable(" ".join(reasons[:3]), _REASON_BYTES)

    def _guards(self) -> tuple[list[Rule], list[Rule]]:
        return self.rules.deny, self.rules.ask

    def _hidden(self, path: Path) -> bool:
        return any(rule.covers_path("read", path) for rule in self.rules.deny)

    def _asks_first(self, path: Path) -> bool:
        return any(rule.covers_path("read", path) for rule in self.rules.ask)

    def _presentable(self, text: str, limit: int) -> str:
        return bounded(self._context.masker.mask(text), limit)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, TillerError):
            text = str(error)
        elif isinstance(error, OSError) and error.filename:
            text = f"{error.strerror}: {self._workspace.show(Path(error.filename))}"
        elif isinstance(error, OSError | ValueError):  # such as a NUL in a path
            text = f"The call failed: {str(error) or type(error).__name__}"
        else:
            from engine.faults import explain

            text = explain(error)
        return self._presentable(text, _ERROR_BYTES)
