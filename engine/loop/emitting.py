"""`tiller emit`. It runs as a script too, by the standard library alone, so that it starts fast."""

import argparse
import json
import os
import sys
import time

EVENTS_VARIABLE = "TILLER_EVENTS"
STEER_SUFFIX = ".steer"  # beside the event file: steers that an external agent has yet to see


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tiller emit",
        description="Publish an event from inside an iteration of `tiller run`.",
        allow_abbrev=False,
    )
    parser.add_argument("--target", metavar="HAT", help="the hat that must take it")
    parser.add_argument(
        "-j", "--json", action="store_true", help="accepted; payloads are always text"
    )
    parser.add_argument("topic", help="such as build.done")
    parser.add_argument("payload", nargs=argparse.REMAINDER, help="what the next hat should know")
    flags = parser.parse_args(argv)
    if len(flags.topic.split()) != 1:
        parser.error("the topic must be one word, such as build.done")
    if not (path := os.environ.get(EVENTS_VARIABLE)):
        parser.error(f"no loop is running here (${EVENTS_VARIABLE} is not set)")
    words = [
        part
        for word in flags.payload
        if word != "--json"
        for part in (word.split("=", 1) if word.startswith("--target=") else [word])
    ]
    if "--target" in words[:-1]:  # The payload takes all that follows the topic, flags too.
        at = words.index("--target")
        flags.target, words = words[at + 1], words[:at] + words[at + 2 :]
    if words and "-j" in (words[0], words[-1]):  # Elsewhere it is a word, as in `make -j 4`.
        del words[0 if words[0] == "-j" else -1]
    event = {"topic": flags.topic.strip(), "payload": " ".join(words), "ts": int(time.time() * 1e3)}
    if flags.target:
        event["target"] = flags.target
    try:
        if steer := _take_steer(path + STEER_SUFFIX):
            print(f"Not published. Act on this from the user, then emit again:\n{steer}")
            return 1
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)  # `git clean` takes it
        with open(path, "ab", buffering=0) as file:
            file.write(json.dumps(event, ensure_ascii=False).encode(errors="replace") + b"\n")
    except OSError as error:
        print(f"tiller emit: cannot write to {path}: {error.strerror}.", file=sys.stderr)
        return 1
    print(f"Published {flags.topic}.")
    return 0


def _take_steer(path: str) -> str:
    try:
        os.rename(path, seen := f"{path}.seen")
    except FileNotFoundError:
        return ""
    with open(seen, encoding="utf-8", errors="replace") as file:
        return file.read().strip()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
