"""What Python's `run` costs on the CPU beyond InferenceSession.run, and what `map` itself costs.

Usage: python benchmarks/python_overhead.py BUILD

The targets are 3% for `run`, and 10 microseconds of the caller's thread for a request of `map`.
"""

import collections
import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
from onnx import TensorProto, helper
from python_harness import Feed, sentences, verdict

import shapelane

# Two equal sessions differ by a few percent, with where their weights happen to lie in memory.
SESSIONS_PER_SIDE = 7
TURN_SECONDS = 0.1
# Long enough for the other side's threads to stop spinning.
SETTLE_SECONDS = 0.03
MOST_RATIO = 1.03
MOST_MAP_MICROSECONDS = 10


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    times = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return times


def race(model: Path, feed: Feed, seconds: float, plain_first: bool) -> tuple[float, float]:
    """The median times of a new pair of sessions that take turns: plain, then shapelane."""
    kinds = [onnxruntime.InferenceSession, shapelane.Session][:: 1 if plain_first else -1]
    sessions = [kind(model, providers=["CPUExecutionProvider"]) for kind in kinds]
    plain, ours = sessions[:: 1 if plain_first else -1]
    np.testing.assert_array_equal(ours.run(None, feed)[0], plain.run(None, feed)[0])
    calls = [lambda: plain.run(None, feed), lambda: ours.run(None, feed)]
    times: list[list[float]] = [[], []]
    for turn in range(round(seconds / TURN_SECONDS)):
        time_calls(calls[turn % 2], SETTLE_SECONDS)
        times[turn % 2] += time_calls(calls[turn % 2], TURN_SECONDS)
    return median(times[0]), median(times[1])


def measure_run(name: str, model: Path, feed: Feed, seconds: float) -> bool:
    pairs = [race(model, feed, seconds, pair % 2 == 0) for pair in range(SESSIONS_PER_SIDE)]
    theirs, ours = (median(side) * 1e6 for side in zip(*pairs, strict=True))
    # Within a pair, both sides have met the same state of the machine.
    ratio = median(second / first for first, second in pairs)
    met = ratio <= MOST_RATIO
    print(f"{name:<16}{theirs:>12.2f}{ours:>12.2f}{ratio:>8.3f}  {verdict(met)}")
    return met


def measure_map() -> bool:
    """A model that only adds MiniLM's three inputs, so that all the time is the plumbing's."""
    feeds = [sentences([range(length)]) for length in range(40, 60)]
    *inputs, output = (
        helper.make_tensor_value_info(name, TensorProto.INT64, ["N", "L"])
        for name in [*feeds[0], "sum"]
    )
    nodes = [
        helper.make_node("Add", ["input_ids", "attention_mask"], ["two"]),
        helper.make_node("Add", ["two", "token_type_ids"], ["sum"]),
    ]
    graph = helper.make_graph(nodes, "add", inputs, [output])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    session = shapelane.Session(
        model.SerializeToString(),
        providers=[shapelane.Cpu(threads=1)],
        batch="N",
        pad="L",
        batch_budget=16384,
    )
    for feed, (answer,) in zip(feeds, session.map(None, feeds), strict=True):
        np.testing.assert_array_equal(answer, sum(feed.values()))
    count = 100_000
    rounds = []
    for _ in range(5):
        start, start_here = time.perf_counter(), time.thread_time()
        collections.deque(session.map(None, itertools.islice(itertools.cycle(feeds), count)), 0)
        rounds.append((time.thread_time() - start_here, time.perf_counter() - start))
    here, wall = (median(each) / count * 1e6 for each in zip(*rounds, strict=True))
    met: bool = here <= MOST_MAP_MICROSECONDS
    print(
        f"map, three inputs: {here:.2f} us of the caller's thread for a request, "
        f"{1e6 / wall:.0f} a second  {verdict(met)}"
    )
    return met


def main(build: Path) -> bool:
    print(f"{'median, us':<16}{'plain':>12}{'shapelane':>12}{'ratio':>8}")
    random = np.random.default_rng(0)
    one_node = {"x": random.random((2, 6), np.float32)}
    results = [measure_run("one node", build / "test-models/softmax.onnx", one_node, 0.4)]
    for rows, length in [(1, 32), (8, 64)]:
        feed = sentences(random.integers(1000, 20000, (rows, length)))
        name = f"MiniLM {rows}x{length}"
        results.append(measure_run(name, build / "models/minilm/model.onnx", feed, 3))
    return all([*results, measure_map()])


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1])) else 1)
