"""A SmolLM checkpoint (BF16 safetensors) to a quantised GGUF file."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

_KINDS = gguf.GGMLQuantizationType
_SLAB_ROWS = 1024  # a whole number of attention heads
# Rounding costs most here, and these are a small part of the file.
_DELICATE = ("embed_tokens.weight", "k_proj.weight", "v_proj.weight")


@dataclass(frozen=True, slots=True)
class _Recipe:
    architecture: Any
    pre_tokenizer: str
    matrices: Any


# By the checkpoint's `model_type`. At 8 bits, a 3B model would be too slow on a CPU.
_RECIPES = {
    "llama": _Recipe(gguf.MODEL_ARCH.LLAMA, "smollm", _KINDS.Q8_0),
    "smollm3": _Recipe(gguf.MODEL_ARCH.SMOLLM3, "llama-bpe", _KINDS.Q4_0),
}


@dataclass(frozen=True, slots=True)
class _Tensor:
    name: str
    shape: list[int]
    file: Path
    offset: int

    def storage(self, recipe: _Recipe) -> Any:
        if len(self.shape) == 1:
            return _KINDS.F32
        return _KINDS.Q8_0 if self.name.endswith(_DELICATE) else recipe.matrices

    def slabs(self) -> Iterator[NDArray[np.float32]]:
        """Some rows at a time: widened whole, the embeddings would take gigabytes."""
        rows, columns = math.prod(self.shape[:-1]), self.shape[-1]
        with self.file.open("rb") as weights:
            weights.seek(self.offset)
            for first in range(0, rows, _SLAB_ROWS):
                raw = weights.read(min(_SLAB_ROWS, rows - first) * columns * 2)
                values = gguf.dequantize(np.frombuffer(raw, np.uint8), _KINDS.BF16)
                yield values.reshape(-1, columns)


def convert(files: Mapping[str, Path], target: Path, advance: Callable[[int], None]) -> None:
    """Holds one quantised tensor in memory at a time. `advance` hears how many bytes were read."""
    config = json.loads(files["config.json"].read_bytes())
    recipe = _RECIPES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[recipe.architecture])
    _describe_model(writer, config, recipe)
    _describe_tokenizer(writer, config, recipe, json.loads(files["tokenizer.json"].read_bytes()))

    shards = [path for name, path in files.items() if name.endswith(".safetensors")]
    tensors = [tensor for shard in shards for tensor in _tensors_in(shard)]
    names = gguf.get_tensor_name_map(recipe.architecture, config["num_hidden_layers"])
    for tensor in tensors:
        kind = tensor.storage(recipe)
        block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        size = math.prod(tensor.shape) // block * block_bytes
        name = names.get_name(tensor.name, try_suffixes=(".weight",))
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    head_size, done = config["hidden_size"] // config["num_attention_heads"], 0
    for tensor in tensors:
        quantised = bytearray()
        for slab in tensor.slabs():
            if tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
                slab = _interleave(slab, head_size)
            quantised += gguf.quantize(slab, tensor.storage(recipe)).tobytes()
            advance(done := done + slab.size * 2)
        writer.write_tensor_data(np.frombuffer(quantised, np.uint8))
    writer.close()


def _tensors_in(shard: Path) -> list[_Tensor]:
    with shard.open("rb") as weights:
        header = json.loads(weights.read(int.from_bytes(weights.read(8), "little")))
        start = weights.tell()
    header.pop("__metadata__", None)
    return [
        _Tensor(name, tensor["shape"], shard, start + tensor["data_offsets"][0])
        for name, tensor in header.items()
    ]


def _interleave(rows: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """The checkpoint keeps each head's rotary pairs in two halves; llama.cpp, side by side."""
    return rows.reshape(-1, 2, head_size // 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def _describe_model(writer: Any, config: dict[str, Any], recipe: _Recipe) -> None:
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{recipe.matrices.name}"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(
    writer: Any, config: dict[str, Any], recipe: _Recipe, tokenizer: dict[str, Any]
) -> None:
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    # The server leaves control tokens out of a reply, so `<tool_call>` must not be one.
    types = {
        token["content"]: gguf.TokenType["CONTROL" if token["special"] else "USER_DEFINED"]
        for token in added
    }
    tokens = sorted(ids, key=ids.get)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(recipe.pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([types.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
