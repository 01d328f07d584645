"""Downloads the real models behind the demo, the tests and the benchmarks.

Usage: python tools/models.py FOLDER NAME...

Each ends up as FOLDER/NAME/model.onnx. That file appears last, so a folder that has it is whole.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import hf_hub_download


def minilm(model: Path) -> None:
    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(repository, "vocab.txt"), model.with_name("vocab.txt"))
    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), model)


def piper(model: Path) -> None:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", voice), model)


def resnet50(model: Path) -> None:
    import resnet  # Needs onnx and safetensors, which the demo does not install.

    resnet.export(Path(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")), model)


MODELS: dict[str, Callable[[Path], None]] = {f.__name__: f for f in (minilm, piper, resnet50)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=MODELS)
    arguments = parser.parse_args()
    for name in arguments.names:
        partial = arguments.folder / name / "model.onnx.partial"
        partial.parent.mkdir(parents=True, exist_ok=True)
        MODELS[name](partial)
        partial.replace(partial.with_suffix(""))


if __name__ == "__main__":
    main()
