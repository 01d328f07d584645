"""`quantize`, and the floors by which `compare` judges its result, on tiny models."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from building import INT64, model, node
from manual import ROOT
from test_tune import PINNED, write_samples
from text_models import WIDTH, add_pooling, save_text_model

EXPORTS = ROOT / "tests/exports"
QNN = ["--provider", "qnn"]


@pytest.fixture(autouse=True)
def python(monkeypatch):
    monkeypatch.setenv("SHAPELANE_PYTHON", sys.executable)


def texts(file, count, seed=0):
    """Requests without padding, as a tokenizer gives them."""
    names = [each.name for each in onnx.load(file).graph.input]
    rng = np.random.default_rng(seed)
    rows = [rng.integers(3, 100, (1, rng.integers(3, 16))) for _ in range(count)]
    full = [{"input_ids": x, "attention_mask": x * 0 + 1, "token_type_ids": x * 0} for x in rows]
    return [{name: request[name] for name in names} for request in full]


def vectors(count, width=32, seed=0):
    rng = np.random.default_rng(seed)
    return [{"x": rng.standard_normal((1, width), "f")} for _ in range(count)]


def least_cosine(file, requests, answers):
    plain = onnxruntime.InferenceSession(file)
    cosines = []
    for request, answer in zip(requests, answers, strict=True):
        ours = answer[plain.get_outputs()[0].name].ravel()
        exact = plain.run(None, request)[0].ravel()
        cosines.append(ours @ exact / np.linalg.norm(ours) / np.linalg.norm(exact))
    return min(cosines)


def save_products(file, weights, output="y"):
    """A chain of products, each of which is named after its weight."""
    sources = ["x", *(f"after_{name}" for name in weights)]
    sources[-1] = output
    nodes = [
        node("MatMul", [source, name], [result], name=name)
        for source, name, result in zip(sources, weights, sources[1:], strict=False)
    ]
    matrices = list(weights.values())
    shapes = {"x": ["N", len(matrices[0])]}, {output: ["N", matrices[-1].shape[1]]}
    onnx.save(model(nodes, *shapes, {name: np.float32(x) for name, x in weights.items()}), file)
    return file


def random_matrix(seed):
    return np.random.default_rng(seed).standard_normal((32, 32))


@pytest.fixture
def dense(shapelane):
    write_samples(vectors(30))
    return save_products("dense.onnx", {"first": random_matrix(1), "second": random_matrix(2)})


@pytest.mark.parametrize(
    ("name", "provider"),
    [
        ("bert-optimum", "cpu"),
        ("mpnet-dynamo", "cpu"),
        ("roberta-dynamo", "openvino"),
        ("bert-optimum", "qnn"),
        ("bert-dynamo", "qnn"),
    ],
)
def test_a_quantized_encoder_is_merged_and_padded_and_runs_on_its_device(shapelane, name, provider):
    file = EXPORTS / f"{name}.onnx"
    flags = ["--provider", provider]
    samples = write_samples(texts(file, 45))
    summary = shapelane.json("quantize", file, samples, "-o", "q.onnx", *flags)
    assert (summary["merging"], summary["padding"]) == ("proven", "proven")
    assert (summary["calibration_samples"], summary["held_out_samples"]) == (30, 15)

    unseen = texts(file, 6, seed=1)
    if provider == "qnn":
        flags += ["--profile", "batch_size=1,sequence_length=2:16:16"]
    answers, report = shapelane.run_each(Path("q.onnx"), unseen, *flags, "--strict")
    assert (report["provider"], report["padding"], report["warnings"]) == (provider, "proven", [])
    assert 0.999 < least_cosine(file, unseen, answers) < 0.999999


@pytest.mark.parametrize("provider", ["cpu", "openvino"])
def test_weights_cannot_saturate_a_sum_on_a_processor_without_vnni(shapelane, provider):
    file = save_products("dense.onnx", {"weight": random_matrix(1)})
    shapelane("quantize", file, write_samples(vectors(30)), "-o", "q.onnx", "--provider", provider)
    constants = map(onnx.numpy_helper.to_array, onnx.load("q.onnx").graph.initializer)
    [weight] = [each for each in constants if each.dtype == np.int8 and each.ndim == 2]
    # Such a processor adds two products of an unsigned input and a weight in 16 signed bits.
    assert 0 < 2 * 255 * np.abs(weight.astype(int)).max() <= np.iinfo(np.int16).max


@pytest.mark.parametrize("provider", ["cpu", "qnn"])
def test_the_rows_of_one_request_are_the_samples_of_a_convolutional_model(shapelane, provider):
    file = EXPORTS / "resnet-optimum.onnx"
    images = np.random.default_rng(0).standard_normal((14, 3, 32, 32), "f")
    np.savez("images.npz", pixel_values=images[2:])
    flags = ["--provider", provider]
    summary = shapelane.json("quantize", file, "images.npz", "-o", "q.onnx", *flags)
    assert (summary["calibration_samples"], summary["merging"]) == (8, "proven")
    unseen = [{"pixel_values": images[:2]}]
    answers, _ = shapelane.run_each(Path("q.onnx"), unseen, *flags, "--strict")
    assert least_cosine(file, unseen, answers) > 0.999


def test_a_norm_of_16_rows_keeps_its_rows_in_order_on_the_npu(shapelane):
    nodes = [
        node("LayerNormalization", ["x", "scale"], ["normed"]),
        node("MatMul", ["normed", "w"], ["y"]),
    ]
    weights = {"scale": np.ones(32, np.float32), "w": np.float32(random_matrix(0))}
    onnx.save(model(nodes, {"x": [1, 16, 32]}, {"y": [1, 16, 32]}, weights), "norm.onnx")
    requests = [{"x": x} for x in np.random.default_rng(0).standard_normal((7, 1, 16, 32), "f")]
    shapelane("quantize", "norm.onnx", write_samples(requests[1:]), "-o", "q.onnx", *QNN)
    answers, _ = shapelane.run_each(Path("q.onnx"), requests[:1], *QNN, "--strict")
    assert least_cosine("norm.onnx", requests[:1], answers) > 0.999


def test_smoothing_keeps_an_outlier_channel_from_taking_all_the_bits(shapelane):
    sizes = np.float32([1000, *[1] * 31])
    file = save_products("outlier.onnx", {"only": random_matrix(1) / sizes[:, None]})
    samples = write_samples([{"x": each["x"] * sizes} for each in vectors(90)])
    assert shapelane.json("quantize", file, samples, "-o", "q.onnx")["wide_layers"] == []


@pytest.mark.parametrize("provider", ["cpu", "qnn"])
def test_only_the_layer_that_cannot_be_rounded_is_kept_wide(shapelane, provider):
    # The large parts of this weight cancel, because the layer before it repeats its outputs.
    large = 100 * random_matrix(3)
    weights = {
        "first": np.tile(random_matrix(1), 2),
        "fragile": np.vstack([large + random_matrix(2), -large]),
        "last": random_matrix(4),
    }
    file, samples = save_products("fragile.onnx", weights), write_samples(vectors(90))
    summary = shapelane.json("quantize", file, samples, "-o", "q.onnx", "--provider", provider)
    assert [layer["nodes"] for layer in summary["wide_layers"]] == [["fragile"]]
    assert summary["accuracy"][0]["mean_cosine"] >= 0.99


def test_a_model_that_gives_only_labels_is_judged_by_them_and_may_have_linked_weights(shapelane):
    nodes = [node("MatMul", ["x", "w"], ["scores"]), node("ArgMax", ["scores"], ["label"], axis=1)]
    weights = {"w": np.float32(random_matrix(0))}
    labeller = model(nodes, {"x": ["N", 32]}, {"label": (INT64, ["N", 1])}, weights)
    onnx.save(labeller, "labeller.onnx", save_as_external_data=True, location="weights")
    Path("weights").symlink_to(Path("weights").rename("blob"))
    samples = write_samples([{"x": column[None]} for column in weights["w"].T])
    summary = shapelane.json("quantize", "labeller.onnx", samples, "-o", "q.onnx")
    assert (summary["min_cosine"], summary["min_agreement"]) == (None, 0.95)
    assert summary["accuracy"][0]["label_agreement"] == 1


def test_a_classifier_must_keep_its_labels_even_if_an_offset_keeps_its_cosine(shapelane):
    # The last input is always 1, so the last row is an offset that takes most of the weights' bits.
    offset = np.vstack([random_matrix(2)[:-1], np.full(32, 200)])
    file = save_products("offset.onnx", {"offset": offset}, "logits")
    requests = vectors(90)
    for request in requests:
        request["x"][0, -1] = 1
    words = ["quantize", file, write_samples(requests), "-o", "q.onnx", "--provider", "qnn"]
    assert shapelane.json(*words, "--min-agreement", 0)["accuracy"][0]["label_agreement"] < 0.9
    assert shapelane.json(*words)["accuracy"][0]["label_agreement"] >= 0.95


def test_a_floor_that_cannot_be_met_keeps_the_earlier_file(shapelane, dense):
    Path("q.onnx").write_text("earlier")
    before = set(Path().iterdir())
    done = shapelane("quantize", dense, "samples", "-o", "q.onnx", "--tolerance", 1e-5, status=1)
    assert "misses --tolerance 1e-05" in done.stderr
    assert (Path("q.onnx").read_text(), set(Path().iterdir())) == ("earlier", before)


def test_a_folders_tokenizer_and_pooling_go_with_the_result(shapelane):
    steps = [node("MatMul", ["last_hidden_state", "w"], ["tokens"])]
    weights = {"w": np.float32(random_matrix(0)[:WIDTH, :WIDTH])}
    folder = save_text_model("embedder", steps, {"tokens": ["batch", "length", WIDTH]}, weights)
    add_pooling(folder, 12)
    Path("texts.txt").write_text("the cat sat\nthe dog\ndog ran\n")
    done = shapelane("quantize", folder, "texts.txt", "-o", "int8/model.onnx")
    assert "after pooling" in done.stdout
    floors = ["--original", folder, "--min-cosine", 0.99]
    result = shapelane.json("compare", "int8", "texts.txt", "--pool", "auto", *floors)
    assert [output["name"] for output in result["accuracy"]] == ["embedding"]
    assert Path("int8/1_Pooling/config.json").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["samples", "-o", "dense.onnx"], "dense.onnx"),
        (["samples", "-o", "q.json"], "must end in .onnx"),
        (["samples", "-o", "q.onnx", "--provider", "cuda"], "no form for cuda"),
        (["samples/0000.npz", "-o", "q.onnx"], "at least two samples"),
        (["narrow", "-o", "q.onnx"], "0000.npz"),
        (["infinite", "-o", "q.onnx"], "NaN or an infinity"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(shapelane, dense, words, message):
    write_samples(vectors(3, width=5), "narrow")
    write_samples([{"x": each["x"] * np.inf} for each in vectors(3)], "infinite")
    before = {file: file.is_file() and file.read_bytes() for file in Path().iterdir()}
    assert message in shapelane("quantize", dense, *words, status=2).stderr
    assert {file: file.is_file() and file.read_bytes() for file in Path().iterdir()} == before


def test_a_quantized_model_is_refused(shapelane):
    samples = write_samples(vectors(3, width=2))
    done = shapelane(
        "quantize", shapelane.model("quantized_sum"), samples, "-o", "q.onnx", status=2
    )
    assert "already quantized" in done.stderr


def test_a_missing_python_is_named_with_the_remedy(shapelane, dense, monkeypatch):
    monkeypatch.setenv("SHAPELANE_PYTHON", str(Path("absent").resolve()))
    done = shapelane("quantize", dense, "samples", "-o", "q.onnx", status=1)
    assert "set SHAPELANE_PYTHON" in done.stderr


def test_tune_tries_the_quantized_model_if_the_tolerance_allows(shapelane, dense):
    flags = ["-o", "plan.json", "--tolerance", 0.5, "--budget", 15, "--no-batch", *PINNED]
    candidates = shapelane.json("tune", dense, "samples", *flags)["candidates"]
    [quantized] = [each for each in candidates if "quantized" in each["name"]]
    assert 1e-3 < quantized["error"] < 0.5, json.dumps(quantized)


def test_compare_judges_by_cosine_and_by_labels(shapelane):
    save_products("exact.onnx", {"w": np.eye(2)})
    save_products("skewed.onnx", {"w": np.diag([1, 1.5])})
    rows = np.float32([[4, 1], [1, 4], [5, 4], [9, 2]])  # The third changes its label.
    np.savez("rows.npz", x=rows)
    skewed = rows * [1, 1.5]
    cosines = (rows * skewed).sum(1) / np.linalg.norm(rows, axis=1) / np.linalg.norm(skewed, axis=1)

    def compare(*floors, status):
        words = ["skewed.onnx", "rows.npz", "--original", "exact.onnx", "--provider", "cpu"]
        return shapelane.json("compare", *words, *floors, status=status)["accuracy"][0]

    accuracy = compare(status=1)
    assert accuracy["mean_cosine"] == pytest.approx(cosines.mean())
    assert accuracy["label_agreement"] == 0.75
    assert compare("--min-cosine", 0.99, "--min-agreement", 0.75, status=0)["meets_floors"]
    assert not compare("--min-cosine", 0.999, status=1)["meets_floors"]
    assert not compare("--min-agreement", 0.8, status=1)["meets_floors"]
    assert compare("--min-cosine", 0.99, "--tolerance", 1e-3, status=1)["meets_floors"]


def test_a_good_mean_cosine_does_not_hide_one_wrong_answer(shapelane):
    save_products("exact.onnx", {"w": np.eye(2)})
    save_products("flipped.onnx", {"w": np.diag([1, -1])})
    samples = write_samples([{"x": np.float32([row])} for row in [[1, 0]] * 120 + [[1, 1]]])
    words = ["flipped.onnx", samples, "--original", "exact.onnx", "--min-cosine", 0.99]
    result = shapelane.json("compare", *words, "--provider", "cpu", status=1)
    assert result["accuracy"][0]["meets_floors"]
    assert [case["name"] for case in result["cases"] if not case["agrees"]] == ["0120.npz"]


@pytest.mark.parametrize(("mask", "verdict"), [(-200, "proven"), (-60, "unknown")])
def test_a_small_mask_is_proven_only_if_it_outweighs_the_clamped_scores(shapelane, mask, verdict):
    nodes = [
        node("Sigmoid", ["x"], ["bounded"]),
        node("Mul", ["bounded", "range"], ["scores"]),
        node("Cast", ["mask"], ["keeps"], to=onnx.TensorProto.BOOL),
        node("Where", ["keeps", "scores", "constant"], ["masked"]),
        node("Softmax", ["masked"], ["y"], axis=1),
    ]
    inputs = {"x": ["N", "L"], "mask": (INT64, ["N", "L"])}
    weights = {"range": np.float32(-50), "constant": np.float32(mask)}
    onnx.save(model(nodes, inputs, {"y": ["N", "L"]}, weights), "small_mask.onnx")
    assert shapelane.json("inspect", "small_mask.onnx")["padding"]["verdict"] == verdict
