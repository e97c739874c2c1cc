"""Prompts that leave nothing in the log."""

import asyncio
from collections.abc import Callable

from engine.log.files import new_id
from engine.log.store import now_ms
from engine.protocol.events import PromptRaised, PromptResolved
from engine.protocol.items import Question
from engine.protocol.views import PromptRequest, Purpose
from engine.session.step import JobGroup, Step

Answered = Callable[[str | None], None]


def is_yes(value: str | None) -> bool:
    return (value or "").strip().lower() in ("y", "yes", "always")


class Dialogs:
    def __init__(self, step: Step) -> None:
        self._step = step
        self._open: dict[str, tuple[PromptRequest, Answered]] = {}

    @property
    def requests(self) -> list[PromptRequest]:
        return [request for request, _ in self._open.values()]

    def ask(self, purpose: Purpose, title: str, prompt: str, then: Answered) -> None:
        request = PromptRequest(
            id=new_id(),
            kind="secret" if purpose == "login" else "confirm",
            title=title,
            prompt=prompt,
            raised_at=now_ms(),
            purpose=purpose,
        )
        self.show(request, then)

    async def question(self, jobs: JobGroup, question: Question) -> str | None:
        """For any task. Cancelling it closes the dialog."""
        answer = asyncio.Future[str | None]()
        request = PromptRequest(
            id=new_id(),
            kind="question",
            title=question.header,
            prompt=question.prompt,
            raised_at=now_ms(),
            question=question,
            purpose="question",
        )

        def answered(value: str | None) -> None:
            if not answer.done():
                answer.set_result(value)

        jobs.report(lambda _: self.show(request, answered), None)
        try:
            return await answer
        finally:
            jobs.report(self.withdraw, request.id)

    def show(self, request: PromptRequest, then: Answered) -> None:
        self._open[request.id] = (request, then)
        self._step.emit(PromptRaised(request))

    def answer(self, prompt_id: str, value: str | None) -> bool:
        """False if no such dialog is open."""
        if then := self.withdraw(prompt_id):
            then(value)
        return bool(then)

    def withdraw(self, prompt_id: str) -> Answered | None:
        if prompt_id not in self._open:
            return None
        self._step.emit(PromptResolved(prompt_id))
        return self._open.pop(prompt_id)[1]

    def dismiss_all(self) -> None:
        for prompt_id in list(self._open):
            self.answer(prompt_id, None)
