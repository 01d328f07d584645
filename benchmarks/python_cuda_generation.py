"""Times `Generator` in float16 on CUDA, from Optimum's unchanged exports, beside its peers.

Usage: python benchmarks/python_cuda_generation.py BUILD [--genai FOLDER] [--ctranslate2 FOLDER]

For SmolLM2, one stream must be as fast as onnxruntime-genai, and 64 streams must give 20 times one
stream's tokens a second. Whisper's decoder must be 4 times as fast as a plain loop. Each peer needs
its package, and a folder with its own float16 conversion of the model:

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -o FOLDER \\
        -p fp16 -e cuda --extra_options enable_cuda_graph=true
    ct2-transformers-converter --model openai/whisper-tiny --output_dir FOLDER
"""

import argparse
import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median
from typing import Any

import numpy as np
import tokenizers
from plain_loop import Graph, PlainLoop
from python_harness import Feed, verdict

import shapelane

PROMPT_TOKENS, ANSWER_TOKENS = 64, 128
STREAMS = 64
WHISPER_START = [50258, 50259, 50359, 50363]
MIN_AGREEMENT = 0.98


def seconds_for(work: Callable[[], object]) -> float:
    """The median of five runs, after one that warms up."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times[1:])


def step_rate(generate: Callable[[int], object]) -> float:
    """Tokens a second without the time up to the first token."""
    steps = seconds_for(lambda: generate(1 + ANSWER_TOKENS)) - seconds_for(lambda: generate(1))
    return ANSWER_TOKENS / steps


def report(what: str, baseline: float, ours: float, target: float | None) -> bool:
    met = target is None or ours >= target * baseline
    outcome = "no target" if target is None else verdict(met)
    print(f"{what:<44}{baseline:>9.0f}{ours:>10.0f}{ours / baseline:>8.2f}x  {outcome}", flush=True)
    return met


def genai_rate(folder: str, prompt: list[int]) -> float:
    import onnxruntime_genai as genai

    model = genai.Model(folder)
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=256, min_length=256, do_sample=False)
    generator = genai.Generator(model, parameters)
    generator.append_tokens(np.array([prompt], np.int32))
    times = []
    for _ in range(20 + ANSWER_TOKENS):
        generator.generate_next_token()
        times.append(time.perf_counter())
    return ANSWER_TOKENS / (times[-1] - times[19])


def ctranslate2_rate(folder: str, request: Feed) -> float:
    import ctranslate2

    model = ctranslate2.models.Whisper(folder, device="cuda", compute_type="float16")
    encoded = model.encode(ctranslate2.StorageView.from_array(request["input_features"]))

    def generate(tokens: int) -> None:
        # CTranslate2 gives at most half of `max_length` new tokens.
        (result,) = model.generate(
            encoded,
            [WHISPER_START],
            beam_size=1,
            max_length=2 * tokens + 8,
            suppress_tokens=[50257],
        )
        lengths[tokens] = len(result.sequences_ids[0])

    lengths: dict[int, int] = {}
    return step_rate(generate) * (lengths[1 + ANSWER_TOKENS] - lengths[1]) / ANSWER_TOKENS


def in_own_process(peer: Callable[..., float], *arguments: object) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(peer, *arguments).result()


def agreement(graph: Graph, prompt: list[int], answer: list[int]) -> float:
    """The share of an answer's tokens that float32 would choose after the same earlier tokens."""
    ids = np.array([prompt + answer[:-1]])
    values: Feed = {
        name: np.zeros((1, shape[1], 0, shape[3]), np.float32)
        for name, shape in graph.inputs.items()
        if name.startswith("past")
    }
    values |= {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    values["position_ids"] = np.arange(ids.size)[None]
    chosen = graph.run(values)["logits"][0, len(prompt) - 1 :].argmax(-1)
    return float(np.mean(chosen == answer))


def measure_smollm2(folder: Path, genai: str | None) -> bool:
    text = " ".join(" ".join(topics.values()).split()[:20_000])
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = tokenizer.encode(text).ids
    random = np.random.default_rng(0)
    prompts = [ids[200 * i :][: random.integers(8, 200)] for i in range(STREAMS)]
    lengths = random.integers(32, 257, STREAMS).tolist()
    generator = shapelane.Generator(folder, providers=["cuda"], precision="fp16")
    print(generator.report()["device"])

    def generate(prompts: list[list[int]], lengths: list[int]) -> list[list[int]]:
        streams = [
            generator.submit({"input_ids": np.array([prompt])}, max_tokens=length, stop_tokens=[])
            for prompt, length in zip(prompts, lengths, strict=True)
        ]
        return [stream.result()[0][0].tolist() for stream in streams]

    one = ANSWER_TOKENS / seconds_for(lambda: generate([ids[:PROMPT_TOKENS]], [ANSWER_TOKENS]))
    many = sum(lengths) / seconds_for(lambda: generate(prompts, lengths))
    met = report(f"SmolLM2, {STREAMS} streams, over one", one, many, 20)
    if genai:
        peer = in_own_process(genai_rate, genai, ids[:PROMPT_TOKENS])
        met &= report("SmolLM2, one stream, over onnxruntime-genai", peer, one, 1)
    graph = Graph(folder / "model.onnx")
    answers = generate(prompts, lengths)
    share = np.mean([agreement(graph, prompts[i], answers[i]) for i in range(0, STREAMS, 8)])
    is_right = bool(share >= MIN_AGREEMENT and not generator.report()["warnings"])
    print(f"  float32 on the CPU chooses {share:.2%} of the tokens too: {verdict(is_right)}")
    return met and is_right


def measure_whisper(folder: Path, ctranslate2: str | None) -> bool:
    request = {"input_features": np.random.default_rng(0).random((1, 80, 3000), np.float32)}
    generator = shapelane.Generator(folder, providers=["cuda"], precision="fp16")
    plain = PlainLoop(folder, on_gpu=True)

    def generate(tokens: int) -> list[int]:
        feed = request | {"decoder_input_ids": np.array([WHISPER_START])}
        stream = generator.submit(
            feed, max_tokens=tokens, stop_tokens=[], suppressed_tokens=[], forced_tokens=[]
        )
        return list(stream.result()[0][0].tolist())

    def loop(tokens: int) -> list[int]:
        return plain.generate(request, tokens, start=WHISPER_START)

    ours = step_rate(generate)
    met = report("Whisper's decoder, over the plain loop", step_rate(loop), ours, 4)
    first = [seconds_for(lambda: side(1)) * 1e3 for side in (loop, generate)]  # noqa: B023
    is_right = generate(16) == loop(16) and not generator.report()["warnings"]
    print(f"  the first token takes {first[0]:.1f} ms and {first[1]:.1f} ms")
    print(f"  the first 16 tokens are equal: {verdict(is_right)}")
    if ctranslate2:
        peer = in_own_process(ctranslate2_rate, ctranslate2, request)
        report("Whisper's decoder, over CTranslate2", peer, ours, None)
    return met and is_right


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--genai")
    parser.add_argument("--ctranslate2")
    arguments = parser.parse_args()
    exports = arguments.build / "generators"
    print(f"{'tokens a second':<44}{'baseline':>9}{'Generator':>10}")
    try:
        met = measure_smollm2(exports / "smollm2-optimum", arguments.genai)
    except shapelane.Error as error:
        print(f"skipped: {error}")
        return error.code == "unavailable"
    return measure_whisper(exports / "whisper-tiny-optimum", arguments.ctranslate2) and met


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
