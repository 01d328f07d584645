"""The steps that the command asks for, in the order in which it asks for them."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from .calibration import Padding, with_padding
from .graph import Request, Runtime
from .int8 import Int8
from .preparation import prepare
from .qnn import Qnn
from .recipe import Recipe
from .sensitivity import layer_errors

SAMPLES_FOR_SENSITIVITY = 6


class Job:
    """Prepares and calibrates a model, and then builds quantized models from it."""

    def __init__(
        self,
        model: str,
        provider: str,
        samples: list[str],
        padding: list[list[Padding]],
        custom_op_libraries: list[str],
        scratch: str,
    ) -> None:
        self.runtime = Runtime(custom_op_libraries)
        self.samples: list[Request] = [dict(np.load(file)) for file in samples]
        prepared = prepare(Path(model), self.samples[0], self.runtime, Path(scratch))
        padded = with_padding(self.samples, padding)
        form = Qnn if provider == "qnn" else Int8
        self.recipe: Recipe = form(prepared, self.runtime, padded)

    def layers(self) -> list[dict[str, Any]]:
        return [
            {"op": layer.operator, "nodes": list(layer.inputs), "weights": layer.size}
            for layer in self.recipe.layers
        ]

    def errors(self) -> list[float]:
        step = max(len(self.samples) // SAMPLES_FOR_SENSITIVITY, 1)
        chosen = self.samples[::step][:SAMPLES_FOR_SENSITIVITY]
        return layer_errors(self.recipe, self.runtime, chosen)

    def build(self, wide: list[int], file: str) -> None:
        onnx.save(self.recipe.build([self.recipe.layers[number] for number in wide]), file)
