"""A key that a program prints, and prints anew once it is refused."""

import asyncio
import math
import time
from collections.abc import Sequence
from pathlib import Path

from engine.errors import cause_of
from engine.process.piped import Capture, PipedChild
from engine.providers.endpoint import Endpoint
from engine.providers.keys import LEGAL_KEY
from engine.providers.model import ModelError
from engine.text import one_line

SECONDS = 120  # It may wait for a sign-in in the browser.
_KEPT_BYTES = 2**16


class KeyCommand:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.argv: Sequence[str] = ("/bin/sh", "-c", endpoint.options.api_key_command or "")
        self.name = f"The api_key_command under [providers.{endpoint.provider}]"
        self.advice = (
            f"Check what the api_key_command under [providers.{endpoint.provider}] prints."
        )
        self._key = ""
        self._expires = math.inf
        self._renewed = False  # after a refusal, and not accepted since
        self._running = asyncio.Lock()

    async def get(self) -> str | None:
        async with self._running:
            if not self._key or time.time() > self._expires:
                self._key, self._expires = self.read(await self._run())
            return self._key

    async def has_another(self, refused: str | None) -> bool:
        """Once for each refusal, since a command may print new keys for ever."""
        if refused == self._key:
            self._key, self._renewed = "", not self._renewed
            if not self._renewed:
                return False
        self._renewed = await self.get() != refused
        return self._renewed

    def accepted(self) -> None:
        self._renewed = False

    def read(self, output: bytes) -> tuple[str, float]:
        """The key, and when it must be renewed."""
        key = output.decode("utf-8-sig", "replace").strip()
        if not LEGAL_KEY.fullmatch(key):
            what = "more than one word of ASCII" if key else "nothing"
            raise ModelError(f"{self.name} printed {what}. It must print the key alone.")
        return key, math.inf

    async def _run(self) -> bytes:
        output, errors = Capture(_KEPT_BYTES), Capture(_KEPT_BYTES)
        try:
            # Not in the project, whose files a relative name would otherwise run.
            status = await PipedChild(output, errors).run(
                self.argv, Path.home(), self.endpoint.environ, timeout=SECONDS
            )
        except TimeoutError:
            raise ModelError(f"{self.name} took over {SECONDS} s. Try it in a terminal.") from None
        except (OSError, ValueError) as error:
            raise ModelError(f"{self.name} did not start: {cause_of(error)}.") from None
        if status:
            raise self.failure(status, one_line(errors.data.decode(errors="replace"), 600))
        return bytes(output.data)

    def failure(self, status: int, said: str) -> ModelError:
        said = said.rstrip(".") or "no message"
        return ModelError(f"{self.name} ended with status {status}: {said}. Try it in a terminal.")
