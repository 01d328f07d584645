"""Makes Optimum's exports of generative models with random weights, small enough to commit."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import onnx
import transformers
from exporters import (
    CAUSAL_TEXT,
    SPEECH_TO_TEXT,
    TEXT_TO_TEXT,
    Checkpoint,
    export_with_optimum,
    model_class,
)
from tiny_exports import randomize, strip_metadata

TOKEN_IDS = {"vocab_size": 64, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
# With tied embeddings, a random model only repeats its last token.
COMMON = TOKEN_IDS | {"tie_word_embeddings": False}
LLAMA = COMMON | {
    "num_hidden_layers": 2,
    "hidden_size": 16,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 16,
    "max_position_embeddings": 64,
}
# Unlike those of LLAMA and T5, the heads of MISTRAL and MT5 are wide enough to be fused.
MISTRAL = LLAMA | {"hidden_size": 32, "max_position_embeddings": 160, "sliding_window": 70}
GPT2 = COMMON | {"n_layer": 1, "n_embd": 16, "n_head": 2, "n_inner": 16, "n_positions": 48}
T5 = COMMON | {
    "num_layers": 1,
    "d_model": 16,
    "d_kv": 4,
    "d_ff": 16,
    "num_heads": 2,
    "decoder_start_token_id": 0,
}
MT5 = T5 | {"d_kv": 8, "num_decoder_layers": 1}
SPEECH = COMMON | {
    "encoder_layers": 1,
    "decoder_layers": 1,
    "d_model": 16,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 16,
    "decoder_ffn_dim": 16,
    "max_target_positions": 32,
    "decoder_start_token_id": 1,
}
WHISPER = SPEECH | {"num_mel_bins": 4, "max_source_positions": 8, "begin_suppress_tokens": [2]}
SPEECH2TEXT = SPEECH | {"input_feat_per_channel": 4, "conv_channels": 8, "max_source_positions": 32}

SPLIT = ("encoder_model", "decoder_model", "decoder_with_past_model")
MERGED = ("encoder_model", "decoder_model_merged")

# Each entry has the model type, its configuration, the task and the ONNX files to keep.
ARCHITECTURES: dict[str, tuple[str, dict[str, Any], str, tuple[str, ...]]] = {
    "llama": ("llama", LLAMA, CAUSAL_TEXT, ("model",)),
    "gpt2": ("gpt2", GPT2, CAUSAL_TEXT, ("model",)),
    "t5": ("t5", T5, TEXT_TO_TEXT, MERGED),
    "mistral": ("mistral", MISTRAL, CAUSAL_TEXT, ("model",)),
    "mt5": ("mt5", MT5, TEXT_TO_TEXT, MERGED),
    "whisper": ("whisper", WHISPER, SPEECH_TO_TEXT, SPLIT),
    "speech2text": ("speech_to_text", SPEECH2TEXT, SPEECH_TO_TEXT, MERGED),
}


def shorten_names(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """Drops the nodes' names and numbers the inner tensors. Names are most of such a small file."""

    def short(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}") if name.startswith("/") else name

    for node in graph.node:
        node.ClearField("name")
        node.input[:] = map(short, node.input)
        node.output[:] = map(short, node.output)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                shorten_names(attribute.g, names)
    for value in (*graph.initializer, *graph.value_info):
        value.name = short(value.name)


def make(name: str, target: Path) -> None:
    """Writes a folder with the ONNX files and the settings that generation reads."""
    model_type, options, task, files = ARCHITECTURES[name]
    config = transformers.AutoConfig.for_model(model_type, **options)
    model = model_class(task).from_config(config)
    randomize(model)
    target.mkdir()
    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(source)
        flags = ["--nb_max_frames", "16"] if task == SPEECH_TO_TEXT else []
        export_with_optimum(Checkpoint(source, task, ()), Path(folder), *flags)
        for file in files:
            export = onnx.load(Path(folder) / f"{file}.onnx")
            strip_metadata(export)
            shorten_names(export.graph, {})
            onnx.save(export, target / f"{file}.onnx")
        for settings in ("config.json", "generation_config.json"):
            shutil.copy(Path(folder) / settings, target)
