"""Greedy decoding from Optimum's exports, as users write it by hand on ONNX Runtime.

The tests take their expected tokens from this loop, and the benchmark times it.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


class Graph:
    """One ONNX file. A run takes the values that the file names, and ignores others."""

    def __init__(self, file: Path, on_gpu: bool = False) -> None:
        self.on_gpu = on_gpu
        provider = "CUDAExecutionProvider" if on_gpu else "CPUExecutionProvider"
        self.session = ort.InferenceSession(file, providers=[provider])
        assert self.session.get_providers()[0] == provider
        self.inputs = {each.name: each.shape for each in self.session.get_inputs()}
        self.outputs = [each.name for each in self.session.get_outputs()]

    def run(self, values: Arrays) -> Arrays:
        feed = {name: values[name] for name in self.inputs}
        results = self.run_on_gpu(feed) if self.on_gpu else self.session.run(None, feed)
        return dict(zip(self.outputs, results, strict=True))

    def run_on_gpu(self, feed: Arrays) -> list[Any]:
        """Every output but the logits stays on the GPU."""
        binding = self.session.io_binding()
        for name, value in feed.items():
            is_array = isinstance(value, np.ndarray)
            (binding.bind_cpu_input if is_array else binding.bind_ortvalue_input)(name, value)
        for name in self.outputs:
            binding.bind_output(name, "cpu" if name == "logits" else "cuda")
        self.session.run_with_iobinding(binding)
        results = zip(self.outputs, binding.get_outputs(), strict=True)
        return [value.numpy() if name == "logits" else value for name, value in results]


class PlainLoop:
    def __init__(self, folder: Path, on_gpu: bool = False) -> None:
        def load(*names: str) -> Graph | None:
            files = [folder / f"{name}.onnx" for name in names]
            return next((Graph(file, on_gpu) for file in files if file.exists()), None)

        self.encoder = load("encoder_model")
        first = load("model", "decoder_model_merged", "decoder_model")
        assert first is not None, f"{folder} has no decoder"
        self.first = first
        is_merged = "use_cache_branch" in first.inputs
        self.later = first if is_merged else load("decoder_with_past_model") or first

    def generate(
        self,
        request: Mapping[str, NDArray[Any]],
        max_tokens: int,
        *,
        start: Sequence[int] = (),
        stop: Collection[int] = (),
        suppressed: Sequence[int] = (),
        suppressed_first: Sequence[int] = (),
    ) -> list[int]:
        """`start` is the decoder's prompt if the model has an encoder."""
        values: Arrays = {
            name: np.zeros((1, shape[1], 0, shape[3]), np.float32)
            for name, shape in self.first.inputs.items()
            if name.startswith("past_key_values")
        }
        if self.encoder:
            source = dict(request)
            if "input_ids" in source:
                source["attention_mask"] = np.ones_like(source["input_ids"])
            if "attention_mask" in source:
                values["encoder_attention_mask"] = source["attention_mask"]
            values["encoder_hidden_states"] = self.encoder.run(source)["last_hidden_state"]
        new = list(start) if self.encoder else request["input_ids"][0].tolist()
        answer: list[int] = []
        past = 0
        while len(answer) < max_tokens and not (answer and answer[-1] in stop):
            positions = np.arange(past, past + len(new), dtype=np.int64)
            values |= {
                "input_ids": np.array([new], np.int64),
                "attention_mask": np.ones((1, past + len(new)), np.int64),
                "position_ids": positions[None],
                "cache_position": positions,
                "use_cache_branch": np.array([past > 0]),
            }
            outputs = (self.later if past else self.first).run(values)
            logits = outputs.pop("logits")[0, -1]
            for name, value in outputs.items():
                if past == 0 or ".encoder." not in name:
                    values[name.replace("present", "past_key_values")] = value
            if banned := [*suppressed, *([] if answer else suppressed_first)]:
                logits[banned] = -np.inf
            past += len(new)
            new = [int(logits.argmax())]
            answer += new
        return answer
