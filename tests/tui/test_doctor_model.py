import re

import pytest

from kit.steps import HttpError, Raw, Reasoning, ToolCall
from tui.cli import main

CACHED = {
    "/v1/messages": """\
data: {"type": "message_start", "message": {"usage": {"cache_read_input_tokens": 4000}}}

data: {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}

""",
    "/v1/responses": """\
data: {"type": "response.completed", "response": {"status": "completed", "usage": \
{"input_tokens": 4100, "input_tokens_details": {"cached_tokens": 4000}}}}

""",
    "/v1/chat/completions": """\
data: {"choices": [{"delta": {"content": "OK"}, "finish_reason": "stop"}], "usage": \
{"prompt_tokens": 4100, "prompt_tokens_details": {"cached_tokens": 4000}}}

""",
}


def able(request):
    if request.mentions("Say OK again"):
        return [Raw(CACHED[request.path])]
    if request.mentions("7319"):
        return "It is 7319."
    if request.mentions("twice at once"):
        return [ToolCall("lookup", {"word": word}) for word in ("apple", "pear")]
    if request.mentions("all lookup"):
        return [Reasoning("Hm."), ToolCall("lookup", {"word": "apple"})]
    return "Green" if request.mentions("colour") else "1 2 3"


def try_model(capsys, name, server):
    status = main(["doctor", "--model", name, "--base-url", server.url])
    return status, capsys.readouterr().out


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-chat"])
def test_a_model_that_can_do_everything(capsys, serve, home, provider):
    name, server = f"{provider}/able", serve(able)
    price = "price = { input = 2, output = 10 }"
    (home / "config.toml").write_text(f'[models."{name}"]\ncontext_window = 99000\n{price}\n')
    status, said = try_model(capsys, name, server)
    assert (status, said.count("  ok: ")) == (0, 8), said
    assert "reasoning was sent back" in said and not any(each.problems for each in server.requests)
    most, promised = re.match(r"This sends up to (\d+) .* at most \$([\d.]+)\.\n", said).groups()
    assert len(server.requests) == int(most)
    assert 0 < float(re.search(r"They cost \$([\d.]+)\.", said)[1]) < float(promised)


def test_the_lines_that_it_offers_mend_what_failed(capsys, serve, home):
    def picky(request):
        if [each["role"] for each in request.body["messages"][-2:]] == ["tool", "user"]:
            return [HttpError(400, "Unexpected role 'user' after role 'tool'")]
        return "I see nothing." if request.mentions("colour") else able(request)

    status, said = try_model(capsys, "openai-chat/picky", server := serve(picky))
    assert status == 1 and "Unexpected role" in said
    tables = {}
    for table, line in re.findall(r"In config.toml:\n +(.+)\n +(.+)", said):
        tables[table] = f"{tables.get(table, table)}\n{line}"
    (home / "config.toml").write_text("\n".join(tables.values()))
    status, said = try_model(capsys, "openai-chat/picky", server)
    assert status == 0 and said.endswith("0 problems, 0 warnings.\n"), said


def test_a_wrong_key_ends_it_and_no_tools_are_a_problem(capsys, serve):
    status, said = try_model(capsys, "openai/x", server := serve(lambda _: [HttpError(401)]))
    assert (status, len(server.requests)) == (1, 1) and "OPENAI_API_KEY" in said
    status, said = try_model(capsys, "openai/x", serve(lambda _: "Words."))
    assert status == 1 and "problem: It called no tool" in said


def test_a_model_that_thinks_long_is_still_tried(serve, capsys):
    cut = 'data: {"choices": [{"delta": {"reasoning": "Hm"}, "finish_reason": "length"}]}\n\n'
    server = serve(lambda request: [Raw(cut)] if request.mentions("Count") else able(request))
    status, out = try_model(capsys, "openai-chat/fake-model", server)
    assert status == 0 and "on thinking" in out and "used the result" in out
