"""Times torch.compile, host to host, as a peer: sorted requests, pinned memory, random weights.

Usage: python benchmarks/torch_peer.py BUILD MODEL PRECISION [--lock FILE] [--latency]

With --latency it times one text of 32 tokens instead, device to device, with CUDA graphs.

It needs torch, transformers and torchvision, which the project does not install.
"""

import argparse
import fcntl
import sys
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from statistics import median

import torch
from torch import Tensor

MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
BATCH_SIZES = (32, 64, 128, 256)
IMAGES = 768
STREAMS = 3
TRIAL_SECONDS = 0.5

Batch = list[Tensor]
Forward = Callable[..., Tensor]


def encoder(name: str, precision: torch.dtype) -> Forward:
    from transformers import BertConfig, BertModel

    config = BertConfig(**(MINILM if name == "minilm" else {}))
    model = BertModel(config, add_pooling_layer=False).eval().to("cuda", precision)

    def forward(ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        outputs = model(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return outputs.last_hidden_state.float()

    return forward


def resnet(precision: torch.dtype) -> Forward:
    from torchvision.models import resnet50

    model = resnet50().eval().to("cuda", precision, memory_format=torch.channels_last)

    def forward(pixels: Tensor) -> Tensor:
        return model(pixels.to(precision, memory_format=torch.channels_last)).float()

    return forward


def vit(precision: torch.dtype) -> Forward:
    from transformers import ViTConfig, ViTForImageClassification

    model = ViTForImageClassification(ViTConfig(num_labels=1000)).eval().to("cuda", precision)

    def forward(pixels: Tensor) -> Tensor:
        return model(pixel_values=pixels.to(precision)).logits.float()

    return forward


def text_batches(traffic: Path, size: int) -> list[Batch]:
    lines = traffic.read_text().splitlines()
    requests = sorted((torch.tensor(list(map(int, line.split()))) for line in lines), key=len)
    batches = []
    for start in range(0, len(requests), size):
        ids = torch.nn.utils.rnn.pad_sequence(requests[start : start + size], batch_first=True)
        batches.append([x.pin_memory() for x in (ids, (ids != 0).long(), torch.zeros_like(ids))])
    return batches


class Workload:
    """Batches and room for their answers, all pinned. Streams let copies overlap the compute."""

    def __init__(self, forward: Forward, batches: list[Batch]) -> None:
        self.forward = forward
        self.batches = batches
        self.size = len(batches[0][0])
        self.streams = [torch.cuda.Stream() for _ in range(STREAMS)]
        self.answers = [self.answer(batch).cpu().pin_memory() for batch in batches]
        self.run_once()
        if not all(answer.isfinite().all() for answer in self.answers):
            raise SystemExit("error: the model's answers are not finite")

    def answer(self, batch: Batch) -> Tensor:
        inputs = [x.to("cuda", non_blocking=True) for x in batch]
        if inputs[0].is_floating_point():
            # Of an image's axes, only the batch varies.
            torch._dynamo.mark_static(inputs[0], [1, 2, 3])
        return self.forward(*inputs)

    def run_once(self) -> int:
        for stream, batch, answer in zip(cycle(self.streams), self.batches, self.answers):
            with torch.cuda.stream(stream):
                answer.copy_(self.answer(batch), non_blocking=True)
        torch.cuda.synchronize()
        return sum(map(len, self.answers))

    def requests_per_second(self, seconds: float) -> float:
        start = time.perf_counter()
        requests = 0
        while time.perf_counter() - start < seconds:
            requests += self.run_once()
        return requests / (time.perf_counter() - start)


def prepare(build: Path, name: str, precision: torch.dtype) -> list[Workload]:
    if name in ("resnet50", "vit"):
        forward = resnet(precision) if name == "resnet50" else vit(precision)
        images = torch.randn(IMAGES, 3, 224, 224).pin_memory()
        batchings = [[[pixels] for pixels in images.split(size)] for size in BATCH_SIZES]
    else:
        forward = encoder(name, precision)
        traffic = build / "models/traffic/paragraphs.txt"
        batchings = [text_batches(traffic, size) for size in BATCH_SIZES]
    compiled = torch.compile(forward, dynamic=True)
    return [Workload(compiled, batches) for batches in batchings]


def lone_request_seconds(forward: Forward, seconds: float) -> float:
    compiled = torch.compile(forward, mode="reduce-overhead", dynamic=False)
    ids = torch.randint(1000, 21000, (1, 32), device="cuda")
    inputs = (ids, torch.ones_like(ids), torch.zeros_like(ids))
    for tensor in inputs:
        # So that a replay need not copy them.
        torch._dynamo.mark_static_address(tensor)

    def once() -> float:
        start = time.perf_counter()
        compiled(*inputs)
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return median([once() for _ in range(round(seconds / min(once() for _ in range(20))))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("model", choices=["minilm", "bert-base", "resnet50", "vit"])
    parser.add_argument("precision", choices=["fp32", "fp16"])
    parser.add_argument("--seconds", type=float, default=5, help="the length of each of 3 runs")
    parser.add_argument("--lock", type=Path, help="a file to lock while timing, to take turns")
    parser.add_argument("--latency", action="store_true", help="for a text model")
    parser.add_argument("--bare", action="store_true", help="print only the requests a second")
    arguments = parser.parse_args()
    label = f"torch.compile {arguments.model} {arguments.precision}"
    if not torch.cuda.is_available():
        print(f"{label}: skipped, as torch finds no CUDA device")
        return

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("high")  # TF32, which is ONNX Runtime's default too.
    torch.backends.cudnn.benchmark = True
    precision = torch.float16 if arguments.precision == "fp16" else torch.float32
    if arguments.latency:
        took = lone_request_seconds(encoder(arguments.model, precision), arguments.seconds)
        print(f"{label}: {took * 1e3:.3f} ms for 1x32, with torch {torch.__version__}")
        return
    workloads = prepare(arguments.build, arguments.model, precision)
    print(f"{label}: compiled", file=sys.stderr)

    with (arguments.lock or arguments.build / "torch_peer.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        best = max(workloads, key=lambda each: each.requests_per_second(TRIAL_SECONDS))
        rates = [best.requests_per_second(arguments.seconds) for _ in range(3)]
    if arguments.bare:
        print(median(rates))
        return
    print(
        f"{label}: {median(rates):.0f} requests a second ({min(rates):.0f} to {max(rates):.0f}),"
        f" in batches of {best.size}, with torch {torch.__version__}"
        f" on {torch.cuda.get_device_name()}"
    )


if __name__ == "__main__":
    main()
