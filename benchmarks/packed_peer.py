"""Times a BERT encoder in float16 the way that Hugging Face's TEI runs one, as a peer.

Usage: python benchmarks/packed_peer.py CHANNELS LAYERS LENGTHS...

Each file of LENGTHS has one request's number of tokens on each line. For each file, this prints the
requests a second, host to host, at the best size of row. Requests lie end to end with no padding.
The products are cuBLASLt's, with GELU as an epilogue. Attention is FlashAttention over ragged rows,
and one kernel adds the residual and normalizes. Each row is a CUDA graph. The weights are random,
and the rows are formed before the clock starts.

It needs torch and triton, which the project does not install.
"""

import sys
import time
from itertools import accumulate, cycle
from pathlib import Path

import torch
import triton
import triton.language as tl
from torch import Tensor

HEADS = 12
ROW_SIZES = (8192, 16384)
ROWS_IN_FLIGHT = 3
SECONDS = 1.2
NORM_ROWS = 4


@triton.jit  # type: ignore[misc, untyped-decorator, unused-ignore]
def add_and_normalize(  # type: ignore[no-untyped-def]
    x, residual, scale, shift, result, width: tl.constexpr, block: tl.constexpr, rows: tl.constexpr
):
    columns = tl.arange(0, block)[None, :]
    inside = columns < width
    places = (tl.program_id(0) * rows + tl.arange(0, rows)[:, None]) * width + columns
    sums = tl.load(x + places, inside, 0.0).to(tl.float32)
    sums += tl.load(residual + places, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, sums - tl.sum(sums, 1)[:, None] / width, 0.0)
    centred *= tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / width + 1e-12)
    scaled = centred * tl.load(scale + columns, inside) + tl.load(shift + columns, inside)
    tl.store(result + places, scaled.to(result.dtype.element_ty), inside)


def normal(*shape: int, deviation: float = 0.04) -> Tensor:
    return (torch.randn(shape, device="cuda") * deviation).half()


class Encoder:
    def __init__(self, width: int, layers: int) -> None:
        self.width = width
        self.words, self.positions = (normal(n, width, deviation=1) for n in (30522, 512))
        self.scale, self.shift = 1 + normal(width), normal(width)
        shapes = [(3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]
        self.layers = [
            [(normal(n), normal(n, k, deviation=0.7 / k**0.5).T) for n, k in shapes]
            for _ in range(layers)
        ]

    def norm(self, x: Tensor, residual: Tensor, is_last: bool = False) -> Tensor:
        result = torch.empty_like(x, dtype=torch.float32 if is_last else torch.float16)
        block = triton.next_power_of_2(self.width)
        add_and_normalize[(len(x) // NORM_ROWS,)](
            x, residual, self.scale, self.shift, result, self.width, block, NORM_ROWS
        )
        return result

    def __call__(self, row: Tensor, tokens: int, longest: int) -> Tensor:
        ids, positions, starts = row.tensor_split([tokens, 2 * tokens])
        x = self.norm(self.words[ids], self.positions[positions])
        for layer in self.layers:
            qkv, out, up, down = layer
            heads = torch.addmm(qkv[0], x, qkv[1]).view(tokens, 3, HEADS, -1).unbind(1)
            mixed = torch.ops.aten._flash_attention_forward(
                *heads, starts, starts, longest, longest, 0.0, False, False
            )[0]
            x = self.norm(torch.addmm(out[0], mixed.view(tokens, -1), out[1]), x)
            hidden = torch._addmm_activation(up[0], x, up[1], use_gelu=True)
            x = self.norm(torch.addmm(down[0], hidden, down[1]), x, layer is self.layers[-1])
        return x


def fill_rows(lengths: list[int], tokens: int) -> list[tuple[int, Tensor]]:
    """Returns each full row's number of requests, and its ids, positions and starts."""
    groups: list[list[int]] = [[]]
    for length in 3 * lengths:
        if sum(groups[-1]) + length > tokens:
            groups.append([])
        groups[-1].append(length)
    slots = max(map(len, groups))
    rows = []
    for group in groups[:-1]:
        positions = [i for length in group for i in range(length)] + [0] * (tokens - sum(group))
        starts = accumulate(group + [0] * (slots - len(group)), initial=0)
        values = [*torch.randint(30000, (tokens,)).tolist(), *positions, *starts]
        rows.append((len(group), torch.tensor(values, dtype=torch.int32).pin_memory()))
    return rows


class Lane:
    """A stream, a CUDA graph, and the buffers of one row in flight."""

    def __init__(self, encoder: Encoder, row: Tensor, tokens: int, longest: int) -> None:
        self.stream, self.graph, self.row = torch.cuda.Stream(), torch.cuda.CUDAGraph(), row.cuda()
        encoder(self.row, tokens, longest)
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.result = encoder(self.row, tokens, longest)
        self.answer = torch.empty_like(self.result, device="cpu").pin_memory()

    def start(self, row: Tensor) -> None:
        self.stream.synchronize()
        with torch.cuda.stream(self.stream):
            self.row.copy_(row, non_blocking=True)
            self.graph.replay()
            self.answer.copy_(self.result, non_blocking=True)


def requests_per_second(encoder: Encoder, lengths: list[int], tokens: int) -> float:
    rows = fill_rows(lengths, tokens)
    lanes = [Lane(encoder, rows[0][1], tokens, max(lengths)) for _ in range(ROWS_IN_FLIGHT)]
    torch.cuda.synchronize()
    requests, start = 0, time.perf_counter()
    for (count, row), lane in zip(cycle(rows), cycle(lanes)):
        lane.start(row)
        requests += count
        if time.perf_counter() - start > SECONDS:
            break
    torch.cuda.synchronize()
    return requests / (time.perf_counter() - start)


def main(width: str, layers: str, *files: str) -> None:
    encoder = Encoder(int(width), int(layers))
    for file in files:
        lengths = [int(word) for word in Path(file).read_text().split()]
        print(max(requests_per_second(encoder, lengths, tokens) for tokens in ROW_SIZES))


if __name__ == "__main__":
    main(*sys.argv[1:])
