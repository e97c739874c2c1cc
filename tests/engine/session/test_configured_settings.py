import pytest

from engine.config.load import load_config
from engine.config.session import SessionConfig
from engine.errors import UsageError
from engine.protocol import commands as c
from engine.protocol import queries as q
from engine.protocol import settings as s
from kit.sessions import last_text
from kit.steps import HttpError, ToolCall

SEQ = [ToolCall("bash", {"command": "seq 5000"})]


def test_every_setting_but_the_model_has_a_key_of_its_own():
    assert {*s.Settings.__struct_fields__} - {*SessionConfig.__struct_fields__} == {
        "model",
        "base_url",
    }


async def test_the_config_holds_until_the_session_sets_its_own(chat, home):
    (config := home / "config.toml").write_text("max_tool_output = 500\nbash_timeout = 900")
    session = await chat([SEQ, "Ok."] * 3, mode="bypass")
    await session.say("one")
    assert (await session.query(q.ViewQuery()))["bash_max_timeout"] == 900
    config.write_text("max_tool_output = 4000")
    await session.say("two")
    await session.settle(c.Set(1, s.MaxToolOutput(s.Settings().max_tool_output)))
    await session.end()
    await (await chat(session.server, resume=session.id)).say("three")
    one, two, three = (len(last_text(request)) for request in session.requests[1::2])
    assert one <= 500 < two <= 4000 < 20_000 < three


async def test_a_subagent_has_its_parents_settings(chat, home):
    (home / "config.toml").write_text("api_retries = 0\nsystem_prompt = 'Be terse.'")
    script = [[ToolCall("subagent", {"task": "Count"})], SEQ, [HttpError(503, "busy")], "Oh."]
    session = await chat(script, mode="bypass")
    await session.do(c.Set(1, s.MaxToolOutput(500)), c.Submit("go"))
    assert session.requests[0].body["messages"][0]["content"] == "Be terse."
    assert len(last_text(session.requests[2])) <= 500
    assert last_text(session.requests[3]).startswith("[failed")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bash_timeout = 0", "bash_timeout"),
        ("bash_timeout = 900\nbash_max_timeout = 300", "more than bash_max_timeout"),
        ("reasoning_level = 'hgih'", "high"),
        ("compaction_model = 'small'", "PROVIDER/small"),
    ],
)
def test_a_bad_value_is_named(home, text, cause):
    (home / "config.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_config()
