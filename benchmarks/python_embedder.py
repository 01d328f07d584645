"""`Embedder` beside its peers, from strings to vectors in host memory.

Usage: python benchmarks/python_embedder.py BUILD [--texts N] [--rounds N] [--gpu-only]

On the CPU, the peer is fastembed on the same ONNX file, and the target is 1x. On a GPU, the peer is
sentence-transformers at its best batch size, both are in float16, and the target is 5x. The texts
are the paragraphs of Python's help. `make bench-text` runs this where both peers are installed.
"""

import argparse
import itertools
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from python_harness import verdict

import shapelane

sys.path.append(str(Path(__file__).parent.parent / "tools"))
from traffic import MAX_TOKENS, paragraphs

ORIGINAL = "sentence-transformers/all-MiniLM-L6-v2"
CPU_TEXTS = 1_000
GPU_TEXTS = 50_000
BATCH_SIZES = [32, 64, 128, 256, 512, 1024, 2048]

Encode = Callable[[list[str]], NDArray[Any]]


def rate(encode: Callable[[list[str]], object], texts: list[str]) -> float:
    start = time.perf_counter()
    encode(texts)
    return len(texts) / (time.perf_counter() - start)


def race(
    name: str, theirs: Encode, ours: Encode, texts: list[str], rounds: int, target: float
) -> bool:
    """The two take turns, after a run of each that warms it up and checks the vectors."""
    error = float(np.abs(ours(texts) - theirs(texts)).max())
    rates = [(rate(theirs, texts), rate(ours, texts)) for _ in range(rounds)]
    their_rate, our_rate = map(median, zip(*rates, strict=True))
    met = our_rate >= target * their_rate and error < 5e-3
    print(
        f"{name:<52}{their_rate:>9.0f}{our_rate:>10.0f}{our_rate / their_rate:>7.2f}{error:>9.1e}"
        f"  {verdict(met)}",
        flush=True,
    )
    return met


def make_folder(folder: Path, build: Path) -> Path:
    """Puts MiniLM's export beside its tokenizer and settings."""
    files = snapshot_download(ORIGINAL, allow_patterns=["*.json"])
    shutil.copytree(files, folder, ignore=lambda _, names: [n for n in names if "onnx" in n])
    shutil.copy(build / "models/minilm/model.onnx", folder / "model.onnx")
    # fastembed takes its limit from here, and not from sentence-transformers' files.
    (folder / "tokenizer_config.json").write_text(
        f'{{"model_max_length": {MAX_TOKENS}, "pad_token": "[PAD]"}}'
    )
    return folder


def encoder_of(embedder: shapelane.Embedder) -> Encode:
    return lambda texts: embedder.encode(texts, show_progress_bar=False)


def on_cpu(folder: Path, texts: list[str], rounds: int) -> bool:
    from fastembed import TextEmbedding

    providers = ["CPUExecutionProvider"]
    peer = TextEmbedding(ORIGINAL, specific_model_path=str(folder), providers=providers)
    with shapelane.Embedder(folder, providers=providers) as embedder:
        ours = encoder_of(embedder)
        return race("CPU, fastembed", lambda x: np.array([*peer.embed(x)]), ours, texts, rounds, 1)


def on_gpu(folder: Path, texts: list[str], rounds: int) -> bool:
    import torch

    if not torch.cuda.is_available():
        print("GPU: skipped, because PyTorch finds none")
        return True
    from sentence_transformers import SentenceTransformer

    print(torch.cuda.get_device_name())
    peer = SentenceTransformer(ORIGINAL, device="cuda").half()

    def with_batch_size(size: int) -> Encode:
        return lambda texts: peer.encode(texts, batch_size=size)

    trial = texts[: len(texts) // 4 + 1]
    best = max(BATCH_SIZES, key=lambda n: max(rate(with_batch_size(n), trial) for _ in range(2)))
    with shapelane.Embedder(folder, providers=["cuda"], precision="fp16") as embedder:
        title = f"GPU, sentence-transformers in batches of {best}"
        return race(title, with_batch_size(best), encoder_of(embedder), texts, rounds, 5)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--texts", type=int, help="how many texts a round has")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gpu-only", action="store_true")
    arguments = parser.parse_args()

    def texts(default: int) -> list[str]:
        return list(itertools.islice(itertools.cycle(paragraphs()), arguments.texts or default))

    print(f"{'texts a second':<52}{'peer':>9}{'Embedder':>10}{'ratio':>7}{'error':>9}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = make_folder(Path(scratch, "minilm"), arguments.build)
        met_on_cpu = arguments.gpu_only or on_cpu(folder, texts(CPU_TEXTS), arguments.rounds)
        return on_gpu(folder, texts(GPU_TEXTS), arguments.rounds) and met_on_cpu


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
