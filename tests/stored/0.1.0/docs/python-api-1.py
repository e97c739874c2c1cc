import asyncio
import sys

from engine.protocol import events, stream
from engine.session.handle import SessionHandle


async def main(model: str, base_url: str | None = None) -> None:
    async with await SessionHandle.open(model=model, base_url=base_url, mode="plan") as session:
        await session.prompt("What does this project do?")
        await session.steer("Answer in one sentence.")
        async for envelope in session.events:
            match envelope.event:
                case events.Stream(stream.Done(text)):
                    print(text)
                case events.Stream(stream.Failed(message)):
                    print(message, file=sys.stderr)
                case events.Idle():
                    break


asyncio.run(main(*sys.argv[1:]))
