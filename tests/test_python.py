"""The Python package: setups, arrays, errors and the command."""

import json
import logging
import pickle
import re
import subprocess
import sys
import weakref
from collections import UserDict
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from building import model, node
from manual import ROOT, examples_in, run_examples
from numpy.testing import assert_array_equal

import shapelane as sl
from shapelane._providers import PROVIDERS

X = np.float32([[1, 2, 3], [4, 5, 6]])


@pytest.fixture
def load(tiny):
    return lambda name, **options: sl.Session(tiny(name), **{"providers": ["cpu"]} | options)


def refused(code, words):
    return pytest.raises(sl.Error, match=re.escape(words), check=lambda error: error.code == code)


class Foreign:
    """Another library's array, which speaks only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize(
    "name", ["scalars", "default", "strings", "cast_10", "cast_17", "any_rank"]
)
def test_the_signature_reads_as_onnxruntimes(tiny, name):
    ours, theirs = sl.Session(tiny(name), None, ["cpu"]), onnxruntime.InferenceSession(tiny(name))
    for method in ["get_inputs", "get_outputs", "get_overridable_initializers"]:
        described = [
            [(each.name, each.type, each.shape) for each in getattr(session, method)()]
            for session in [ours, theirs]
        ]
        assert described[0] == described[1]
    assert ours.get_providers() == theirs.get_providers()


def test_minilm_answers_exactly_as_in_onnxruntime(build):
    model = build / "models/minilm/model.onnx"
    ids = np.arange(1000, 1024).reshape(2, 12)
    feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    (ours,) = sl.Session(str(model), providers=["CPUExecutionProvider"]).run(None, feed)
    assert_array_equal(ours, onnxruntime.InferenceSession(model).run(None, feed)[0], strict=True)


def test_outputs_come_in_the_order_that_they_are_named(load):
    feed = {"a": np.float32([5]), "b": np.float32([3])}
    assert load("sum_and_difference").run(None, feed) == [8, 2]
    assert load("sum_and_difference").run(["difference", "sum", "sum"], feed) == [2, 8, 8]
    chosen = load("sum_and_difference", outputs="difference")
    assert [each.name for each in chosen.get_outputs()] == ["difference"]
    assert chosen.run([], feed) == [2]


def test_a_model_loads_from_bytes_and_from_a_plan_that_keywords_amend(tiny, tmp_path):
    assert_array_equal(sl.Session(tiny("negate").read_bytes()).run(None, {"x": X})[0], -X)
    plan, provider = tmp_path / "plan.json", {"name": "cpu", "options": {"threads": 3}}
    setup = {"model": str(tiny("negate")), "providers": [provider], "profiles": ["N=1,L=3"]}
    plan.write_text(json.dumps({"version": 1} | setup))
    with refused("bad_input", "allows 1 to 1"):
        sl.Session(plan).run(None, {"x": X})
    amended = sl.Session(plan, profiles={"N": (1, 1, 2), "L": 3})
    assert_array_equal(amended.run(None, {"x": X})[0], -X)
    assert amended.report()["options"]["threads"] == "3"


@pytest.mark.parametrize(
    "arguments",
    [
        {"providers": [sl.Cpu(threads=3, spinning=False)]},
        {"providers": [("CPUExecutionProvider", {"threads": 3, "spinning": False})]},
        {"providers": ["cpu"], "provider_options": [{"threads": "3", "spinning": "0"}]},
    ],
)
def test_each_spelling_of_provider_options_arrives(load, arguments):
    options = load("negate", **arguments).report()["options"]
    assert (options["threads"], options["spinning"]) == ("3", "0")


def test_onnxruntimes_own_list_of_providers_is_taken(load):
    assert load("negate", providers=onnxruntime.get_available_providers()).run(None, {"x": X})


def test_a_skipped_provider_is_logged_and_reported(load, caplog):
    with caplog.at_level(logging.WARNING, "shapelane"):
        session = load("negate", providers=[sl.Cuda(device_id=99, stream=0), sl.Cpu()])
    assert "cuda" in caplog.text
    assert session.report()["skipped"][0]["provider"] == "cuda"
    assert re.search(r"^skipped +cuda", str(session.report()), re.MULTILINE)


def test_typed_options_reach_the_library_by_their_keys(tiny, tmp_path):
    providers = [
        sl.Cuda(tf32=False, device_ids=(0, 1), memory_limit="1GiB"),
        sl.OpenVino(dynamic_shapes=False, cache_dir=tmp_path / "ov", raw_options={"a.b": 1}),
    ]
    sl._setup.make_plan(tiny("negate"), providers, None, {})[0].save(tmp_path / "plan.json")
    cuda, openvino = json.loads((tmp_path / "plan.json").read_text())["providers"]
    assert cuda["options"] == {"use_tf32": "0", "device_ids": "0,1", "gpu_mem_limit": "1GiB"}
    assert openvino["options"] == {"disable_dynamic_shapes": "1", "cache_dir": "ov"}
    assert openvino["raw_options"] == {"a.b": "1"}


def test_the_provider_classes_match_the_option_tables(shapelane):
    fresh = subprocess.check_output([sys.executable, ROOT / "tools/python_providers.py"], text=True)
    stored = (ROOT / "python/shapelane/_providers.py").read_text()
    assert stored == fresh, "refresh it as tools/python_providers.py says"
    listed = {each["name"]: each["ort_name"] for each in shapelane.json("devices")["providers"]}
    assert {provider.name: provider.ort_name for provider in PROVIDERS} == listed


def test_every_session_option_of_the_library_is_a_keyword():
    header = (ROOT / "include/shapelane/options.hpp").read_text()
    fields = re.findall(r" (\w+)\{\};", header.split("struct RunOptions")[0])
    assert {*sl.SessionOptions.__annotations__, "providers"} == set(fields)
    assert all(hasattr(sl._core.SessionOptions, field) for field in fields)


def saved_plan(model, file, **options):
    sl._setup.make_plan(model, None, None, options)[0].save(file)
    return json.loads(Path(file).read_text())


EVERY_FLAG = (
    "--batch N --batch-budget 64 --queue-limit 9 --trust-merging --pad L --buckets L=8,16 "
    "--pad-value x=1.5 --trust-padding --tolerance 0.5 --output y --strict --trace t.json "
    "--shape-log s.json --cache kept --cache-limit 2MiB --no-cache"
)
EVERY_KEYWORD = {
    "batch": "N",
    "batch_budget": 64,
    "queue_limit": 9,
    "trust_merging": True,
    "pad": "L",
    "buckets": {"L": (8, 16)},
    "pad_values": {"x": 1.5},
    "trust_padding": True,
    "tolerance": 0.5,
    "outputs": ("y",),
    "strict": True,
    "trace_file": "t.json",
    "shape_log": Path("s.json"),
    "cache_folder": "kept",
    "cache_limit": "2MiB",
    "no_cache": True,
}


@pytest.mark.parametrize(
    ("in_plan", "flags", "keywords"),
    [
        ("", EVERY_FLAG, EVERY_KEYWORD),
        (EVERY_FLAG, "--no-batch", {"no_batch": True}),
        (EVERY_FLAG, "", {"no_batch": False, "batch": None}),
        ("--no-batch", "--batch N", {"batch": "N"}),
        ("--no-batch", "--pad L", {"pad": ["L"]}),
        ("--no-cache", "--cache kept", {"cache_folder": "kept"}),
    ],
)
def test_keywords_override_a_plan_as_flags_do(shapelane, tiny, in_plan, flags, keywords):
    shapelane("inspect", tiny("negate"), *in_plan.split(), "-o", "base.json")
    shapelane("inspect", "base.json", *flags.split(), "-o", "flags.json")
    expected = json.loads(Path("flags.json").read_text())
    assert saved_plan("base.json", "keywords.json", **keywords) == expected


def test_no_batch_overrides_a_plans_batch_and_pad_but_not_other_keywords(shapelane, tiny):
    setup = ["--provider", "cpu", "--batch", "N", "--pad", "L", "--buckets", "L=8"]
    shapelane("inspect", tiny("negate"), *setup, "-o", "plan.json")
    assert sl.Session("plan.json").report()["merging"] != "off"
    session = sl.Session("plan.json", no_batch=True)
    assert_array_equal(session.run(None, {"x": X})[0], -X)
    assert (session.report()["merging"], session.report()["padding"]) == ("off", "off")
    for keywords in [{"no_batch": True, "pad": "L"}, {"pad": "L", "no_batch": True}]:
        with refused("bad_setup", "--no-batch"):
            sl.Session("plan.json", **keywords)


def test_a_hugging_face_folder_serves_as_the_model(tiny, tmp_path):
    folder, plan = tmp_path / "repository", tmp_path / "plan.json"
    folder.mkdir()
    with refused("bad_model", "optimum-cli export onnx"):
        sl.Session(folder)
    (folder / "onnx").mkdir()
    (folder / "onnx/model.onnx").write_bytes(tiny("negate").read_bytes())
    assert_array_equal(sl.Session(folder, providers=["cpu"]).run(None, {"x": X})[0], -X)
    sl.tune(folder, [{"x": X[:1]}] * 20, plan, providers=["cpu"], no_batch=True, budget=2)
    assert json.loads(plan.read_text())["model"] == "repository/onnx/model.onnx"
    assert sl.Session(plan).report()["merging"] == "off"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"providers": [("cpu", {"thread": 1})]}, "did you mean 'threads'"),
        ({"providers": [sl.Cpu(threads=-1)]}, "from 0 to 1024"),
        ({"providers": ["CudaExecutionProvider"]}, "there is no provider"),
        ({"providers": [sl.Cpu]}, "providers cannot be"),
        ({"providers": [sl.Cuda(stream="main")]}, "a stream is an address"),
        ({"provider_options": [{}, {}]}, "one dict for each provider"),
        ({"sess_options": onnxruntime.SessionOptions()}, "Cpu(threads=1)"),
        ({"profile": "N=1"}, "did you mean 'profiles'"),
        ({"profiles": {"N": (1, 2)}}, "profiles cannot be"),
        ({"profiles": {"N": (3, 2, 1)}}, "'N'"),
        ({"batch": 8}, "batch cannot be 8"),
        ({"cache_limit": "lots"}, "not a size in bytes"),
    ],
)
def test_a_bad_setup_names_its_fault(load, options, words):
    with refused("bad_setup", words):
        load("negate", **options)


def test_errors_carry_their_code_through_pickle():
    with refused("bad_model", "absent.onnx") as caught:
        sl.Session("absent.onnx")
    again = pickle.loads(pickle.dumps(caught.value))
    assert (again.code, str(again)) == ("bad_model", str(caught.value))


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X[::-1, ::2],
        X.astype(">f4"),
        np.broadcast_to(X[0], (2, 3)),
        np.ma.array(X),
        unaligned(X),
        X[:0],
        X.tolist(),
    ],
)
def test_any_layout_of_an_array_is_read(load, x):
    session = load("negate")
    for answer in [session.run(None, {"x": x}), session.submit(None, UserDict(x=x)).result()]:
        assert_array_equal(answer[0], -np.asarray(x, np.float32), strict=True)


@pytest.mark.parametrize("kind", [np.int64, np.longlong])
def test_either_name_of_an_integer_type_is_read(load, kind):
    session = load("add_int64")
    feed = {each.name: np.array([1, 2**40], kind) for each in session.get_inputs()}
    (total,) = session.run(None, feed)
    assert_array_equal(total, np.array([2, 2**41], np.int64), strict=True)


def test_map_copies_feeds_of_any_size_from_one_reused_array(load):
    memory = np.empty(50_000, np.float32)
    sizes = np.random.default_rng(0).choice([0, 1, 7, 3000, 8192, len(memory)], 300)

    def feeds():
        for number, size in enumerate(sizes):
            memory[:size] = number
            yield {"x": memory[None, :size]}

    answers = list(load("negate").map(None, feeds()))
    for number, (size, (y,)) in enumerate(zip(sizes, answers, strict=True)):
        assert_array_equal(y, np.full((1, size), -number, np.float32), strict=True)


def test_scalars_are_arrays_without_axes(load):
    for gain in [2, np.float32(2), np.array(2, np.float32)]:
        _, total = load("scalars").run(None, {"x": X[0], "gain": gain})
        assert_array_equal(total, np.array(12, np.float32), strict=True)


@pytest.mark.parametrize("number", [*range(1, 8), *range(9, 14), *range(16, 23), 24, 25, 26])
def test_every_element_type_crosses_both_ways(load, number):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(number)
    values = [1, 1, 1] if number == onnx.TensorProto.FLOAT8E8M0 else [1, 0, 0, 1, 1]
    if dtype in (ml_dtypes.int4, ml_dtypes.int2):
        values = [1, -2, 0, -1, 1]
    real = np.float32(values)
    as_real, y = load(f"cast_{number}").run(None, {"x": real.astype(dtype), "real": real})
    assert_array_equal(as_real, real, strict=True)
    assert y.dtype == dtype
    assert y.astype(np.float32).tolist() == values


@pytest.mark.parametrize("kind", [list, np.array, lambda x: np.array(x, object), "T"])
def test_strings_cross_both_ways(load, kind):
    texts = ["größe", "", "a\0b"]
    x = np.array(texts, "T") if kind == "T" else kind(texts)
    (y,) = load("strings").run(None, {"x": x})
    assert (y.dtype, y.tolist()) == (object, texts * 2)


def test_bytes_that_are_not_utf8_survive(load):
    (y,) = load("strings").run(None, {"x": [b"\xff"]})
    assert y[0].encode(errors="surrogateescape") == b"\xff"


@pytest.mark.parametrize(
    ("model", "feed", "words"),
    [
        ("negate", {"x": X.astype(np.float64)}, "is float64"),
        ("negate", {"z": X}, "no input 'z'"),
        ("negate", {}, "'x' is missing"),
        ("negate", {0: X}, "keys are input names"),
        ("negate", [X], "is no list"),
        ("negate", None, "is no NoneType"),
        ("negate", {"x": None}, "it is None"),
        ("negate", {"x": [[1], [1, 2]]}, "input 'x' is not a tensor"),
        ("negate", {"x": np.zeros((1, 1), "datetime64[s]")}, "input 'x' is not a tensor"),
        ("lookup", {"ids": [1.5]}, "int64 cannot hold"),
        ("lookup", {"ids": [2**70]}, "input 'ids' is not a tensor"),
        ("strings", {"x": np.array([1], object)}, "must be strings"),
    ],
)
def test_a_bad_feed_names_its_fault(load, model, feed, words):
    with refused("bad_input", words):
        load(model).run(None, feed)


def test_bad_run_options_name_their_fault(load):
    session = load("negate")
    for names, options, words in [
        ("y", {}, "a list of output names"),
        ([0], {}, "a list of output names"),
        ({"x": X}, {}, "a list of output names"),
        (["z"], {}, "no output 'z'"),
        (None, {"output_device": "gpu"}, "output_device is 'gpu'"),
        (None, {"output_device": "cuda"}, "the session runs on"),
        (None, {"buffers": {"y": np.zeros((3, 2), np.float32).T}}, "writable contiguous"),
        (None, {"buffers": {"y": np.broadcast_to(X, X.shape)}}, "writable contiguous"),
    ]:
        with refused("bad_input", words):
            session.run(names, {"x": X}, **options)


def test_run_shares_memory_through_dlpack_and_then_lets_go(load):
    session = load("negate")
    x = X.copy()
    foreign = Foreign(x)
    assert session.run(None, {"x": foreign}, buffers={"y": foreign})[0] is foreign
    assert_array_equal(x, -X)
    (y,) = session.run(None, {"x": x})
    watched = weakref.ref(x)
    del x, foreign, session
    assert watched() is None
    assert not y.flags.owndata
    assert y.flags.writeable
    assert_array_equal(y, X)


def test_an_output_that_is_an_input_outlives_it(load):
    x = np.arange(100_000, dtype=np.float32)
    same, _ = load("passthrough").run(None, {"x": x})
    x[:] = 0
    assert same[-1] == 99_999


def test_warm_up_takes_samples_or_profiles(load):
    for samples in [None, [{"x": X}]]:
        session = load("negate", profiles="N=1:2:4,L=3")
        session.warm_up(samples)
        assert session.report()["warm_up_runs"] > 0
        assert session.report()["requests"] == 0


def test_the_command_gets_the_wheels_runtime_and_this_python(monkeypatch):
    command = [sys.executable, "-m", "shapelane"]
    devices = json.loads(subprocess.check_output([*command, "devices", "--json"]))
    assert str(Path(onnxruntime.__file__).resolve().parent) in json.dumps(devices)
    assert subprocess.run([*command, "inspect", "absent.onnx"]).returncode == 2
    assert sl._command.environment()["SHAPELANE_PYTHON"] == sys.executable
    monkeypatch.setenv("SHAPELANE_PYTHON", "mine")
    assert sl._command.environment()["SHAPELANE_PYTHON"] == "mine"


@pytest.mark.parametrize(
    "page", ["README.md", "docs/tutorial.md", "docs/text.md", "docs/python.md"]
)
def test_the_manuals_examples_run(page, build, tmp_path, monkeypatch):
    if not examples_in(page):
        pytest.skip(f"{page} has no Python")
    # test_python_gpu.py runs those.
    variables = run_examples(page, build, tmp_path, monkeypatch, lambda text: "torch" in text)
    sessions = [each for each in variables.values() if isinstance(each, sl.Session)]
    sessions += [each.session for each in variables.values() if isinstance(each, sl.Embedder)]
    assert any(session.report()["executions"] for session in sessions)


def test_tune_takes_feeds_and_writes_a_plan_that_answers(tiny, tmp_path):
    names = [each.name for each in sl.Session(tiny("odd_names")).get_inputs()]
    feeds = [dict.fromkeys(names, X[:1] + i) for i in range(20)]
    plan = tmp_path / "plan.json"
    assert sl.tune(tiny("odd_names"), iter(feeds), plan, providers=["cpu"], budget=2)
    assert_array_equal(sl.Session(plan).run(None, feeds[0])[0], X[:1] * 45)
    with refused("bad_setup", "absent"):
        sl.tune(tiny("odd_names"), tmp_path / "absent", plan)


class ClaimsToBeOnAGpu:
    """Exports a host array through the calls that a CUDA array gets."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version=None):
        return (self.array if max_version else self.array.copy()).__dlpack__(
            max_version=max_version
        )


class PredatesDlpackVersions(ClaimsToBeOnAGpu):
    def __dlpack__(self, *, stream):
        return self.array.__dlpack__()


def test_a_read_only_gpu_array_is_an_input_but_no_buffer():
    converter = sl._arrays.ArrayConverter({}, stream=7)
    array = np.ones(3, "f")
    assert converter.to_buffer("y", PredatesDlpackVersions(array)).shape == [3]
    assert converter.to_buffer("y", ClaimsToBeOnAGpu(array)).shape == [3]
    array.flags.writeable = False
    assert converter.to_input("x", ClaimsToBeOnAGpu(array)).shape == [3]
    with pytest.raises(sl.Error, match="not a writable"):
        converter.to_buffer("y", ClaimsToBeOnAGpu(array))


def test_freeing_a_gpu_output_does_not_touch_a_stream_that_may_be_gone(monkeypatch):
    waits = []
    monkeypatch.setattr(sl._cuda, "call", lambda *call: waits.append(call))
    monkeypatch.setattr(sl._core, "synchronize_gpu", waits.append)
    output = sl.DeviceArray(sl._arrays.view(np.ones(3, "f")), gpu=5, stream=None)
    output.__dlpack__(stream=0xABC0)
    assert waits == []
    del output
    assert waits == [5]


@pytest.mark.parametrize("export", ["bert-optimum", "bert-dynamo", "roberta-optimum"])
def test_a_text_that_is_too_long_is_told_the_models_limit(export):
    session = sl.Session(Path(__file__).parent / f"exports/{export}.onnx", providers=["cpu"])

    def text(length):
        values = {"input_ids": 5, "attention_mask": 1, "token_type_ids": 0}
        return {each.name: np.full((1, length), values[each.name]) for each in session.get_inputs()}

    with pytest.raises(sl.Error, match=r"has 600 on axis 1 .*takes at most \d+") as caught:
        session.run(None, text(600))
    assert caught.value.code == "bad_input"
    assert "takes at most" in str(session.submit(None, text(600)).exception())
    limit = int(re.search(r"at most (\d+)", str(caught.value))[1])
    session.run(None, text(limit))
    with pytest.raises(sl.Error, match=f"takes at most {limit}"):
        session.run(None, text(limit + 1))


def test_an_input_that_is_too_short_is_told_the_models_limit():
    convolve = node("Conv", ["x", "w"], ["y"])
    proto = model(
        [convolve], {"x": [1, 1, "L"]}, {"y": [1, 1, "M"]}, {"w": np.ones((1, 1, 9), "f")}
    )
    session = sl.Session(proto.SerializeToString(), providers=["cpu"])
    with pytest.raises(sl.Error, match=r"has 4 on axis 2 \(L\), but the model takes at least 9"):
        session.run(None, {"x": np.ones((1, 1, 4), "f")})
