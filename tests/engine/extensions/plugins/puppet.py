"""An extension that does what each request tells it to."""

import json
import os
import signal
import subprocess
import sys
import time


def send(**fields):
    print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)


def act(order):
    if order.get("noise"):
        sys.stderr.write("x" * 1_000_000)
        print("hello", flush=True)
        send(method="progress", params={"done": 1})
    if order.get("stubborn"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen(["sleep", "600"], process_group=0)
        detached = subprocess.Popen(["sleep", "600"], start_new_session=sys.platform == "linux")
        send(method="pids", params=[os.getpid(), child.pid, detached.pid])
        time.sleep(600)
    if "exit" in order:
        subprocess.Popen(["sleep", "600"])  # keeps stdout open
        os._exit(order["exit"])
    return {"content": "x" * order["size"]} if "size" in order else order.get("reply")


decision = None
for request in map(json.loads, sys.stdin):
    params = request["params"]
    if request["method"] == "initialize":
        order = {"reply": {"tools": [{"name": name} for name in sys.argv[1:]]}}
    elif "decision" in params:
        order = decision
    else:
        order = json.loads(params["arg"]) if "arg" in params else params.get("input", {})
        decision = order.get("then")
    if "id" in request and not order.get("silent"):
        send(id=request["id"], result=act(order))
