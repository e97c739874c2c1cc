"""Which permission mode a session starts in, and which it offers."""

from engine.log.state import State
from engine.protocol.items import Mode
from engine.session.launch import Launch
from engine.session.parts.project import Project


def starting_mode(launch: Launch, project: Project) -> Mode:
    if named := launch.mode or project.config.mode:
        return named
    lacking = launch.default_mode == "sandbox" and not project.tools.sandbox.may_be_complete
    return "ask" if lacking else launch.default_mode


def cycled(launch: Launch, project: Project, state: State) -> tuple[Mode, ...]:
    """What Shift+Tab goes through."""
    modes: tuple[Mode, ...] = ("ask", "edit", "plan")
    started = starting_mode(launch, project)
    if "sandbox" in (started, state.mode, state.mode_worked_in):
        modes = ("sandbox", "plan", "ask", "edit")
    return modes if started in modes else (*modes, started)


def after_plan(launch: Launch, project: Project, state: State) -> tuple[Mode, ...]:
    """Those that a plan can be carried out in. A plain approval takes the first."""
    started, before = starting_mode(launch, project), state.mode_before_plan
    used = state.mode_worked_in or started
    if started == "plan" and not state.mode_worked_in and before == "ask":
        complete = launch.default_mode == "sandbox" and project.tools.sandbox.may_be_complete
        before = "sandbox" if complete else "ask"
    # Shift+Tab reaches plan mode by way of others, and passing through must grant nothing.
    elif before in ("edit", "sandbox") and used not in (before, "sandbox", "bypass"):
        before = "ask"
    others: list[Mode] = ["sandbox"] if project.tools.sandbox.may_be_complete else []
    return tuple(dict.fromkeys((before, "edit", "ask", *others)))
