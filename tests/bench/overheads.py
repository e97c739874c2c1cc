"""What the engine adds: between a tool and the next request, to an edit, and to a local model."""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

import httpx2

from engine.protocol import stream
from engine.protocol.commands import NewSession
from engine.session.history import context
from kit.fake_model import FakeModel
from kit.sessions import Driver
from kit.steps import ToolCall

ROUNDS = 60
LOCAL = "local/smollm2-135m"
STORY = "Tell me a long story about a lighthouse keeper and a storm."


def row(label, value, unit="ms"):
    print(f"| {label} | {value:.2f} {unit} |", flush=True)


def fsync_ms(folder):
    times = []
    with open(folder / "probe", "ab", buffering=0) as file:
        for _ in range(ROUNDS):
            file.write(b"x" * 300)
            began = time.monotonic()
            os.fsync(file.fileno())
            times.append(time.monotonic() - began)
            time.sleep(0.005)
    return statistics.median(times) * 1000


async def tool_to_request(root):
    script = [[ToolCall("glob", {"pattern": f"*.{n}"})] for n in range(ROUNDS)]
    with FakeModel([*script, "Done."]) as server:
        session, ended = await Driver(server, cwd=root).start(), []
        tools = session.actor.session.project.tools
        run = tools.run

        async def timed(call, options):
            finished = await run(call, options)
            ended.append(time.monotonic())
            return finished

        tools.run = timed
        await session.say("go")
        await session.end()
    gaps = [request.arrived - at for request, at in zip(server.requests[1:], ended, strict=True)]
    row("From a tool's end until the server has the next request", statistics.median(gaps) * 1000)
    row("One fsync", fsync_ms(root))


async def _direct_rate(url, key, body):
    headers, times = {"authorization": f"Bearer {key}"}, []
    async with (
        httpx2.AsyncClient(trust_env=False, timeout=120) as client,
        client.stream("POST", f"{url}/chat/completions", headers=headers, json=body) as response,
    ):
        async for line in response.aiter_lines():
            if '"content"' in line:
                times.append(time.monotonic())
    return (len(times) - 1) / (times[-1] - times[0])


async def embedded_model(root):
    with FakeModel([]) as unused:
        session = await Driver(unused, cwd=root, model=LOCAL, base_url=None).start()
    while not (server := session.actor.session.models.current._server):
        await asyncio.sleep(0.5)
    endpoint, through, direct = server.client._endpoint, [], []
    for _ in range(15):
        await session.settle(NewSession())
        first = len(session.envelopes)
        await session.say(STORY)
        pieces = zip(session.envelopes[first:], session.events[first:], strict=True)
        times = [envelope.ts for envelope, event in pieces if isinstance(event, stream.Text)]
        tokens = session.all(stream.UsageReport)[-1].usage.output_tokens
        through.append((tokens - 1) / (times[-1] - times[0]) * 1000)
        system = context.request_items(session.actor.session)[0].text
        messages = [{"role": "system", "content": system}, {"role": "user", "content": STORY}]
        body = {"messages": messages, "stream": True, "max_tokens": tokens}
        direct.append(await _direct_rate(endpoint.base_url, endpoint.key, body))
    row(f"{LOCAL} through Tiller", statistics.median(through), "tokens/s")
    row("The same server, driven directly", statistics.median(direct), "tokens/s")
    await session.settle(NewSession())
    await session.say(STORY)
    await session.say("Give it a title.")
    usage = session.all(stream.UsageReport)[-1].usage
    print(f"| A second turn evaluates | {usage.input_tokens} of {usage.prompt_tokens} tokens |")
    await session.end()


def main():
    print("| | |\n|---|--:|")
    for measure in (tool_to_request, embedded_model):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TILLER_HOME"] = f"{folder}/tiller"
            (project := Path(folder, "project").resolve()).mkdir()
            asyncio.run(measure(project))


if __name__ == "__main__":
    main()
