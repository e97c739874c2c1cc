"""Commands, from their arrival to their one answer.

A handler is a coroutine that the inbox drives by hand. It can await only `Elsewhere`, which ends
the step, so that the actor cannot come to wait for anything but its log.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from engine.client.link import answered_id
from engine.errors import TillerError
from engine.faults import explain
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.base import tag_of
from engine.session.audience import HOST
from engine.session.step import Elsewhere, Handling, JobGroup, Refused, Step
from engine.session.turn import messages

_HAVE_REPLIES = (c.Query, c.EngineCommand, c.PluginCommand, c.Set, c.Resume)
_NEED_NOT_WAIT = (c.Attach, c.Resync, c.Answer)
_LOOKING_AROUND = (c.Query, c.EngineCommand, c.SetDraft, c.BufferText)


@dataclass(eq=False)
class _Letter:
    command: c.Command | None  # None for the session's own chores
    sender: int = HOST
    allowed: bool = False  # it has been judged already, and acted on


class Inbox:
    def __init__(self, step: Step, obey: Callable[[c.Command, int], Handling[None]]) -> None:
        self._step, self._obey = step, obey
        self._unread: deque[_Letter] = deque()
        self._waiting: dict[_Letter, tuple[Handling[None], Elsewhere[Any], JobGroup]] = {}
        self._handled: list[_Letter] = []  # in this step
        self._owed: list[_Letter] = []  # handled, and a job or a dialog is to reply

    @property
    def free(self) -> bool:
        return not self._waiting

    @property
    def cancel_due(self) -> bool:
        return any(isinstance(each.command, c.Cancel) for each in self._unread)

    @property
    def ending(self) -> c.End | None:
        commands = (each.command for each in (*self._handled, *self._waiting))
        return next((each for each in commands if isinstance(each, c.End)), None)

    def receive(self, command: c.Command, sender: int) -> bool:
        """True for a cancel that acts at once, ahead of the mailbox. It is not judged again."""
        urgent = isinstance(command, c.Cancel) and not self._step.audience.refusal(command, sender)
        self._unread.append(_Letter(command, sender, urgent))
        self._step.mailbox.put_nowait(self._open_next)
        for letter in self._waiting:
            self._cancel_if_due(letter)
        return urgent

    def perform(self, chore: Handling[None]) -> None:
        self._drive(_Letter(None), chore, chore.send, None)

    def committed(self) -> None:
        self._handled.clear()
        self._owed = self._still_owed()

    def refuse_owed(self) -> None:
        """The session that was to reply has been left."""
        for letter in self._still_owed():
            self._refuse(letter, Refused("The session was left before it answered.", "cancelled"))

    def refuse_unsaved(self, error: TillerError) -> None:
        """Those of a step that has failed, and those that were still under way."""
        for letter in dict.fromkeys((*self._handled, *self._waiting, *self._owed)):
            match letter.command:
                case None | c.Detach(id=None) | c.End(id=None):
                    pass
                case c.Detach(id=id) if id is not None:  # Leaving needs nothing from the log.
                    self._step.tell(letter.sender, ev.CommandDone(id))
                case _:
                    self._refuse(letter, error)
        self.close()
        self._wake()

    def refuse_unread(self, reason: c.EndReason) -> None:
        moving = TillerError(
            "The session was moving to another process. Send that again.", "moving"
        )
        error = (
            moving if reason == "handed_over" else TillerError("The session has ended.", "ended")
        )
        for letter in (*self._still_owed(), *self._waiting, *self._unread):
            command = letter.command
            if command and (command.id is not None or messages.carried(command).text):
                self._refuse(letter, error)

    def close(self) -> None:
        while self._waiting:
            handling, _, jobs = self._waiting.popitem()[1]
            jobs.close()
            handling.close()

    def _still_owed(self) -> list[_Letter]:
        return [
            letter
            for letter in self._owed
            if letter.command
            and all(answered_id(e, letter.sender) != letter.command.id for e in self._step.events)
        ]

    def _open_next(self) -> None:
        if not (letter := self._next()):
            return
        self._unread.remove(letter)
        assert letter.command
        self._step.trace.write("command", tag_of(letter.command))
        if not letter.allowed and (
            reason := self._step.audience.refusal(letter.command, letter.sender)
        ):
            self._refuse(letter, Refused(reason, "not_owner"))
        else:
            handling = self._obey(letter.command, letter.sender)
            self._drive(letter, handling, handling.send, None)

    def _next(self) -> _Letter | None:
        """Commands keep their order. A few pass one that can be cancelled, as it may take long."""
        if not self._waiting:
            return self._unread[0] if self._unread else None
        waits = [wait for _, wait, _ in self._waiting.values()]
        if not all(wait.on_cancel for wait in waits):
            return None
        long = all(wait.may_take_minutes for wait in waits)
        passing = (*_NEED_NOT_WAIT, *_LOOKING_AROUND) if long else _NEED_NOT_WAIT
        joining = {each.sender for each in self._unread if isinstance(each.command, c.Attach)}
        return next(
            (
                each
                for each in self._unread
                if isinstance(each.command, c.Attach)
                or (isinstance(each.command, passing) and each.sender not in joining)
            ),
            None,
        )

    def _drive(
        self, letter: _Letter, handling: Handling[None], resume: Callable[[Any], Any], value: object
    ) -> None:
        if waited := self._waiting.pop(letter, None):
            waited[2].close()
        self._handled.append(letter)
        try:
            wait = resume(value)
        except StopIteration:
            command = letter.command
            if isinstance(command, _HAVE_REPLIES):
                self._owed.append(letter)
            elif command and command.id is not None:
                self._step.tell(letter.sender, ev.CommandDone(command.id))
        except Exception as error:
            self._refuse(letter, error)
        else:
            assert isinstance(wait, Elsewhere), "a handler awaits nothing else"
            self._waiting[letter] = (handling, wait, jobs := JobGroup(self._step))
            go_on = partial(self._drive, letter, handling)
            jobs.start(wait.work, partial(go_on, handling.send), partial(go_on, handling.throw))
            self._cancel_if_due(letter)
        if waited:
            self._wake()

    def _cancel_if_due(self, letter: _Letter) -> None:
        handling, wait, jobs = self._waiting[letter]
        cancelled = any(each.allowed for each in self._unread)
        if wait.on_cancel != "refuse":
            if wait.on_cancel and cancelled:
                wait.on_cancel()
        elif cancelled or any(map(self._ends_the_session, self._unread)):
            jobs.interrupt()
            throw = partial(self._drive, letter, handling, handling.throw)
            jobs.report(throw, Refused("That was cancelled.", "cancelled"))

    def _ends_the_session(self, letter: _Letter) -> bool:
        command = letter.command
        return isinstance(command, c.End) and not self._step.audience.refusal(
            command, letter.sender
        )

    def _wake(self) -> None:
        for _ in self._unread:
            self._step.mailbox.put_nowait(self._open_next)

    def _refuse(self, letter: _Letter, error: Exception) -> None:
        step, command, sender = self._step, letter.command, letter.sender
        error = error if isinstance(error, TillerError) else TillerError(explain(error))
        if not command:
            step.notice(str(error), "error")
        elif isinstance(command, c.Attach):
            step.tell(sender, ev.AttachRefused(str(error)))
        elif sender == HOST or sender in step.audience.attached:
            step.emit(messages.refusal(sender, command, error))
        else:
            step.tell(sender, messages.refusal(sender, command, error))
