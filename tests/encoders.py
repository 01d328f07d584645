"""One-layer encoders that are spelled in ways that the tiny exports do not cover."""

import numpy as np
from building import INT64, model, node
from onnx import TensorProto

WIDTH, HEADS, HEAD_SIZE, POSITIONS = 32, 2, 16, 64
LOUD_ID = 7


class Encoder:
    """A pre-norm layer with RMS norms, flattened products and a gated feed-forward layer."""

    def __init__(self):
        self.nodes, self.weights = [], {}
        self.random = np.random.default_rng(0)

    def op(self, op_type, *inputs, **attributes):
        """An input that is not a name becomes a weight."""
        names = [x if isinstance(x, str) else self.weight(x) for x in inputs]
        self.nodes.append(node(op_type, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weight(self, values):
        values = np.asarray(values)
        name = f"w{len(self.weights)}"
        self.weights[name] = values.astype("f") if values.dtype.kind == "f" else values
        return name

    def normal(self, *shape):
        return self.random.normal(0, 0.2, shape)

    def linear(self, x):
        flat = self.op("Reshape", x, [-1, WIDTH])
        product = self.op("Gemm", flat, self.normal(WIDTH, WIDTH), self.normal(WIDTH), transB=1)
        return self.op("Reshape", product, self.op("Shape", x))

    def norm(self, x):
        mean = self.op("ReduceMean", self.op("Mul", x, x), axes=[-1])
        factor = self.op("Reciprocal", self.op("Sqrt", self.op("Add", mean, 1e-6)))
        return self.op("Mul", 1 + self.normal(WIDTH), self.op("Mul", x, factor))

    def heads(self, x):
        split = self.op("Reshape", self.linear(x), [0, 0, HEADS, HEAD_SIZE])
        return self.op("Transpose", split, perm=[0, 2, 1, 3])

    def rotate(self, x):
        """Rotates neighbouring channels in the first half of each head."""
        length = self.op("Shape", "input_ids", start=1)
        angles = np.outer(np.arange(POSITIONS), 0.3 ** np.arange(4)).repeat(2, axis=1)
        cos, sin = (self.op("Slice", f(angles), [0], length) for f in (np.cos, np.sin))
        part, rest = (self.op("Slice", x, [start], [start + 8], [3]) for start in (0, 8))
        even, odd = (self.op("Slice", part, [start], [8], [3], [2]) for start in (0, 1))
        pairs = [self.op("Unsqueeze", each, [4]) for each in (self.op("Neg", odd), even)]
        turned = self.op("Reshape", self.op("Concat", *pairs, axis=4), [0, 0, 0, 8])
        rotated = self.op("Add", self.op("Mul", part, cos), self.op("Mul", turned, sin))
        return self.op("Concat", rotated, rest, axis=3)

    def scores(self, products):
        is_masked = self.op("Equal", self.op("Unsqueeze", "attention_mask", [1, 2]), np.int32(0))
        return self.op("Where", is_masked, -np.inf, self.op("Div", products, 4.0))

    def attend(self, x):
        queries, keys = (self.rotate(self.heads(x)) for _ in range(2))
        products = self.op("MatMul", queries, self.op("Transpose", keys, perm=[0, 1, 3, 2]))
        mixed = self.op("MatMul", self.op("Softmax", self.scores(products)), self.heads(x))
        return self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def activate(self, x):
        return self.op("Mul", x, self.op("Sigmoid", x))

    def feed_forward(self, x):
        return self.linear(self.op("Mul", self.linear(x), self.activate(self.linear(x))))

    def build(self):
        x = self.op("Gather", 5 * self.normal(100, WIDTH), "input_ids")
        x = self.op("Add", x, self.linear(self.attend(self.norm(x))))
        x = self.op("Add", x, self.feed_forward(self.norm(x)))
        self.nodes.append(node("Identity", [self.norm(x)], ["y"]))
        inputs = {
            "input_ids": (INT64, ["N", "L"]),
            "attention_mask": (TensorProto.INT32, ["N", "L"]),
        }
        return model(self.nodes, inputs, {"y": ["N", "L", WIDTH]}, self.weights)


class LoudToken(Encoder):
    """One id gives the feed-forward layer an input that float16 cannot hold."""

    def feed_forward(self, x):
        gains = np.where(np.arange(100) == LOUD_ID, 1e6, 1.0).reshape(100, 1)
        return super().feed_forward(self.op("Mul", x, self.op("Gather", gains, "input_ids")))


class ClippedActivation(Encoder):
    """Its activation equals ReLU for every input below 100."""

    def activate(self, x):
        return self.op("Div", self.op("Clip", self.op("Mul", x, 400.0), 0.0, 100.0), 400.0)


class CappedScores(Encoder):
    def scores(self, products):
        capped = self.op("Mul", self.op("Tanh", self.op("Div", products, 2.0)), 2.0)
        return super().scores(capped)


class MaskedQueries(Encoder):
    """A masked token attends evenly to all the others, which a mask of keys cannot express."""

    def scores(self, products):
        keeps = self.op(
            "Cast", self.op("Unsqueeze", "attention_mask", [1, 3]), to=TensorProto.FLOAT
        )
        return super().scores(self.op("Mul", products, keeps))


class RotatedQueriesOnly(Encoder):
    has_rotated = False

    def rotate(self, x):
        if self.has_rotated:
            return x
        self.has_rotated = True
        return super().rotate(x)


ENCODERS = {
    "spelled_out_encoder": Encoder().build(),
    "loud_token": LoudToken().build(),
    "clipped_activation": ClippedActivation().build(),
    "capped_scores": CappedScores().build(),
    "masked_queries": MaskedQueries().build(),
    "rotated_queries_only": RotatedQueriesOnly().build(),
}
