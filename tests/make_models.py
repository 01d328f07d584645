"""Writes the tiny models that the tests and benchmarks load.

Usage: python tests/make_models.py FOLDER
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from building import FLOAT, INT64, declare, graph, model, node
from encoders import ENCODERS
from onnx import TensorProto, helper, numpy_helper
from traps import TRAPS

ODD_NAMES = [
    "in:0",
    "in",
    "scope::w_1",
    "/a/b.0/c",
    "x,y",
    "two words",
    "k[0]=2x3",
    "größe",
    "file",
]
PLAIN_TYPES = "FLOAT DOUBLE FLOAT16 BFLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"
NARROW_TYPES = (
    "FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ FLOAT8E8M0 INT4 UINT4 INT2 UINT2"
)


def unary(op, **attributes):
    return model([node(op, ["x"], ["y"], **attributes)], {"x": ["N", "L"]}, {"y": ["N", "L"]})


def scale_by(factor):
    """y = x * factor + 1, through a weight that is large enough to be stored outside."""
    weights = {"w": np.eye(32, dtype="f") * factor, "b": np.ones(32, "f")}
    return model(
        [node("Gemm", ["x", "w", "b"], ["y"])], {"x": ["N", 32]}, {"y": ["N", 32]}, weights
    )


def deep(count):
    """Masked softmax layers with this many nodes in all, for timing the analysis."""
    nodes = [node("Unsqueeze", ["mask", "query_axis"], ["keys"])]
    for i in range(count // 5):
        x = f"x{i}"
        nodes += [
            node("Transpose", [x], [f"t{i}"], perm=[0, 2, 1]),
            node("MatMul", [x, f"t{i}"], [f"s{i}"]),
            node("Where", ["keys", f"s{i}", "lowest"], [f"m{i}"]),
            node("Softmax", [f"m{i}"], [f"p{i}"]),
            node("MatMul", [f"p{i}", x], [f"x{i + 1}"]),
        ]
    inputs = {"x0": ["N", "L", 4], "mask": (TensorProto.BOOL, ["N", "L"])}
    weights = {"query_axis": np.int64([1]), "lowest": np.float32(-1e9)}
    return model(nodes, inputs, {nodes[-1].output[0]: ["N", "L", 4]}, weights)


def with_default(ir_version):
    return model(
        [node("Add", ["x", "bias"], ["y"])],
        {"x": ["N"], "bias": [1]},
        {"y": ["N"]},
        {"bias": np.float32([100])},
        opset=8,
        ir_version=ir_version,
    )


def odd_names():
    steps = [node("Mul", [name, f"k{i}"], [f"t{i}"]) for i, name in enumerate(ODD_NAMES)]
    return model(
        [*steps, node("Sum", [step.output[0] for step in steps], ["/head/out:0"])],
        {name: ["N", 3] for name in ODD_NAMES},
        {"/head/out:0": ["N", 3]},
        {f"k{i}": np.float32(i + 1) for i in range(len(ODD_NAMES))},
    )


def running_sum():
    """A model with state, which has its batch on axis 1, as an LSTM's has.

    After steps with some ids, y is [3 * the sum of the ids, 3 * their count]. An id of 100 or more
    makes the run fail.
    """
    return model(
        [
            node("Gather", ["table", "id"], ["row"]),
            node("Mul", ["row", "layer_scales"], ["added"]),
            node("Add", ["sum", "added"], ["new_sum"]),
            node("ReduceSum", ["new_sum", "layer_axis"], ["y"], keepdims=0),
        ],
        {"id": (INT64, ["batch"]), "sum": [2, "batch", 2]},
        {"y": ["batch", 2], "new_sum": [2, "batch", 2]},
        {
            "table": np.float32([[i, 1] for i in range(100)]),
            "layer_scales": np.float32([[[1]], [[2]]]),
            "layer_axis": np.int64([0]),
        },
    )


def branch():
    def arm(op):
        return graph([node(op, ["x"], [op])], {}, {op: ["N"]})

    choice = node("If", ["flag"], ["y"], then_branch=arm("Neg"), else_branch=arm("Abs"))
    return model([choice], {"flag": (TensorProto.BOOL, []), "x": ["N"]}, {"y": ["N"]})


def casts(name):
    """Casts `x` of that type to float32, and `real` to that type."""
    number = getattr(TensorProto, name)
    return model(
        [node("Cast", ["x"], ["as_real"], to=FLOAT), node("Cast", ["real"], ["y"], to=number)],
        {"x": (number, ["N"]), "real": ["N"]},
        {"as_real": ["N"], "y": (number, ["N"])},
        opset=25 if name in NARROW_TYPES.split() else 17,
        ir_version=13 if name in NARROW_TYPES.split() else 9,
    )


def sequence_output():
    result = model(
        [node("Neg", ["x"], ["y"]), node("SequenceConstruct", ["x"], ["list"])],
        {"x": ["N"]},
        {"y": ["N"]},
    )
    result.graph.output.append(helper.make_tensor_sequence_value_info("list", FLOAT, None))
    return result


MODELS = {
    **TRAPS,
    "negate": unary("Neg"),
    "softmax": unary("Softmax", axis=1),
    "random": unary("RandomUniformLike"),
    "unknown_op": unary("NoSuchOperator"),
    "custom_op": unary("AddSeven", domain="test.shapelane"),
    "deep_2000": deep(2000),
    "deep_20000": deep(20000),
    "cpu_only": unary("Hardmax", axis=1),
    "double": scale_by(2),
    "triple": scale_by(3),
    "default": with_default(ir_version=4),
    "default_ir3": with_default(ir_version=3),
    "odd_names": odd_names(),
    "branch": branch(),
    "sequence_output": sequence_output(),
    **{
        f"cast_{getattr(TensorProto, n)}": casts(n) for n in f"{PLAIN_TYPES} {NARROW_TYPES}".split()
    },
    "reverse": model(
        [node("Gather", ["x", "order"], ["y"], axis=1)],
        {"x": ["N", 4]},
        {"y": ["N", 4]},
        {"order": np.int64([3, 2, 1, 0])},
    ),
    "lookup": model(
        [node("Gather", ["table", "ids"], ["y"])],
        {"ids": (INT64, ["N"])},
        {"y": ["N"]},
        {"table": np.float32([10, 20, 30])},
    ),
    "sum_and_difference": model(
        [node("Add", ["a", "b"], ["sum"]), node("Sub", ["a", "b"], ["difference"])],
        {"a": ["N"], "b": ["N"]},
        {"sum": ["N"], "difference": ["N"]},
    ),
    "scalars": model(
        [node("Mul", ["x", "gain"], ["y"]), node("ReduceSum", ["y"], ["total"], keepdims=0)],
        {"x": ["N"], "gain": []},
        {"y": ["N"], "total": []},
    ),
    "outer_product": model(
        [node("MatMul", ["a", "b"], ["y"])], {"a": ["N", 1], "b": [1, "M"]}, {"y": ["N", "M"]}
    ),
    "expand": model(
        [node("Neg", ["x"], ["t"]), node("Expand", ["t", "size"], ["y"])],
        {"x": [1], "size": (INT64, [2])},
        {"y": ["H", "W"]},
    ),
    "clip": model([node("Clip", ["x", "low"], ["y"])], {"x": ["N"], "low": []}, {"y": ["N"]}),
    "append": model(
        [node("Concat", ["past", "new"], ["present"], axis=1), node("Neg", ["past"], ["negated"])],
        {"past": [1, "P", 2], "new": [1, 1, 2]},
        {"present": [1, "P1", 2], "negated": [1, "P", 2]},
    ),
    "unnamed": model(
        [node("Concat", list("abcd"), ["y"], axis=0)],
        {"a": [None], "b": [-1], "c": [""], "d": ["?"]},
        {"y": [None]},
    ),
    "add_int64": model(
        [node("Add", ["a", "b"], ["y"])],
        {"a": (INT64, ["N"]), "b": (INT64, ["N"])},
        {"y": (INT64, ["N"])},
    ),
    "square_root_of_square": model(
        [node("Mul", ["x", "x"], ["t"]), node("Sqrt", ["t"], ["y"])], {"x": [2]}, {"y": [2]}
    ),
    "quantize": model(
        [
            node("DynamicQuantizeLinear", ["x"], list("qsz")),
            node("DequantizeLinear", list("qsz"), ["y"]),
        ],
        {"x": ["N", 2]},
        {"y": ["N", 2]},
    ),
    "strings": model(
        [node("Concat", ["x", "x"], ["y"], axis=0)],
        {"x": (TensorProto.STRING, ["N"])},
        {"y": (TensorProto.STRING, ["M"])},
    ),
    "passthrough": model([node("Neg", ["x"], ["y"])], {"x": ["N"]}, {"x": ["N"], "y": ["N"]}),
    "foldable": model(
        [node("Neg", ["k"], ["t"]), node("Mul", ["x", "t"], ["y"])],
        {"x": ["N"]},
        {"y": ["N"]},
        {"k": np.float32(2)},
    ),
    "reshape": model(
        [node("Reshape", ["x", "size"], ["y"])], {"x": ["N"], "size": (INT64, [2])}, {"y": None}
    ),
    "any_length": model([node("Add", ["x", "x"], ["y"])], {"x": [1, "L"]}, {"y": [1, "L"]}),
    "wide": model(
        [node("MatMul", ["x", "w"], ["y"])],
        {"x": ["N", 512]},
        {"y": ["N", 512]},
        {"w": np.ones((512, 512), "f")},
    ),
    "fused_attention": model(
        [node("Attention", ["x", "w", "b", "length"], ["y"], domain="com.microsoft", num_heads=4)],
        {"x": (TensorProto.FLOAT16, ["N", "L", 128]), "length": (TensorProto.INT32, ["N"])},
        {"y": (TensorProto.FLOAT16, ["N", "L", 128])},
        {"w": np.tile(np.eye(128, dtype="f2"), 3), "b": np.zeros(384, "f2")},
    ),
    "around_custom_op": model(
        [
            node("Add", ["x", "x"], ["twice"]),
            node("AddSeven", ["twice"], ["more"], domain="test.shapelane"),
            node("Mul", ["more", "more"], ["y"]),
        ],
        {"x": ["N", "L"]},
        {"y": ["N", "L"]},
    ),
    "quantized_sum": model(
        [
            node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
            node("DequantizeLinear", ["q", "scale", "zero"], ["d"]),
            node("Add", ["d", "d"], ["sum"]),
            node("QuantizeLinear", ["sum", "scale", "zero"], ["r"]),
            node("DequantizeLinear", ["r", "scale", "zero"], ["y"]),
        ],
        {"x": [1, 2]},
        {"y": [1, 2]},
        {"scale": np.float32(0.5), "zero": np.uint8(128)},
    ),
    "any_rank": model([node("Neg", ["x"], ["y"])], {"x": None}, {"y": None}),
    "partly_cpu": model(
        [node("Neg", ["x"], ["t"]), node("Hardmax", ["t"], ["y"], axis=1)],
        {"x": ["N", "L"]},
        {"y": ["N", "L"]},
    ),
    "shape_arithmetic": model(
        [
            node("Shape", ["x"], ["shape"]),
            node("Gather", ["shape", "order"], ["swapped"]),
            node("Reshape", ["x", "swapped"], ["t"]),
            node("Neg", ["t"], ["y"]),
        ],
        {"x": ["N", "L"]},
        {"y": ["L", "N"]},
        {"order": np.int64([1, 0])},
    ),
    "one_mask_constant": model(
        [
            *(
                node("Where", ["keep", "x", "lowest"], [f"to_{reader}"])
                for reader in ["softmax", "softmax_and_output", "tiny_factor", "log_softmax"]
            ),
            node("Softmax", ["to_softmax"], ["a"]),
            node("Softmax", ["to_softmax_and_output"], ["b"]),
            node("Mul", ["to_tiny_factor", "tiny"], ["small"]),
            node("Softmax", ["small"], ["c"]),
            node("LogSoftmax", ["to_log_softmax"], ["d"]),
        ],
        {"x": ["N"], "keep": (TensorProto.BOOL, ["N"])},
        {name: ["N"] for name in ["a", "b", "c", "d", "to_softmax_and_output"]},
        {"lowest": np.float32(-3.4e38), "tiny": np.float32(1e-30)},
    ),
    "running_sum": running_sum(),
    "host_copy": model(
        [
            node("Shape", ["x"], ["shape"]),
            node("Gather", ["shape", "first"], ["count"]),
            node("Cast", ["count"], ["real"], to=FLOAT),
            node("Abs", ["x"], ["size"]),
            node("Sqrt", ["size"], ["root"]),
            node("Mul", ["root", "real"], ["y"]),
        ],
        {"x": ["N"]},
        {"y": ["N"]},
        {"first": np.int64(0)},
    ),
}


# ONNX Runtime cannot infer the shape that a custom operator gives.
MODELS["around_custom_op"].graph.value_info.extend(declare({"more": ["N", "L"]}))


def write_loud_decoder(folder):
    """A copy of the tiny Mistral, in which only the id 63 gives queries too large for float16."""
    shutil.copytree(Path(__file__).parent / "exports/mistral-optimum", folder, dirs_exist_ok=True)
    proto = onnx.load(folder / "model.onnx")
    weights = {each.name: each for each in proto.graph.initializer}
    read = [weights[name] for each in proto.graph.node for name in each.input if name in weights]
    tensors = [each for each in read if len(each.dims) == 2][:2]
    embeddings, queries = (numpy_helper.to_array(each).copy() for each in tensors)
    embeddings[:, 0] = 0
    embeddings[63] = np.eye(1, embeddings.shape[1])
    queries[0] = 5e4
    for tensor, values in zip(tensors, (embeddings, queries), strict=True):
        tensor.raw_data = values.tobytes()
    onnx.save(proto, folder / "model.onnx")


def main(folder):
    (folder / "external").mkdir(parents=True, exist_ok=True)
    for name, proto in (MODELS | ENCODERS).items():
        onnx.save(proto, folder / f"{name}.onnx")
    write_loud_decoder(folder / "loud_decoder")
    # Saving appends to a weights file that exists.
    (folder / "external/weights.bin").unlink(missing_ok=True)
    onnx.save(
        scale_by(2),
        folder / "external/model.onnx",
        save_as_external_data=True,
        location="weights.bin",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
