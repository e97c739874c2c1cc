"""Whatever an editor sends gets an answer, and whatever changes is shown as it is."""

import json
import subprocess
from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from engine.errors import TillerError
from engine.tools.changing import unified_diff
from kit.sessions import TILLER

LINES = st.lists(
    st.sampled_from(["a\n", "-- a/x\n", "++ b/x\n", "@@ -1 +1 @@\n", "\n", " \n"]), max_size=6
)


@given(LINES, LINES)
def test_a_diff_gives_the_editor_both_texts(old, new):
    from tui.headless.acp.content import changes  # Every worker would wait for it at the top.

    old, new = "".join(old), "".join(new)
    for hunk in changes(unified_diff("x", old, new), "/here").get("content", [None] * (old != new)):
        assert hunk["path"] == "/here/x" and hunk["oldText"] in old and hunk["newText"] in new
        assert old.replace(hunk["oldText"], hunk["newText"], 1) != old


URIS = st.lists(
    st.sampled_from(["file:", "//", "/", "[", "%00", "%ff", "#L", "9", "-", "\ud800", "."]),
    max_size=6,
).map("".join)
BLOCKS = st.one_of(
    st.builds(dict, type=st.just("text"), text=st.text()),
    st.builds(dict, type=st.sampled_from(["image", "audio"]), mimeType=URIS, data=st.text()),
    st.builds(dict, type=st.just("resource_link"), name=st.text(), uri=URIS),
    st.builds(dict, type=st.just("resource"), resource=st.builds(dict, uri=URIS, text=st.text())),
    st.builds(dict, type=st.just("resource"), resource=st.builds(dict, uri=URIS, blob=st.text())),
)


@given(st.lists(BLOCKS, max_size=4))
def test_any_prompt_keeps_its_words_or_is_refused_in_words(blocks):
    from acp.schema import PromptRequest

    from tui.headless.acp.content import prompt_in

    try:
        text, _ = prompt_in(PromptRequest(sessionId="s", prompt=blocks).prompt)
    except TillerError as refusal:
        assert "Cannot attach" in str(refusal) or "no audio" in str(refusal)
    else:
        assert all(block.get("text", "") in text for block in blocks)


WORDS = st.sampled_from(["", " ", "\0", "\ud800", "²", "9" * 5000, "../x", "/\0", "/" + "x" * 300])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)
TEXTS = st.builds(dict, type=st.just("text"), text=WORDS | WORDS.map("/rename {}".format))


def requests(session, cwd):
    known = {"sessionId": st.just(session)}
    opening = known | {"cwd": st.just(cwd), "mcpServers": st.just([])}
    methods = {
        "session/prompt": known | {"prompt": st.lists(BLOCKS | TEXTS, max_size=2)},
        "session/list": {"cwd": st.just(cwd), "cursor": WORDS},
        "session/load": opening,
        "session/resume": opening,
        "session/set_mode": known | {"modeId": WORDS | st.just("edit")},
        "session/set_config_option": known
        | {"configId": st.sampled_from(["mode", "thinking", "x"]), "value": WORDS},
        "session/unknown": known,
    }

    @st.composite
    def request(draw):
        fields = methods[method := draw(st.sampled_from(list(methods)))]
        spoilt = draw(st.dictionaries(st.sampled_from(list(fields)), WORDS | JUNK, max_size=1))
        return method, draw(st.fixed_dictionaries(fields)) | spoilt

    return request()


def test_any_request_is_answered_and_the_session_goes_on(serve, project, home):
    server, ids = serve(lambda _: "Ok."), count()
    argv = (TILLER, "acp", "-m", "openai-chat/gpt-4o", "--base-url", server.url)
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:

        def call(method, params, before=b""):
            message = {"jsonrpc": "2.0", "id": (id := next(ids)), "method": method}
            agent.stdin.write(before + b"\n" + json.dumps(message | {"params": params}).encode())
            agent.stdin.write(b"\n")
            agent.stdin.flush()
            heard = map(json.loads, agent.stdout)
            return next(each for each in heard if each.get("id") == id and "method" not in each)

        call("initialize", {"protocolVersion": 1})
        opened = call("session/new", {"cwd": str(project), "mcpServers": []})
        session = opened["result"]["sessionId"]

        @given(requests(session, str(project)), st.binary(max_size=8))
        def holds(request, noise):
            assert "unexpected error" not in str(call(*request, noise).get("error"))

        holds()
        last = {"sessionId": session, "prompt": [{"type": "text", "text": "Still there?"}]}
        assert call("session/prompt", last)["result"] == {"stopReason": "end_turn"}
    assert agent.returncode == 0 and server.requests[-1].mentions("Still there?")
    assert not (home / "errors.log").exists()


def test_a_message_that_is_nested_too_deeply_ends_it_in_words():
    done = subprocess.run((TILLER, "acp"), input=b"[" * 100_000 + b"\n", capture_output=True)
    assert done.returncode == 1 and b"nested too deeply" in done.stderr
    assert b"Traceback" not in done.stderr
