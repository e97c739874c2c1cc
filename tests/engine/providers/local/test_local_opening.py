import sys

import pytest

from engine.config.models import ModelConfig
from engine.config.schema import Config
from engine.errors import UsageError
from engine.providers.local.catalog import local_choices
from engine.providers.local.model import open_local
from engine.providers.model import ModelNotReady, Request


@pytest.mark.embedded_model
def test_the_default_comes_first_and_every_choice_states_its_size():
    choices = local_choices()
    assert choices[0].name == "local/qwen3.5-4b"
    assert choices[0].note.startswith("2.7 GB download")
    for choice in choices:
        model = open_local(choice.name.removeprefix("local/").upper(), Config())
        assert model.name == choice.name
        assert model.pending_download().startswith(choice.note.split(" download")[0])


def test_config_sets_the_window():
    config = Config(models={"local/qwen3.5-4b": ModelConfig(context_window=4096)})
    assert open_local("qwen3.5-4b", config).context_window == 4096


@pytest.mark.parametrize(
    ("model_id", "cause"),
    [
        ("llama", "Use one of local/qwen3.5-4b"),
        ("absent.gguf", "There is no model file"),
        ("x" * 5000 + ".gguf", "There is no model file"),
        ("page.gguf", "is not a GGUF file"),
    ],
    ids=["unknown", "missing", "too long", "not a model"],
)
def test_bad_names_are_refused(project, monkeypatch, model_id, cause):
    (project / "page.gguf").write_text("<html>")
    monkeypatch.chdir(project)
    with pytest.raises(UsageError, match=cause):
        open_local(model_id, Config())


@pytest.mark.embedded_model
async def test_a_damaged_file_fails_with_its_name(project, monkeypatch):
    (project / "My model.GGUF").write_bytes(b"GGUF" + bytes(3))
    monkeypatch.chdir(project)
    model = open_local("My model.GGUF", Config())
    assert model.name == f"local/{project}/My model.GGUF"
    assert model.pending_download() is None

    await model.warm(Request([]))
    with pytest.raises(ModelNotReady, match=r"cannot load .*My model\.GGUF"):
        await model.prepare(lambda progress: None)


async def test_a_platform_without_the_runtime_is_told_before_any_download(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    seen = []
    with pytest.raises(ModelNotReady, match=r"needs the xllamacpp package.*Ollama"):
        await open_local("qwen3.5-4b", Config()).prepare(seen.append)
    assert seen == [] == local_choices()
