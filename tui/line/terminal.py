"""The prompt at the foot of a terminal, with output printed above it."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TextIO, cast

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.cursor_shapes import ModalCursorShapeConfig
from prompt_toolkit.document import Document
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.key_binding.key_processor import KeyProcessor
from prompt_toolkit.key_binding.vi_state import InputMode
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import (
    BufferControl,
    ConditionalContainer,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.processors import (
    ConditionalProcessor,
    PasswordProcessor,
    Processor,
    Transformation,
    TransformationInput,
)
from prompt_toolkit.output import ColorDepth, DummyOutput, Output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.utils import is_dumb_terminal

from engine.prompt.marks import plain
from tui.line.console import OUTPUT
from tui.line.pasting import BurstInput, paste
from tui.line.teletype import Teletype
from tui.plaintext import printable

_PROMPT = "> "
_CALM = 0.5  # seconds without typing before a question takes the keys
_COMMAND_WAIT = 60  # seconds for the rest of a command in vi mode
_ESCAPE_WAIT = 0.05  # seconds that tell Esc from the start of Alt+B or an arrow key


class _Unmarked(Processor):
    def apply_transformation(self, line: TransformationInput) -> Transformation:
        return Transformation([(each[0], plain(each[1])) for each in line.fragments])


class TerminalConsole:
    def __init__(self, *, vim: bool = False) -> None:
        self.message = Buffer(multiline=True)
        self.keys = KeyBindings()
        self.dumb = is_dumb_terminal() or not sys.stdout.isatty()
        self.preview: Callable[[str], str] = lambda _: ""  # what Enter would run or attach
        self._previewed, self._writing = "", True
        self._teletype = Teletype()
        self._answer: asyncio.Future[str | None] | None = None
        self._label, self._secret = _PROMPT, False
        self._typed_at = 0.0
        self._unwritten: list[str] = []
        self._lent = False
        masked = ConditionalProcessor(PasswordProcessor(), Condition(lambda: self._secret))
        self._control = BufferControl(self.message, [_Unmarked(), masked])
        window = Window(
            self._control,
            wrap_lines=True,
            dont_extend_height=True,
            get_line_prefix=lambda line, wraps: "" if wraps else "  " if line else self._label,
        )
        above = ConditionalContainer(
            Window(FormattedTextControl(self._preview), wrap_lines=True, dont_extend_height=True),
            Condition(lambda: bool(self._preview())),
        )
        self.keys.add(Keys.BracketedPaste, filter=Condition(lambda: self._writing))(self._paste)
        self._app: Application[None] = Application(
            Layout(HSplit([above, window]), focused_element=window),
            input=BurstInput(sys.stdin),
            key_bindings=self.keys,
            output=DummyOutput() if self.dumb else _cursor_output(),
            color_depth=ColorDepth.MONOCHROME,
            editing_mode=EditingMode.VI if vim else EditingMode.EMACS,
            cursor=ModalCursorShapeConfig() if vim else None,
            erase_when_done=True,
            terminal_size_polling_interval=None,
            after_render=lambda _: self._echo(),
        )
        self._app.ttimeoutlen = self._app.timeoutlen = _ESCAPE_WAIT
        self._app.key_processor.before_key_press += self._note_key
        if vim:
            self._app.key_processor.after_key_press += self._wait_for_next_key

    @property
    def draft(self) -> str:
        return self.message.text

    @property
    def asking(self) -> bool:
        return self._answer is not None

    async def run(self) -> None:
        """Read keys until cancelled, or until the terminal goes away."""
        try:
            with suppress(EOFError, OSError):
                await self._app.run_async(handle_sigint=False, set_exception_handler=False)
        finally:
            self._teletype.erase()
            self.flush()

    def write(self, text: str) -> None:
        if not self._unwritten:  # a burst of lines redraws the prompt once
            asyncio.get_running_loop().call_soon(self.flush)
        self._unwritten.append(f"{printable(plain(text))}\n")

    def flush(self) -> None:
        if self._lent or not self._unwritten:
            return
        text, self._unwritten = "".join(self._unwritten), []
        self._teletype.erase()
        if self._app.is_running:
            self._app.renderer.erase()
            # Erasing switches this off, and a paste may come before the next frame.
            self._app.output.enable_bracketed_paste()
            self._app.output.flush()
            self._app.invalidate()
        OUTPUT.write(text)

    def set_draft(self, text: str) -> None:
        self.message.document = Document(text)
        self._app.invalidate()

    def leave_insert_mode(self) -> bool:
        """False without Vim's keys, and in normal mode with no command begun."""
        state = self._app.vi_state
        if self._app.editing_mode != EditingMode.VI or self.asking:
            return False
        inserting = state.input_mode != InputMode.NAVIGATION
        left = inserting or bool(state.operator_func or self.message.selection_state)
        if inserting:
            self.message.cursor_position += self.message.document.get_cursor_left_position()
        self.message.exit_selection()
        state.input_mode = InputMode.NAVIGATION
        return left

    def clear_draft(self) -> None:
        self.message.reset()
        self._app.vi_state.reset()

    def give_back(self, text: str) -> None:
        self.set_draft("\n".join(filter(None, (text, self.draft))))

    async def read(
        self, label: str, *, message: str = "", secret: bool = False, unprompted: bool = False
    ) -> str | None:
        while unprompted and (wait := self._typed_at + _CALM - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        self._answer = asyncio.get_running_loop().create_future()
        self._edit(Buffer(document=Document(message), multiline=True), label, secret)
        self._writing = bool(message)
        try:
            return await self._answer
        finally:
            self._stop_asking()

    def answer(self, *, accept: bool) -> None:
        if self._answer and not self._answer.done():
            self.write(self._line() if accept else f"{self._label}(cancelled)")
            self._answer.set_result(self._control.buffer.text if accept else None)
        self._stop_asking()

    @asynccontextmanager
    async def handed_over(self) -> AsyncIterator[None]:
        self.flush()
        self._teletype.erase()
        self._lent = True
        try:
            async with in_terminal():
                await asyncio.wrap_future(OUTPUT.drained())
                yield
        finally:
            self._lent = False
            self._app.invalidate()
            self.flush()

    async def suspend(self) -> None:
        async with self.handed_over():
            os.kill(0, signal.SIGTSTP)

    def _stop_asking(self) -> None:
        self._answer, self._writing = None, True
        self._edit(self.message, _PROMPT, secret=False)

    def _edit(self, buffer: Buffer, label: str, secret: bool) -> None:
        self._control.buffer, self._label, self._secret = buffer, label, secret
        self._app.vi_state.reset()
        self._app.invalidate()

    def _wait_for_next_key(self, processor: KeyProcessor) -> None:
        """The rest of a command such as `dd` may take a while. Only Esc must not wait."""
        escape = any(press.key == Keys.Escape for press in processor.key_buffer)
        self._app.timeoutlen = _ESCAPE_WAIT if escape else _COMMAND_WAIT

    def _paste(self, event: KeyPressEvent) -> None:
        paste(self._control.buffer, event.key_sequence[-1])

    def _preview(self) -> str:
        return self.preview(self._control.buffer.text) if self._writing else ""

    def _note_key(self, _: object) -> None:
        if not self.asking:
            self._typed_at = time.monotonic()

    def _line(self) -> str:
        text = self._control.buffer.text
        return self._label + ("*" * len(text) if self._secret else printable(plain(text)))

    def _echo(self) -> None:
        if self.dumb and not self._lent:
            if (preview := self._preview()) != self._previewed:
                self._previewed = preview
                if preview:
                    self._teletype.erase()
                    OUTPUT.write(f"{preview}\n")
            self._teletype.show(self._line())


def _cursor_output() -> Output:
    output = Vt100_Output.from_pty(sys.stdout)
    output.stdout = cast(TextIO, OUTPUT)
    output.enable_cpr = False  # simple terminals never answer, and nothing here needs the row
    return output
