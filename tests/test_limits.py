"""Input past a limit is refused in little memory, however much it claims to hold."""

import io
import json
import resource
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from building import model, node

GIB = 1 << 30


def npy_header(shape, descr="<f4"):
    stream = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_2_0(stream, header)
    return stream.getvalue()


def sparse(name, start, size):
    with Path(name).open("wb") as file:
        file.write(start)
        file.truncate(len(start) + size)
    return name


def text(name, contents):
    Path(name).write_text(contents)
    return name


def bomb(shape, unpacked, stated=None):
    """An npz of a few megabytes whose array is followed by `unpacked` bytes of zeros."""
    header = npy_header(shape)
    packer = zlib.compressobj(wbits=-15)
    start = packer.compress(header) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(bytes(1 << 24)) + packer.flush(zlib.Z_FULL_FLUSH)
    with zipfile.ZipFile("bomb.npz", "w") as archive:
        archive.writestr("x.npy", start + block * (unpacked >> 24) + packer.flush())
        # The central directory is written last, from this record.
        (entry,) = archive.infolist()
        entry.compress_type = zipfile.ZIP_DEFLATED
        entry.file_size = len(header) + (unpacked if stated is None else stated)
    return "bomb.npz"


def many_arrays():
    with zipfile.ZipFile("many.npz", "w") as archive:
        for number in range(10_001):
            archive.writestr(f"{number}.npy", b"")
    return "many.npz"


def high_rank_model():
    shape = [1] * 65
    onnx.save(model([node("Neg", ["x"], ["y"])], {"x": shape}, {"y": shape}), "rank.onnx")
    return "rank.onnx"


def tensor_proto(dims):
    return sparse("x.pb", onnx.TensorProto(dims=dims, data_type=1).SerializeToString(), 0)


def plan(**keys):
    return text("plan.json", json.dumps({"version": 1, "model": "m.onnx"} | keys))


INPUTS = {
    "tensor bytes": (lambda: sparse("x.npy", npy_header((3 * GIB,)), 12 * GIB), "limit"),
    "text elements": (lambda: sparse("x.npy", npy_header((GIB,), "|S1"), GIB), "limit"),
    "npy rank": (lambda: sparse("x.npy", npy_header((1,) * 65), 4), "65 axes, but the limit"),
    "npy header": (
        lambda: sparse("x.npy", b"\x93NUMPY\2\0" + struct.pack("<I", GIB), GIB),
        "limit",
    ),
    "unpacked npz": (lambda: bomb((3 * GIB,), 12 * GIB), "unpacked, it has"),
    "npz beyond its header": (lambda: bomb((1,), GIB), "more data follows"),
    "npz beyond its size": (lambda: bomb((1,), GIB, stated=4), "damaged"),
    "npz arrays": (many_arrays, "10001 arrays, but the limit"),
    "pb rank": (lambda: tensor_proto([1] * 100_000), "limit"),
    "pb bytes": (lambda: tensor_proto([3 * GIB]), "limit"),
}
MODELS = {
    "model size": (lambda: sparse("m.onnx", b"", 3 * GIB), "external data"),
    "model rank": (high_rank_model, "65 axes, but the limit"),
    "plan size": (lambda: sparse("plan.json", b"{", GIB), "limit"),
    "plan nesting": (lambda: text("plan.json", "[" * 500_000), "limit of 16"),
    "plan values": (lambda: plan(providers=[{}] * 200_000), "limit"),
    "plan keys": (lambda: plan(pad_values=dict.fromkeys(range(70_000), 0)), "limit"),
}


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))


def refusal(shapelane, *words):
    return shapelane(*words, status=2, preexec_fn=limit_memory).stderr


@pytest.mark.parametrize("name", INPUTS)
def test_an_input_past_a_limit(shapelane, name):
    make, cause = INPUTS[name]
    assert cause in refusal(shapelane, "run", shapelane.model("any_rank"), make(), "-o", "y.npz")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_or_plan_past_a_limit(shapelane, name):
    make, cause = MODELS[name]
    assert cause in refusal(shapelane, "inspect", make())


def test_a_setup_past_a_limit(shapelane):
    softmax = shapelane.model("softmax")
    profiles = plan(model=str(softmax), profiles=["N=1,L=1"] * 257)
    assert "257 profiles, but the limit" in refusal(shapelane, "inspect", profiles)
    buckets = ["--profile", f"N=1:2:{GIB},L=1:2:{GIB}", "--pad", "N", "--pad", "L"]
    words = ["compile", softmax, "--provider", "qnn", *buckets, "-o", "built"]
    assert "the limit is 256 buckets" in refusal(shapelane, *words)
