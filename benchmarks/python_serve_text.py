"""/v1/embeddings with 32 texts a request against `Embedder`. The target is 60% of its rate.

Usage: python benchmarks/python_serve_text.py BUILD [--model MODEL] [--provider NAME] [...]

Both sides embed the same texts with the same model and settings, in alternating rounds. The
target is for base64, which OpenAI's client asks for. The clients send requests that were encoded
beforehand, and decode the responses only in a pass that is not timed.
"""

import argparse
import asyncio
import base64
import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray
from python_embedder import encoder_of, make_folder, rate
from python_harness import verdict

import shapelane

sys.path.append(str(Path(__file__).parent.parent / "tools"))
from traffic import paragraphs

TEXTS_IN_REQUEST = 32
REQUEST_HEAD = "POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
ROUNDS = 3
TARGET = 0.6
TOLERANCE = 5e-3


@contextmanager
def serving(model: Path, provider: str, precision: str) -> Iterator[int]:
    """Starts the server, and yields its port."""
    flags = ["--provider", provider, "--precision", precision, "--port", "0", "--json"]
    command = [sys.executable, "-m", "shapelane", "serve", str(model), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            lines = itertools.takewhile(lambda line: line != "}\n", server.stdout)
            yield json.loads("".join(lines) + "}")["port"]
        finally:
            server.terminate()


def requests_for(texts: list[str], encoding: str) -> list[bytes]:
    requests = []
    for start in range(0, len(texts), TEXTS_IN_REQUEST):
        fields = {"input": texts[start : start + TEXTS_IN_REQUEST], "encoding_format": encoding}
        body = json.dumps(fields).encode()
        head = f"{REQUEST_HEAD}\r\nContent-Length: {len(body)}"
        requests.append(head.encode() + b"\r\n\r\n" + body)
    return requests


async def send_all(
    port: int, requests: list[bytes], clients: int, take: Callable[[int, bytes], object]
) -> None:
    """Each client sends the next request once its last is answered. `take` gets each body."""
    unsent = enumerate(requests)

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        for number, request in unsent:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
            assert head.startswith(b"HTTP/1.1 200"), body
            take(number, body)
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))


def served_vectors(port: int, texts: list[str], clients: int) -> NDArray[Any]:
    bodies: dict[int, bytes] = {}
    asyncio.run(send_all(port, requests_for(texts, "base64"), clients, bodies.__setitem__))
    rows = (row for number in sorted(bodies) for row in json.loads(bodies[number])["data"])
    return np.stack([np.frombuffer(base64.b64decode(row["embedding"]), "<f4") for row in rows])


def measure(embedder: shapelane.Embedder, port: int, texts: list[str], clients: int) -> bool:
    def over_http(encoding: str) -> Callable[[list[str]], Any]:
        requests = requests_for(texts, encoding)
        return lambda _: asyncio.run(send_all(port, requests, clients, lambda *_: None))

    # This pass also warms up both sides.
    error = np.abs(served_vectors(port, texts, clients) - encoder_of(embedder)(texts)).max()
    sides = {
        "Embedder": encoder_of(embedder),
        "HTTP, base64": over_http("base64"),
        "HTTP, float": over_http("float"),
    }
    rounds = [[rate(side, texts) for side in sides.values()] for _ in range(ROUNDS)]
    rates = [median(each) for each in zip(*rounds, strict=True)]
    print(f"{'':<14}{'texts/s':>9}{'ratio':>8}")
    for name, speed in zip(sides, rates, strict=True):
        print(f"{name:<14}{speed:>9.0f}{speed / rates[0]:>8.2f}")
    met = bool(rates[1] >= TARGET * rates[0] and error <= TOLERANCE)
    print(f"{len(texts)} texts, {clients} clients, largest difference {error:.1e}: {verdict(met)}")
    return met


def measure_peer(port: int, texts: list[str]) -> None:
    requests = requests_for(texts, "base64")

    def with_clients(clients: int) -> float:
        return rate(
            lambda _: asyncio.run(send_all(port, requests, clients, lambda *_: None)), texts
        )

    print(f"{'The peer':<14}{max(map(with_clients, (16, 16, 128))):>9.0f}")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--model", type=Path, help="a folder or a plan; by default, MiniLM")
    parser.add_argument("--provider", default="cuda")
    parser.add_argument("--precision", default="fp16")
    parser.add_argument("--peer-port", type=int, help="of another local server for the model")
    parser.add_argument("--texts", type=int, default=100_000, help="in each round")
    parser.add_argument("--clients", type=int, default=128, help="at most 32 fit a CPU's queue")
    flags = parser.parse_args()
    texts = list(itertools.islice(itertools.cycle(paragraphs()), flags.texts))
    with tempfile.TemporaryDirectory() as scratch:
        model = flags.model or make_folder(Path(scratch, "minilm"), flags.build)
        try:
            embedder = shapelane.Embedder(
                model, providers=[flags.provider], precision=flags.precision
            )
        except shapelane.Error as error:
            print(f"skipped: {error}")
            return error.code == "unavailable"
        print(embedder.session.report()["device"])
        with embedder, serving(model, flags.provider, flags.precision) as port:
            met = measure(embedder, port, texts, flags.clients)
        if flags.peer_port:
            measure_peer(flags.peer_port, texts[: len(texts) // 10])
        return met


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
