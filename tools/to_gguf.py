"""Converts a SmolLM2 or SmolLM3 checkpoint to the 8-bit GGUF file that llama.cpp loads.

llama.cpp's own converter needs torch. Usage: to_gguf.py CHECKPOINT_FOLDER OUTPUT_FILE
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  Teaches numpy bfloat16, in which the weights are stored.
import numpy as np
from safetensors.numpy import load_file

# By a checkpoint's model type: llama.cpp's name for its way of splitting text into words.
SPLITTERS = {"llama": "smollm", "smollm3": "llama-bpe"}


def write_shape(writer: Any, config: dict[str, Any]) -> None:
    for setting, write in {
        "num_hidden_layers": writer.add_block_count,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "max_position_embeddings": writer.add_context_length,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }.items():
        write(config[setting])


def write_tokenizer(writer: Any, checkpoint: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    by_id = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    types = [gguf.TokenType.NORMAL] * config["vocab_size"]
    for token in tokenizer["added_tokens"]:
        by_id[token["id"]] = token["content"]
        types[token["id"]] = gguf.TokenType["CONTROL" if token["special"] else "USER_DEFINED"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(SPLITTERS[config["model_type"]])
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(types)
    writer.add_add_bos_token(False)  # The chat template writes it.
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)


def interleaved(weights: Any, head_size: int) -> Any:
    """A checkpoint rotates each row with the one half a head on; llama.cpp, with its neighbour."""
    half = head_size // 2
    order = [
        head + row + offset
        for head in range(0, len(weights), head_size)
        for row in range(half)
        for offset in (0, half)
    ]
    return weights[order]


def tensors_of(checkpoint: Path) -> Iterator[tuple[str, Any]]:
    for file in sorted(checkpoint.glob("*.safetensors")):
        yield from load_file(file).items()


def write_weights(writer: Any, checkpoint: Path, config: dict[str, Any]) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in tensors_of(checkpoint):
        weights = stored.astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleaved(weights, config["hidden_size"] // config["num_attention_heads"])
        form = gguf.GGMLQuantizationType["Q8_0" if weights.ndim > 1 else "F32"]
        target = names[name.removesuffix(".weight")] + ".weight"
        writer.add_tensor(target, gguf.quantize(weights, form), raw_dtype=form)


def convert(checkpoint: Path, output: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, arch=config["model_type"])
    write_shape(writer, config)
    write_tokenizer(writer, checkpoint, config)
    write_weights(writer, checkpoint, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
