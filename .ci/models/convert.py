"""Downloads a SmolLM2 model and writes it as a 16-bit GGUF file.

llama.cpp's own converter needs PyTorch, which is many times the size of the model.
"""

import argparse
import json
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy the weights' bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

ARCHITECTURE = gguf.MODEL_ARCH.LLAMA


def write_shape(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    setters = {
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "max_position_embeddings": writer.add_context_length,
        "num_attention_heads": writer.add_head_count,
        "num_hidden_layers": writer.add_block_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "vocab_size": writer.add_vocab_size,
    }
    for name, setter in setters.items():
        setter(config[name])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)


def write_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[number] for number in range(len(tokens))])
    writer.add_token_types(kinds)
    # The merges, the special tokens and the chat template.
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def interleave_halves(rows: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Transformers rotates row i of a head with row i + head_size / 2, and llama.cpp with its neighbour."""
    half = head_size // 2
    heads = range(0, len(rows), head_size)
    return rows[[head + row + offset for head in heads for row in range(half) for offset in (0, half)]]


def write_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, int]) -> None:
    names = gguf.TensorNameMap(ARCHITECTURE, config["num_hidden_layers"])
    for name, stored in load_file(folder / "model.safetensors").items():
        weights = stored.astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave_halves(weights, config["hidden_size"] // config["num_attention_heads"])
        # llama.cpp wants the norms' vectors in 32 bits.
        precision = np.float32 if weights.ndim == 1 else np.float16
        writer.add_tensor(f"{names[name.removesuffix('.weight')]}.weight", weights.astype(precision))


def main(model: str, output: Path) -> None:
    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    folder = Path(snapshot_download(model, allow_patterns=files))
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    writer.add_name(model)
    write_shape(writer, config)
    write_tokenizer(writer, folder)
    write_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="its name on Hugging Face")
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    main(options.model, options.output)
