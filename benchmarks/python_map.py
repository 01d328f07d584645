"""`map` on a GPU against InferenceSession.run from its best number of threads. The target is 10x.

Usage: python benchmarks/python_map.py BUILD [MODEL... | --float16]

Both sides take the same single requests in arrival order, host to host, on the same model file.
With --float16 it prints only the rate of `map` in that precision, for `cuda_packed`.
"""

import itertools
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from python_harness import Feed, sentences, verdict

import shapelane

TOLERANCES = {"minilm": 2e-3, "minilm-fp16": 5e-3}
THREAD_COUNTS = [1, 2, 4, 8, 16, 32]
TRIAL_SECONDS = 0.4
ROUND_SECONDS = 1.2
ROUNDS = 3
TARGET = 10


class Plain:
    """Threads that each take the next request. They last, and so does what is cached for them."""

    def __init__(self, session: Any, feeds: list[Feed], threads: int) -> None:
        self.session = session
        self.feeds = itertools.cycle(feeds)
        self.threads = threads
        self.pool = ThreadPoolExecutor(threads)
        self.rate(TRIAL_SECONDS / 3)

    def rate(self, seconds: float) -> float:
        def work(_: int) -> int:
            count = 0
            while time.perf_counter() < start + seconds:
                self.session.run(None, next(self.feeds))
                count += 1
            return count

        start = time.perf_counter()
        return sum(self.pool.map(work, range(self.threads))) / (time.perf_counter() - start)


class Mapped:
    """Holds each answer to that of plain ONNX Runtime, relative to its largest value."""

    def __init__(
        self, session: shapelane.Session, feeds: list[Feed], expected: list[NDArray[Any]]
    ) -> None:
        self.session = session
        self.feeds = feeds
        self.expected = expected
        self.scales = [float(np.abs(answer).max()) for answer in expected]
        self.errors = [0.0]

    def check_every_value(self) -> None:
        answers = self.session.map(None, self.feeds)
        for (answer,), wanted, scale in zip(answers, self.expected, self.scales, strict=True):
            assert answer.shape == wanted.shape
            self.errors.append(float(np.abs(answer - wanted).max()) / scale)

    def rate(self, seconds: float) -> float:
        """Over whole passes. It reads the last value of each answer, and checks them afterwards."""

        def passes() -> Iterator[list[Feed]]:
            while time.perf_counter() < start + seconds:
                yield self.feeds

        start = time.perf_counter()
        answers = self.session.map(None, itertools.chain.from_iterable(passes()))
        values = [answer.item(-1) for (answer,) in answers]
        rate = len(values) / (time.perf_counter() - start)
        wanted = [answer.item(-1) for answer in self.expected]
        differences = np.abs(np.reshape(values, (-1, len(wanted))) - wanted)
        self.errors.append(float((differences / self.scales).max()))
        return rate


def read_traffic(build: Path) -> list[Feed]:
    lines = (build / "models/traffic/paragraphs.txt").read_text().splitlines()
    return [sentences([[int(word) for word in line.split()]]) for line in lines]


def print_float16_rate(build: Path) -> bool:
    model = build / "zoo/minilm-optimum/model.onnx"
    feeds = read_traffic(build)
    with shapelane.Session(model, providers=["cuda"], precision="fp16") as session:
        plain = onnxruntime.InferenceSession(model, providers=["CUDAExecutionProvider"])
        mapped = Mapped(session, feeds, [plain.run(None, feed)[0] for feed in feeds])
        mapped.check_every_value()
        print(median(mapped.rate(ROUND_SECONDS) for _ in range(ROUNDS)))
    return bool(np.max(mapped.errors) <= TOLERANCES["minilm-fp16"])


def measure(build: Path, name: str, provider: str) -> bool:
    model = build / "models" / name / "model.onnx"
    feeds = read_traffic(build)
    session = shapelane.Session(
        model,
        providers=[provider],
        profiles="batch_size=1:64:1024,sequence_length=1:48:256",
        batch="batch_size",
        pad="sequence_length",
        strict=True,
        no_cache=True,
    )
    session.warm_up(feeds)
    # cuDNN's attention compiles for each new shape, which would stall the plain side.
    options = {"sdpa_kernel": 23} if name.endswith("fp16") else {}
    plain = onnxruntime.InferenceSession(model, providers=[(provider, options)])
    assert plain.get_providers()[0] == provider
    mapped = Mapped(session, feeds, [plain.run(None, feed)[0] for feed in feeds])
    mapped.rate(2 * ROUND_SECONDS)
    mapped.check_every_value()
    loads = (Plain(plain, feeds, threads) for threads in THREAD_COUNTS)
    best = max(loads, key=lambda load: load.rate(TRIAL_SECONDS))
    rounds = [(best.rate(ROUND_SECONDS), mapped.rate(ROUND_SECONDS)) for _ in range(ROUNDS)]
    theirs, ours = map(median, zip(*rounds, strict=True))
    error = np.max(mapped.errors)
    met = bool(ours >= TARGET * theirs and error <= TOLERANCES[name])
    print(
        f"{name:<13}{theirs:>9.0f}{best.threads:>9}{ours:>9.0f}{ours / theirs:>8.1f}{error:>9.1e}"
        f"  {verdict(met)}",
        flush=True,
    )
    session.close()
    return met


def main(build: Path, names: list[str]) -> bool:
    if names == ["--float16"]:
        return print_float16_rate(build)
    provider = "CUDAExecutionProvider"
    try:
        probe = shapelane.Session(build / "test-models/softmax.onnx", providers=[provider])
    except shapelane.Error as error:
        print(f"skipped: {error}")
        return error.code == "unavailable"
    print(probe.report()["device"])
    print(f"{'a second':<13}{'plain':>9}{'threads':>9}{'map':>9}{'ratio':>8}{'error':>9}")
    results = [measure(build, name, provider) for name in names or TOLERANCES]
    return all(results)


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1]), sys.argv[2:]) else 1)
