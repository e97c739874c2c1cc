from collections.abc import Sequence
from typing import ClassVar

from engine.protocol.items import Todo
from engine.tools.arguments import Stray
from engine.tools.needs import Need
from engine.tools.tool import Arguments, Context, Output, Tool
from engine.tools.verdicts import RunOptions


class TodoArguments(Arguments):
    todos: tuple[Todo, ...]

    def __post_init__(self) -> None:
        if not all(todo.content.strip() for todo in self.todos):
            raise ValueError("a todo's content is empty")
        if sum(todo.status == "in_progress" for todo in self.todos) > 1:
            raise ValueError("only one todo may be in_progress")


class TodoWrite(Tool[TodoArguments]):
    name = "todo_write"
    description = (
        "Replace the todo list that the user watches. Use it for work of several steps, keep at "
        'most one item in_progress, and update it as you go. active_form is like "Running tests".'
    )
    arguments = TodoArguments
    aliases: ClassVar = {"plan": "todos", "step": "content", "description": "content"}

    def tolerates(self, stray: Stray) -> bool:
        return stray.name in ("id", "priority") or super().tolerates(stray)

    def needs(self, args: TodoArguments, context: Context) -> Sequence[Need]:
        return []

    async def run(self, args: TodoArguments, context: Context, options: RunOptions) -> Output:
        done = sum(todo.status == "completed" for todo in args.todos)
        return Output(f"Todos updated: {done} of {len(args.todos)} done.", todos=args.todos)
