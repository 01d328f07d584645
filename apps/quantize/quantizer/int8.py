"""The quantized form for the CPU and OpenVINO."""

from collections.abc import Iterator

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper
from onnxruntime.quantization import QuantType

from .graph import (
    Array,
    Request,
    Runtime,
    add_constant,
    copy_of,
    declare_float,
    float_constants,
    float_values,
    set_values,
)
from .layers import CONVOLUTIONS, PRODUCTS, Layer
from .recipe import Ranges, Recipe, weight_overrides
from .smoothing import scaled_range, smoothing_factors


class Int8(Recipe):
    """8-bit layers, with attention, norms and residuals in float. A wide layer stays in float."""

    # These have 8-bit kernels, which keep the data in 8 bits from one convolution to the next.
    BETWEEN_CONVOLUTIONS = ("Add", "Clip", "Concat", "GlobalAveragePool", "MaxPool", "Relu")

    # On an x86 CPU without VNNI, the sums in ONNX Runtime and OpenVINO saturate with 8-bit weights.
    weight_bits = 7

    def __init__(self, model: ModelProto, runtime: Runtime, samples: Iterator[Request]) -> None:
        super().__init__(model, runtime, samples)
        self.factors: dict[str, Array] = {}
        constants = float_constants(model)
        for layer in self.layers:
            if layer.can_smooth:
                columns = [
                    np.moveaxis(numpy_helper.to_array(constants[name]), axis or 0, 1)
                    for name, axis in layer.weights.items()
                ]
                channels = self.calibration.channels[layer.source]
                self.factors[layer.source] = smoothing_factors(
                    channels, np.hstack(columns), self.weight_bits
                )

    def quantized_nodes(self, layers: list[Layer]) -> list[NodeProto]:
        names = {name for layer in layers for name in layer.inputs}
        floats = float_values(self.model)
        nodes: list[NodeProto] = []
        in_8_bits: set[str] = set()
        for node in self.model.graph.node:
            data = floats.intersection(node.input)
            follows = node.op_type in self.BETWEEN_CONVOLUTIONS and data and data <= in_8_bits
            if node.name in names or follows:
                nodes.append(node)
                if follows or node.op_type in CONVOLUTIONS:
                    in_8_bits.update(node.output)
        return nodes

    def input_rounding(self, layer: Layer) -> dict[str, tuple[Array, tuple[float, float]]]:
        if layer.can_smooth:
            factors, channels = self.factors[layer.source], self.calibration.channels[layer.source]
            return {layer.source: (factors, scaled_range(channels, factors))}
        sources = set(layer.inputs.values()) & self.ranges.keys()
        return {source: (np.ones(1, np.float32), self.ranges[source]) for source in sources}

    def weight_divisors(self, layer: Layer, weight: str) -> Array:
        if not layer.can_smooth:
            return super().weight_divisors(layer, weight)
        return np.expand_dims(self.factors[layer.source], layer.weights[weight] or 0)

    def build(self, wide: list[Layer]) -> ModelProto:
        model = copy_of(self.model)
        narrow = [layer for layer in self.layers if layer not in wide]
        ranges = dict(self.ranges)
        for layer in narrow:
            if layer.can_smooth:
                self.smooth(model, layer, ranges)
        options = {
            "TensorQuantOverrides": weight_overrides(narrow, self.weight_bits),
            # ONNX Runtime then multiplies integers and gives floats, which keeps outliers intact.
            "OpTypesToExcludeOutputQuantization": PRODUCTS,
        }
        types = QuantType.QUInt8, QuantType.QInt8
        return self.quantize(model, self.quantized_nodes(narrow), ranges, types, options)

    def smooth(self, model: ModelProto, layer: Layer, ranges: Ranges) -> None:
        """Gives the layer its own scaled copy of its input, so that no residual is rounded."""
        [(source, (factors, new_range))] = self.input_rounding(layer).items()
        smoothed = f"{source}/smoothed"
        ranges[smoothed] = new_range
        constants = float_constants(model)
        for name in layer.weights:
            values = numpy_helper.to_array(constants[name])
            set_values(constants[name], values / self.weight_divisors(layer, name))
        for node in model.graph.node:
            if node.name in layer.inputs:
                node.input[0] = smoothed
        stored = add_constant(model, f"{source}/factors", factors)
        model.graph.node.append(helper.make_node("Mul", [source, stored], [smoothed], smoothed))
        declare_float(model, smoothed)
