"""Ask Tiller one thing through `tiller rpc`, and print the reply as it streams.

python rpc_client.py "What does this project do?" [flags for tiller rpc]
"""

import json
import subprocess
import sys


def main(prompt: str, *flags: str) -> int:
    command = ["tiller", "rpc", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tiller:
        assert tiller.stdin is not None
        assert tiller.stdout is not None
        commands = tiller.stdin

        def send(**command: object) -> None:
            commands.write(json.dumps(command).encode() + b"\n")
            commands.flush()

        send(cmd="submit", text=prompt)
        for line in tiller.stdout:
            match json.loads(line)["event"]:
                case {"ev": "stream", "event": {"type": "text", "text": text}}:
                    print(text, end="", flush=True)
                case {"ev": "stream", "event": {"type": "error", "message": message}}:
                    print(message, file=sys.stderr)
                case {"ev": "prompt", "request": request}:
                    send(cmd="answer", prompt_id=request["id"], value="n: nobody is here to ask")
                case {"ev": "lagged"}:
                    send(cmd="resync")
                case {"ev": "refused", "reason": reason}:
                    print(reason, file=sys.stderr)
                    send(cmd="end")
                case {"ev": "idle"}:
                    print()
                    send(cmd="end")
    return tiller.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
