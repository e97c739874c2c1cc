"""A tiny checkpoint in SmolLM3's layout, with random weights: converted, then really served."""

import json
import os

import gguf
import httpx2
import numpy as np
import pytest

from engine.providers.local.catalog import LISTINGS
from engine.providers.local.convert import convert
from engine.providers.local.messages import ServeJob
from engine.providers.local.worker_process import WorkerProcess

WIDTH, HEAD = 64, 32
# More than one slab of embeddings, and a part of another.
WORDS = [*gguf.vocab.bytes_to_unicode().values(), "ab", *(f"w{n}" for n in range(1000))]
ADDED = ["<|im_start|>", "<|im_end|>", "<think>", "</think>", "<tool_call>", "</tool_call>"]
CONFIG = {
    "model_type": "smollm3",
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-6,
    "rope_theta": 5e6,
    "bos_token_id": len(WORDS),
    "eos_token_id": len(WORDS) + 1,
}
TOKENIZER = {
    "model": {"vocab": {word: id for id, word in enumerate(WORDS)}, "merges": [["a", "b"]]},
    "added_tokens": [
        {"id": id, "content": token, "special": "|" in token}
        for id, token in enumerate(ADDED, len(WORDS))
    ],
}
SHAPES = {
    "embed_tokens": (len(WORDS) + len(ADDED), WIDTH),
    "norm": (WIDTH,),
    **{f"layers.0.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")},
    **{f"layers.0.self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qo"},
    **{f"layers.0.self_attn.{name}_proj": (HEAD, WIDTH) for name in "kv"},
    **{f"layers.0.mlp.{name}_proj": (WIDTH, WIDTH) for name in ("gate", "up", "down")},
}
WEIGHTS = {
    name: np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)
    for seed, (name, shape) in enumerate(SHAPES.items())
}


def safetensors(names):
    header, data = {"__metadata__": {}}, b""
    for name in names:
        raw = gguf.quantize(WEIGHTS[name], gguf.GGMLQuantizationType.BF16).tobytes()
        offsets = [len(data), len(data := data + raw)]
        header[f"model.{name}.weight"] = {"shape": SHAPES[name], "data_offsets": offsets}
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + data


@pytest.fixture
def converted(tmp_path):
    contents = {
        "config.json": json.dumps(CONFIG).encode(),
        "tokenizer.json": json.dumps(TOKENIZER).encode(),
        "1.safetensors": safetensors(list(SHAPES)[:5]),
        "2.safetensors": safetensors(list(SHAPES)[5:]),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    convert({name: tmp_path / name for name in contents}, tmp_path / "m.gguf", lambda done: None)
    return tmp_path / "m.gguf"


def test_weights_from_every_shard_arrive_in_llama_cpps_order(converted):
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(converted).tensors}
    paired = [row for first in range(HEAD // 2) for row in (first, first + HEAD // 2)]
    queries = WEIGHTS["layers.0.self_attn.q_proj"][paired + [row + HEAD for row in paired]]

    assert len(tensors) == len(SHAPES)
    for name, kind, expected, error in (
        ("token_embd", "Q8_0", WEIGHTS["embed_tokens"], 0.01),
        ("output_norm", "F32", WEIGHTS["norm"], 0.01),
        ("blk.0.attn_q", "Q4_0", queries, 0.13),
        ("blk.0.attn_k", "Q8_0", WEIGHTS["layers.0.self_attn.k_proj"][paired], 0.01),
        ("blk.0.ffn_down", "Q4_0", WEIGHTS["layers.0.mlp.down_proj"], 0.13),
    ):
        tensor = tensors[f"{name}.weight"]
        assert tensor.tensor_type.name == kind
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        np.testing.assert_allclose(values, expected, atol=error)


@pytest.mark.embedded_model
async def test_the_server_shows_smollm3_its_tools_calls_and_results(converted):
    (tuning,) = [listing.tuning for listing in LISTINGS if listing.id == "smollm3-3b"]
    read = {"name": "read", "description": "Read.", "parameters": {"type": "object"}}
    calls = [
        {"id": id, "type": "function", "function": {"name": "read", "arguments": f'{{"p":"{id}"}}'}}
        for id in "ab"
    ]
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Compare them."}]},
        {"role": "assistant", "content": None, "tool_calls": calls},
        *({"role": "tool", "tool_call_id": id, "content": id.upper()} for id in "ab"),
    ]
    child = WorkerProcess()
    try:
        job = ServeJob(str(converted), "k", tuning)
        ready = await child.do("serve", job, lambda _: None, os.environ)
        reply = httpx2.post(
            f"{ready.address}/apply-template",
            json={"messages": messages, "tools": [{"type": "function", "function": read}]},
            headers={"Authorization": "Bearer k"},
            trust_env=False,
        )
    finally:
        await child.stop()

    assert ready.supports_tools
    system, conversation = reply.json()["prompt"].split("<|im_end|>\n", 1)
    assert "/no_think\n\n## Custom Instructions\n\nBe brief.\n\n### Tools" in system
    assert json.dumps(read) in system
    assert conversation == (
        "<|im_start|>user\nCompare them.<|im_end|>\n"
        "<|im_start|>assistant\n<think>\n\n</think>\n"
        '<tool_call>\n{"name": "read", "arguments": {"p": "a"}}\n</tool_call>\n'
        '<tool_call>\n{"name": "read", "arguments": {"p": "b"}}\n</tool_call><|im_end|>\n'
        "<|im_start|>user\n<tool_response>\nA\n</tool_response>\n"
        "<tool_response>\nB\n</tool_response><|im_end|>\n"
        "<|im_start|>assistant\n<think>\n\n</think>\n"
    )
