"""Merging and padding through the command, with real models and real providers."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_real_models import phonemes, sentences

TEXT = ["--batch", "batch_size", "--pad", "sequence_length"]


def real_model(shapelane, name):
    return shapelane.build / "models" / name / "model.onnx"


def alone(model, requests):
    plain = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return [plain.run(None, request)[0] for request in requests]


def only(answer):
    (array,) = answer.values()
    return array


@pytest.mark.parametrize(
    "provider",
    [["cpu"], ["openvino", "--option", "num_streams=2"]],
    ids=lambda words: words[0],
)
def test_minilm_is_merged_and_padded_with_the_same_answers(shapelane, provider):
    model = real_model(shapelane, "minilm")
    requests = [sentences(1, length) for length in range(3, 33)]
    answers, report = shapelane.run_each(
        model, requests, *TEXT, "--strict", "--provider", *provider
    )
    for answer, expected in zip(answers, alone(model, requests), strict=True):
        assert_allclose(only(answer), expected, atol=1e-4 * np.abs(expected).max())
    (lane,) = report["lanes"]
    assert report["requests"] == lane["requests"] == 30
    assert report["executions"] == lane["executions"] < 15
    assert 0 < lane["padding"] < 0.3


@pytest.mark.parametrize(
    ("name", "flags", "requests", "reason"),
    [
        ("minilm-quantized", TEXT, [sentences(1, n) for n in [5, 9, 9, 12]], "quantization"),
        (
            "piper",
            ["--batch", "batch_size", "--pad", "phonemes"],
            [phonemes(n) for n in [5, 9, 9, 12]],
            "random numbers|depends on the values",
        ),
    ],
    ids=["quantized", "piper"],
)
def test_a_model_that_must_run_alone_does_and_says_why(shapelane, name, flags, requests, reason):
    model = real_model(shapelane, name)
    answers, report = shapelane.run_each(model, requests, *flags, "--provider", "cpu")
    for answer, expected in zip(answers, alone(model, requests), strict=True):
        assert_array_equal(only(answer), expected, strict=True)
    assert report["executions"] == len(requests)
    assert [lane["padding"] for lane in report["lanes"]] == [0]
    for act, warning in zip(["merging", "padding"], report["warnings"], strict=True):
        assert f"{act} is not safe" in warning
        assert any(words in warning for words in reason.split("|"))
        assert warning in report["messages"]


def test_qnn_fills_static_batches(shapelane):
    rng = np.random.default_rng(0)
    requests = [
        {"x": rng.normal(size=(1, n, 2)).astype("f"), "mask": np.ones((1, n), np.int64)}
        for n in [3, 8, 5, 2, 7, 6, 4]
    ]
    flags = ["--provider", "qnn", "--batch", "N", "--pad", "L", "--profile", "N=1:4:4,L=2:8:8"]
    answers, report = shapelane.run_each("scale_masked", requests, *flags)
    for request, answer in zip(requests, answers, strict=True):
        assert_allclose(answer["y"], 2 * request["x"], atol=1e-2)
    assert [(lane["executions"], lane["requests"]) for lane in report["lanes"]] == [(2, 7)]


def test_a_plan_keeps_the_batching_flags(shapelane):
    flags = ["--batch", "N", "--batch-budget", "32", "--queue-limit", "100", "--trust-merging"]
    shapelane("inspect", shapelane.model("scale_masked"), *flags, "-o", "plan.json")
    request = {"x": np.ones((1, 4, 2), "f"), "mask": np.ones((1, 4), np.int64)}
    _, report = shapelane.run_each(Path("plan.json"), [request] * 12)
    assert report["executions"] == 3
