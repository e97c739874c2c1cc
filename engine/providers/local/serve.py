"""The child that runs llama.cpp's server on a loopback port."""

import http.client
import json
import threading
from pathlib import Path
from typing import Any

from engine.errors import TillerError
from engine.providers.local import worker
from engine.providers.local.messages import Ready, ServeJob

_LOG_ERRORS_ONLY = 1
# The server notices a cancel only between batches, and a CPU reads some 30 tokens a second.
_BATCH_TOKENS = 256


def serve(job: ServeJob, send: worker.Send) -> None:
    try:
        import xllamacpp
    except ImportError as error:
        raise TillerError(f"xllamacpp does not work here ({error}). Try Ollama.") from None

    params = xllamacpp.CommonParams()
    _configure(params, job)
    # Fitting loads the model once more, to share it out between a GPU and the CPU.
    params.fit_params = any(each["name"] != "CPU" for each in xllamacpp.get_device_info())
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:
        raise TillerError(
            f"llama.cpp cannot load {job.path}. If the file is damaged, delete it and fetch it "
            "again; if memory is short, choose a smaller model."
        ) from None
    props = _properties(server.listening_address, job.key)
    send(
        Ready(
            server.listening_address,
            props["default_generation_settings"]["n_ctx"],
            props["chat_template_caps"]["supports_tools"],
        )
    )
    threading.Event().wait()


def _configure(params: Any, job: ServeJob) -> None:
    params.model.path = job.path
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [job.key]
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = _LOG_ERRORS_ONLY
    params.n_ctx = job.tuning.context_window
    params.n_batch = params.n_ubatch = _BATCH_TOKENS
    params.n_predict = job.tuning.max_tokens
    # One slot keeps the conversation's tokens; they are set aside while a file is dictated.
    params.n_parallel = 1
    params.cache_ram_mib = 512  # The default is 8 GiB.
    # At a CPU's speed, reasoning would put minutes before each answer.
    params.enable_reasoning = 0
    params.default_template_kwargs = {"enable_thinking": "false"}
    if job.tuning.template:
        params.chat_template = Path(__file__).with_name(job.tuning.template).read_text("utf-8")
    for name, value in job.tuning.sampling.items():
        setattr(params.sampling, name, value)


def _properties(address: str, key: str) -> Any:
    connection = http.client.HTTPConnection(address.removeprefix("http://"))
    connection.request("GET", "/props", headers={"Authorization": f"Bearer {key}"})
    with connection.getresponse() as response:
        return json.load(response)


if __name__ == "__main__":
    worker.run(ServeJob, serve)
