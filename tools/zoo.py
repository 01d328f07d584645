"""Exports well-known models to ONNX with both Optimum and PyTorch's dynamo exporter.

Usage: python tools/zoo.py build/zoo
       python tools/zoo.py --tiny tests/exports
       python tools/zoo.py --generators build/generators

The first form exports real weights to FOLDER/NAME-EXPORTER/model.onnx. The second exports small
models with random weights to FOLDER/NAME-EXPORTER.onnx. The third exports real generative models.
Generative models, tiny or real, are exported only with Optimum and always to a folder. An export
appears whole or not at all. Existing exports are kept, so delete one to have it made again.
"""

import argparse
import tempfile
from pathlib import Path

import tiny_exports
import tiny_generators
from exporters import (
    AUDIO,
    CAUSAL_TEXT,
    EXPORTERS,
    FEATURES,
    IMAGE_CLASSES,
    PIXELS,
    SPEECH,
    SPEECH_TO_TEXT,
    TEXT_CLASSES,
    TEXT_TO_TEXT,
    TOKENS,
    TYPED_TOKENS,
    Checkpoint,
)

CHECKPOINTS = {
    "minilm": Checkpoint("sentence-transformers/all-MiniLM-L6-v2", FEATURES, TYPED_TOKENS),
    "e5-small": Checkpoint("intfloat/e5-small-v2", FEATURES, TYPED_TOKENS),
    "reranker": Checkpoint("cross-encoder/ms-marco-MiniLM-L6-v2", TEXT_CLASSES, TYPED_TOKENS),
    "sst2": Checkpoint(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english", TEXT_CLASSES, TOKENS
    ),
    "mpnet": Checkpoint("sentence-transformers/all-mpnet-base-v2", FEATURES, TOKENS),
    "roberta": Checkpoint("FacebookAI/roberta-base", FEATURES, TOKENS),
    "bert-base": Checkpoint("google-bert/bert-base-uncased", FEATURES, TYPED_TOKENS),
    "vit": Checkpoint("google/vit-base-patch16-224", IMAGE_CLASSES, PIXELS),
    "resnet50": Checkpoint("microsoft/resnet-50", IMAGE_CLASSES, PIXELS),
    "wav2vec2": Checkpoint("facebook/wav2vec2-base-960h", SPEECH, AUDIO),
}
GENERATORS = {
    "smollm2": Checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct", CAUSAL_TEXT, ()),
    "distilgpt2": Checkpoint("distilbert/distilgpt2", CAUSAL_TEXT, ()),
    "t5-small": Checkpoint("google-t5/t5-small", TEXT_TO_TEXT, ()),
    "whisper-tiny": Checkpoint("openai/whisper-tiny", SPEECH_TO_TEXT, ()),
}


def make(folder: Path, name: str, exporter: str, tiny: bool) -> None:
    is_file = tiny and name in tiny_exports.ARCHITECTURES
    target = folder / (f"{name}-{exporter}.onnx" if is_file else f"{name}-{exporter}")
    if target.exists():
        return
    print(f"Exporting {target}", flush=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        partial = Path(scratch) / target.name
        if is_file:
            tiny_exports.make(name, exporter, partial)
        elif tiny:
            tiny_generators.make(name, partial)
        else:
            partial.mkdir()
            EXPORTERS[exporter]((CHECKPOINTS | GENERATORS)[name], partial)
        partial.replace(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tiny", action="store_true", help="export small, random models")
    parser.add_argument("--generators", action="store_true", help="export only generative models")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for exporter in () if arguments.generators else EXPORTERS:
        for name in tiny_exports.ARCHITECTURES if arguments.tiny else CHECKPOINTS:
            make(arguments.folder, name, exporter, arguments.tiny)
    if arguments.tiny or arguments.generators:
        for name in tiny_generators.ARCHITECTURES if arguments.tiny else GENERATORS:
            make(arguments.folder, name, "optimum", arguments.tiny)


if __name__ == "__main__":
    main()
