"""A SmolLM2 checkpoint (Llama architecture, BF16 safetensors) to an 8-bit GGUF file."""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

_Q8 = gguf.GGMLQuantizationType.Q8_0
_F32 = gguf.GGMLQuantizationType.F32


def convert(files: Mapping[str, Path], target: Path, advance: Callable[[int], None]) -> None:
    """Holds one tensor in memory at a time. `advance` hears how many bytes have been read."""
    config = json.loads(files["config.json"].read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    _describe_model(writer, config)
    _describe_tokenizer(writer, config, json.loads(files["tokenizer.json"].read_bytes()))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with files["model.safetensors"].open("rb") as weights:
        tensors = json.loads(weights.read(int.from_bytes(weights.read(8), "little")))
        tensors.pop("__metadata__", None)
        data_start = weights.tell()
        for name, tensor in tensors.items():
            shape = tensor["shape"]
            kind = _storage(shape)
            block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
            size = math.prod(shape) // block * block_bytes
            gguf_name = names.get_name(name, try_suffixes=(".weight",))
            writer.add_tensor_info(gguf_name, shape, np.dtype(np.float32), size, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        done = 0
        for name, tensor in tensors.items():
            start, end = tensor["data_offsets"]
            weights.seek(data_start + start)
            raw = np.frombuffer(weights.read(end - start), np.uint8)
            values = gguf.dequantize(raw, gguf.GGMLQuantizationType.BF16).reshape(tensor["shape"])
            if name.endswith("q_proj.weight"):
                values = _interleave(values, config["num_attention_heads"])
            elif name.endswith("k_proj.weight"):
                values = _interleave(values, config["num_key_value_heads"])
            writer.write_tensor_data(gguf.quantize(values, _storage(tensor["shape"])))
            advance(done := done + end - start)
    writer.close()


def _storage(shape: list[int]) -> Any:
    """Norms stay exact; matrices are quantised."""
    return _F32 if len(shape) == 1 else _Q8


def _interleave(matrix: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """The checkpoint keeps each head's rotary pairs in two halves; llama.cpp, side by side."""
    return matrix.reshape(heads, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)


def _describe_model(writer: Any, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
