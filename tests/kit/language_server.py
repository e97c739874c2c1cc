"""A language server for which every line with BAD in it is an error. `argv[1]` says how it behaves.

It answers about a text with SLOW in it only once there is a file `go` in the project.
"""

import json
import os
import sys
import time

TEXTS = {}


def frame(message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def write(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def diagnostics(text):
    return [
        {"range": {"start": {"line": number}}, "message": line, "severity": 1 + ("hint" in line)}
        for number, line in enumerate(text.splitlines())
        if "BAD" in line
    ]


def push(uri, found, **version):
    params = {"uri": uri.replace("-", "%2d"), "diagnostics": found, **version}
    return {"method": "textDocument/publishDiagnostics", "params": params}


def answers(manner, message, texts):
    method, params = message.get("method"), message.get("params") or {}
    document, result = params.get("textDocument", {}), None
    if method == "initialize":
        commands = {"executeCommandProvider": {"commands": ["typescript.tsserverRequest"]}}
        can = {"pull": {"diagnosticProvider": {}}, "tsserver": commands}
        result = {"capabilities": can.get(manner, {})}
    elif method == "initialized":
        yield {
            "id": 1,
            "method": "workspace/configuration",
            "params": {"items": [{"section": "a"}]},
        }
        if manner == "registers":
            pull = {"registrations": [{"id": "1", "method": "textDocument/diagnostic"}]}
            yield {"id": 2, "method": "client/registerCapability", "params": pull}
    elif method in ("textDocument/didOpen", "textDocument/didChange"):
        uri, version = document["uri"], document["version"]
        texts[uri] = text = params.get("contentChanges", [document])[0]["text"]
        if manner == "push":
            yield push(uri, diagnostics(text), version=version)
            yield push(uri, diagnostics("BAD of an older version"), version=version - 1)
        elif manner == "unversioned":
            yield push(uri, diagnostics(text))
    elif method == "textDocument/diagnostic":
        result = {"kind": "full", "items": diagnostics(texts[document["uri"]])}
    elif method == "workspace/executeCommand":
        command, about = params["arguments"]
        found = diagnostics(texts[about["file"]]) if command.startswith("semantic") else []
        body = [
            {
                "text": each["message"],
                "start": {"line": each["range"]["start"]["line"] + 1},
                "category": "error" if each["severity"] == 1 else "suggestion",
            }
            for each in found
        ]
        result = {"type": "response", "body": body}
    elif method == "textDocument/references":
        names = [os.path.abspath(name) for name in texts[document["uri"]].split()]
        result = [{"uri": f"file://{name}", "range": {"start": {"line": 0}}} for name in names]
    if method and "id" in message:
        yield {"id": message["id"], "result": result}


def misbehave():
    said = "".join(TEXTS.values())
    while "SLOW" in said and not os.path.exists("go"):
        time.sleep(0.01)
    if "CRASH" in said:
        sys.exit("out of luck")
    if "GARBAGE" in said:
        write(b"\x1b[31mWelcome!\r\n\r\n")
    while "FLOOD" in said:
        write(frame({"method": "window/logMessage", "params": {}}) * 1000)


if __name__ == "__main__":
    while header := sys.stdin.buffer.readline():
        sys.stdin.buffer.readline()
        message = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
        for answer in answers(sys.argv[1], message, TEXTS):
            misbehave()
            write(frame(answer))
