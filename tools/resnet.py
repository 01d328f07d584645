"""Writes ResNet-50 as ONNX from timm's weights, so that no test needs PyTorch."""

from pathlib import Path

import onnx
from network import Network
from onnx import helper
from safetensors.numpy import load_file

BLOCKS_PER_STAGE = (3, 4, 6, 3)


class ResNet(Network):
    def __init__(self, weights: Path) -> None:
        super().__init__()
        self.weights = load_file(weights)

    def weight(self, name: str) -> str:
        return self.constant(self.weights[name], name)

    def conv_norm(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        size = self.weights[f"{conv}.weight"].shape[-1]
        x = self.node(
            "Conv",
            [x, self.weight(f"{conv}.weight")],
            kernel_shape=[size] * 2,
            pads=[size // 2] * 4,
            strides=[stride] * 2,
        )
        parts = ("weight", "bias", "running_mean", "running_var")
        return self.node("BatchNormalization", [x, *(self.weight(f"{norm}.{p}") for p in parts)])

    def bottleneck(self, x: str, name: str, stride: int) -> str:
        y = self.node("Relu", [self.conv_norm(x, f"{name}.conv1", f"{name}.bn1")])
        y = self.node("Relu", [self.conv_norm(y, f"{name}.conv2", f"{name}.bn2", stride)])
        y = self.conv_norm(y, f"{name}.conv3", f"{name}.bn3")
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", [self.node("Add", [y, x])])


def export(weights: Path, model: Path) -> None:
    net = ResNet(weights)
    x = net.node("Relu", [net.conv_norm("pixel_values", "conv1", "bn1", stride=2)])
    x = net.node("MaxPool", [x], kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for stage, blocks in enumerate(BLOCKS_PER_STAGE, start=1):
        for block in range(blocks):
            x = net.bottleneck(x, f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1)
    x = net.node("Flatten", [net.node("GlobalAveragePool", [x])])
    net.node("Gemm", [x, net.weight("fc.weight"), net.weight("fc.bias")], transB=1)

    float32 = onnx.TensorProto.FLOAT
    pixels = helper.make_tensor_value_info("pixel_values", float32, ["batch_size", 3, 224, 224])
    logits = helper.make_tensor_value_info("logits", float32, ["batch_size", 1000])
    model.write_bytes(net.serialize("resnet50", [pixels], logits, opset=17))
