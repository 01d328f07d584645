"""Real models against ONNX Runtime's own Python package."""

import subprocess

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal


def sentences(batch, length):
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    mask = np.arange(length) < np.linspace(length, 2, batch)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids * 0}


def images(batch):
    return {"pixel_values": np.random.default_rng(0).normal(size=(batch, 3, 224, 224)).astype("f")}


def phonemes(length):
    return {
        "input": np.random.default_rng(length).integers(3, 60, (1, length)),
        "input_lengths": np.int64([length]),
        "scales": np.float32([0, 1, 0]),  # Noise, pace, and noise in the durations.
    }


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("minilm", sentences(1, 32)),
        ("minilm", sentences(3, 101)),
        ("resnet50", images(1)),
        ("resnet50", images(2)),
        ("piper", phonemes(12)),
        ("piper", phonemes(41)),
    ],
)
def test_answers_equal_plain_onnx_runtimes_bit_for_bit(shapelane, name, inputs):
    model = shapelane.build / "models" / name / "model.onnx"
    plain = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    np.savez("in.npz", **inputs)
    outputs, _ = shapelane.run(model, "in.npz")
    for info, expected in zip(plain.get_outputs(), plain.run(None, inputs), strict=True):
        assert np.ptp(expected) > 0
        assert_array_equal(outputs[info.name], expected, strict=True)


def test_the_example_pairs_the_sentences_that_mean_the_same(shapelane):
    texts = ["A man is playing a guitar.", "Stocks fell sharply.", "Someone strums an instrument."]
    example = [shapelane.build / "bin/similar_sentences", shapelane.build / "models/minilm"]
    done = subprocess.run([*example, *texts], capture_output=True, text=True, check=True)
    best = done.stdout.split("\n\n")[1]
    assert [text in best for text in texts] == [True, False, True]
