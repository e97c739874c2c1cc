from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta

from engine.protocol.items import Option, Question
from engine.tools.needs import Need
from engine.tools.tool import Arguments, Context, Output, Tool, ToolError
from engine.tools.verdicts import RunOptions


class AskArguments(Arguments):
    header: str
    prompt: Annotated[str, Meta(min_length=1)]
    options: Annotated[tuple[Option, ...], Meta(min_length=2, max_length=4)]
    multi: bool = False

    def __post_init__(self) -> None:
        if len({option.label.strip() for option in self.options} - {""}) < len(self.options):
            raise ValueError("each option needs a label of its own")


class AskUser(Tool[AskArguments]):
    name = "ask_user"
    description = (
        "Ask the user to decide something that you cannot find out. Give a short header and 2 to "
        "4 options; multi allows several. The user can always write another answer."
    )
    arguments = AskArguments

    def translate(self, raw: dict[str, Any]) -> dict[str, Any]:
        match raw:
            case {"questions": [dict(only)], **rest} if not rest:
                return only
        return raw

    def needs(self, args: AskArguments, context: Context) -> Sequence[Need]:
        return []

    def preview(self, args: AskArguments, context: Context) -> Question:
        return Question(args.header, args.prompt, args.options, args.multi)

    async def run(self, args: AskArguments, context: Context, options: RunOptions) -> Output:
        raise ToolError("Only the user can answer a question.")
