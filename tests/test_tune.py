"""`tune`, on models so small that a trial takes a moment. No test depends on who wins."""

import json
import signal
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
import pytest
from building import INT64, graph, model, node
from onnx import TensorProto
from test_tensorrt import builder, builds, sent  # noqa: F401 (builder is a fixture)

# These leave few things to try.
PINNED = ["--provider", "cpu", *(f"--option={key}=1" for key in ("threads", "workers", "spinning"))]
NO_DEVICE = ["--provider", "tensorrt-rtx"]


def write_samples(requests, folder="samples"):
    Path(folder).mkdir()
    for number, request in enumerate(requests):
        np.savez(f"{folder}/{number:04}.npz", **request)
    return folder


def sequences(lengths):
    rng = np.random.default_rng(0)
    return [
        {"x": rng.standard_normal((1, n, 2), "f"), "mask": np.ones((1, n), np.int64)}
        for n in lengths
    ]


def two_peaks(count=120):
    rng = np.random.default_rng(1)
    return [*rng.integers(16, 25, count * 2 // 3), *rng.integers(185, 201, count // 3), 200]


def save(onnx_model, name="model.onnx"):
    onnx.save(onnx_model, name)
    return name


def tune(shapelane, file, *words, budget=9, **options):
    flags = ["-o", "plan.json", "--budget", budget]
    return shapelane.json("tune", file, "samples", *flags, *words, **options)


def plan():
    return json.loads(Path("plan.json").read_text())


def dimension(summary, name):
    return next(each for each in summary["dimensions"] if each["name"] == name)


@pytest.fixture
def no_rtx_device(shapelane):
    providers = shapelane.json("devices")["providers"]
    if any(each["usable"] for each in providers if each["name"] == "tensorrt-rtx"):
        pytest.skip("needs a machine with no TensorRT-RTX device")


def test_a_plan_serves_unseen_requests_with_the_same_answers(shapelane):
    write_samples(sequences(two_peaks()))
    file = shapelane.model("masked_sum")
    summary = tune(shapelane, file, budget=20)
    assert summary["measured"]
    assert summary["seconds"] < 21
    assert [each["verdict"] for each in summary["candidates"]].count("chosen") == 1
    assert {each["provider"] for each in summary["candidates"]} >= {"cpu", "openvino"}
    assert "qnn (only a simulator)" in " ".join(summary["notes"])
    assert dimension(summary, "N")["merges"]
    length = dimension(summary, "L")
    assert (length["pads"], length["min"], length["max"]) == (True, 1, 250)
    assert "1 to 250, which is 25% headroom" in " ".join(plan()["notes"])
    assert {path.name for path in Path().iterdir()} == {"samples", "plan.json", "plan.html"}
    shapelane("compare", "plan.json", write_samples(sequences([1, 7, 250, 3000]), "unseen"))
    assert plan()["profiles"] == []

    # The page agrees with itself.
    page = Path("plan.html").read_text()
    assert page.endswith("<pre>shapelane run plan.json samples -o answers/</pre>\n</body></html>\n")
    shapelane(*summary["command"].split()[1:])
    speeds = {each["verdict"]: each["requests_per_second"] for each in summary["candidates"]}
    ratio = speeds["chosen"] / summary["candidates"][0]["requests_per_second"]
    assert summary["speedup"] is None or f"{ratio:.2f}x the default" in page


def test_a_profile_can_stand_in_for_samples_and_does_not_limit_the_plan(shapelane):
    words = ["tune", shapelane.model("masked_sum"), "-o", "plan.json", "--budget", 9, *PINNED]
    assert "a --profile to make them up from" in shapelane(*words, status=2).stderr
    summary = shapelane.json(*words, "--profile", "N=1,L=2:21:64", "--batch", "N", "--pad", "L")
    length = dimension(summary, "L")
    assert (summary["measured"], length["least_seen"], length["greatest_seen"]) == (True, 2, 64)
    assert "made up" in " ".join(summary["notes"])
    shapelane("compare", "plan.json", write_samples(sequences([1, 30, 500])))


def test_four_buckets_on_two_peaks_waste_at_most_half_of_even_ones(shapelane):
    lengths = two_peaks()
    write_samples(sequences(lengths))
    flags = ["--batch", "N", "--pad", "L", "--batch-budget", 4096, "--max-buckets", 4]
    tune(shapelane, shapelane.model("masked_sum"), *PINNED, *flags)

    def waste(buckets):
        return sum(min(b for b in buckets if b >= length) - length for length in lengths)

    buckets = plan()["buckets"]["L"]
    assert len(buckets) == 4
    assert waste(buckets) <= waste([50, 100, 150, 200]) / 2
    assert Path("plan.html").read_text().count('class="bucket"') == 4
    assert plan()["batch_budget"] == 4096


@pytest.mark.usefixtures("no_rtx_device")
class TestWithNoDevice:
    def test_a_log_gives_the_distribution_and_samples_the_values(self, shapelane):
        file = shapelane.model("masked_sum")
        shapelane.run_each(file, sequences([90] * 9 + [400]), "--shape-log", "log.json")
        write_samples(sequences([5, 6, 7]))
        summary = tune(shapelane, file, *NO_DEVICE, "--traffic", "log.json", "--headroom", 10)
        assert dimension(summary, "L")["least_seen"] == 5
        ranges = [profile.split(",")[0] for profile in plan()["profiles"]]
        assert ranges == ["L=1:90:90", "L=91:400:440"]

    @pytest.mark.parametrize(
        ("name", "merges", "pads", "finding"),
        [
            ("unmasked_mean", True, False, "padding is not safe"),
            ("running_total", False, False, "merging is not safe"),
            ("pair_scores", True, True, ""),
            ("every_second", True, True, ""),
        ],
    )
    def test_only_what_keeps_the_answers_is_allowed(self, shapelane, name, merges, pads, finding):
        write_samples(sequences(range(4, 40)))
        summary = tune(shapelane, shapelane.model(name), *NO_DEVICE)
        assert (plan()["batch"], plan()["pad"]) == ("N" * merges, ["L"] * pads)
        assert finding in "".join(each["finding"] for each in summary["dimensions"])

    def test_ranges_end_where_the_model_does(self, shapelane):
        # A window of 5, and a table of 44 places.
        nodes = [
            node("Conv", ["x", "window"], ["smooth"]),
            node("Shape", ["x"], ["length"], start=2),
            node("Gather", ["table", "length"], ["gain"]),
            node("Mul", ["smooth", "gain"], ["y"]),
        ]
        weights = {"window": np.ones((1, 1, 5), "f"), "table": np.ones(45, "f")}
        file = save(model(nodes, {"x": [1, 1, None]}, {"y": [1, 1, None]}, weights))
        write_samples({"x": np.ones((1, 1, n), "f")} for n in (20, 30, 40))
        summary = tune(shapelane, file, *NO_DEVICE)
        assert (dimension(summary, "x:2")["min"], dimension(summary, "x:2")["max"]) == (5, 44)
        assert "10% headroom" in " ".join(summary["notes"])

    def test_unnamed_axes_that_move_together_are_merged_and_padded_together(self, shapelane):
        both = {"a": [None, None], "b": [None, None]}
        file = save(model([node("Mul", ["a", "b"], ["y"])], both, {"y": [None, None]}))
        rng = np.random.default_rng(0)
        write_samples({name: rng.random((1, n), "f") for name in both} for n in range(3, 30))
        tune(shapelane, file, *NO_DEVICE)
        assert (plan()["batch"], plan()["pad"]) == ("a:0,b:0", ["a:1", "b:1"])

    def test_tensorrts_builder_accepts_the_unmeasured_profiles(self, shapelane, builder):  # noqa: F811
        file = shapelane.build / "models/minilm/model.onnx"
        rng = np.random.default_rng(0)
        write_samples(
            {
                "input_ids": rng.integers(1000, 20000, (1, n)),
                "attention_mask": np.ones((1, n), np.int64),
                "token_type_ids": np.zeros((1, n), np.int64),
            }
            for n in two_peaks(24)
        )
        summary = tune(shapelane, file, *NO_DEVICE, budget=120)
        assert not summary["measured"]
        assert plan()["notes"][0].startswith("Unmeasured")
        assert "Unmeasured" in Path("plan.html").read_text()
        profiles = sent(shapelane, "plan.json")
        assert len(profiles) == 4
        assert builds(builder, file, profiles)

    def test_a_shape_tensors_values_are_in_the_profile(self, shapelane, builder):  # noqa: F811
        nodes = [node("Expand", ["x", "size"], ["y"])]
        file = save(model(nodes, {"x": [1, 1], "size": (INT64, [2])}, {"y": [None, None]}))
        write_samples({"x": np.ones((1, 1), "f"), "size": [n, 9 - n]} for n in (2, 3, 5))
        tune(shapelane, file, *NO_DEVICE)
        [profile] = sent(shapelane, "plan.json")
        assert (profile["size"][0], profile["size"][2]) == ([2, 4], [5, 7])
        assert builds(builder, file, [profile])

    def test_made_up_samples_keep_to_the_multiples_and_values_of_the_profile(self, shapelane):
        nodes = [node("Reshape", ["x", "eights"], ["t"]), node("Tile", ["t", "times"], ["y"])]
        inputs = {"x": ["L"], "times": (INT64, [2])}
        file = save(model(nodes, inputs, {"y": None}, {"eights": np.int64([-1, 8])}))
        profile = "L=8:32:120,times=values(1x1:2x2:3x5)"
        shapelane("tune", file, "-o", "plan.json", *NO_DEVICE, "--profile", profile)
        assert plan()["profiles"] == [profile]
        assert "needs bounds" in " ".join(plan()["notes"])

    def test_names_from_the_model_stay_text_in_the_page(self, shapelane):
        name = "<script>&amp;\"'</script>"
        file = save(model([node("Neg", ["x"], ["y"])], {"x": [name]}, {"y": [name]}), "<b>.onnx")
        write_samples({"x": np.ones(n, "f")} for n in (1, 2, 3))
        tune(shapelane, file, *NO_DEVICE)
        tags, texts = [], []
        parser = HTMLParser()
        parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
        parser.handle_data = texts.append
        parser.feed(Path("plan.html").read_text())
        assert {name, "<b>.onnx"} <= set(texts)
        assert "svg" in tags
        assert not {"script", "b", "src", "href"} & set(tags)


def attention(*last):
    """Has what `tune` offers for fusion. `last` makes y of `shares`."""
    nodes = [node("MatMul", ["x", "w"], ["scores"]), node("Softmax", ["scores"], ["shares"]), *last]
    weights = {"w": np.eye(4, dtype="f"), "ever": np.int64(2**62), "yes": np.bool_(True)}
    return model(nodes, {"x": ["N", 4]}, {"y": ["N", 4]}, weights)


ENDLESS = graph(
    [node("Identity", ["on"], ["still"]), node("Neg", ["value"], ["next"])],
    {"turn": (INT64, []), "on": (TensorProto.BOOL, []), "value": [1, 4]},
    {"still": (TensorProto.BOOL, []), "next": [1, 4]},
)


@pytest.mark.parametrize(
    ("verdict", "reason", "last"),
    [
        ("crashed", "status 134", node("Crash", ["shares"], ["y"], domain="test.shapelane")),
        ("hung", "stopped after", node("Loop", ["ever", "yes", "shares"], ["y"], body=ENDLESS)),
        ("wrong answers", "output 'y' of sample", node("Sqrt", ["shares"], ["y"])),
        ("failed", "SHAPELANE_PYTHON", None),
    ],
)
def test_a_bad_candidate_is_listed_and_tuning_goes_on(
    shapelane, monkeypatch, verdict, reason, last
):
    file = save(attention(node("Abs", ["shares"], ["y"])))
    write_samples({"x": np.float32([[n, 1, 2, 3]])} for n in range(8))
    if last:
        # Stands in for Python, and hands back a spoilt model.
        save(attention(last), "spoilt.onnx")
        Path("python").write_text('#!/bin/sh\ncp spoilt.onnx "$3"\n')
        Path("python").chmod(0o755)
    monkeypatch.setenv("SHAPELANE_PYTHON", str(Path("python").resolve()))
    operators = ["--custom-ops", shapelane.build / "lib/libcustom_op.so"]
    summary = tune(shapelane, file, *PINNED, *operators, "--batch", "N", budget=18)
    names = [each["name"] for each in summary["candidates"]]
    first_bad = next(i for i, name in enumerate(names) if "fused" in name)
    bad = summary["candidates"][first_bad]
    assert names[first_bad + 1 :]
    assert bad["verdict"] == verdict
    assert reason in bad["reason"]
    assert f"<b>{verdict}</b>" in Path("plan.html").read_text()
    assert plan()["model"] == file
    assert summary["measured"]


def test_a_fused_model_is_kept_beside_a_plan_that_needs_no_python(shapelane, monkeypatch):
    # So much slower than what stands in for its fusion that the outcome is not in doubt.
    waste = [node("Expand", ["shares", "many"], ["wide"]), node("Sin", ["wide"], ["wavy"])]
    waste += [node("ReduceMax", ["wavy"], ["y"], axes=[0])]
    slow = attention(*waste)
    slow.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([500_000, 4]), "many"))
    file = save(slow)
    save(attention(node("Sin", ["shares"], ["y"])), "fast.onnx")
    write_samples({"x": np.float32([[n, 1, 2, 3]])} for n in range(8))
    Path("python").write_text('#!/bin/sh\ncp fast.onnx "$3"\n')
    Path("python").chmod(0o755)
    monkeypatch.setenv("SHAPELANE_PYTHON", str(Path("python").resolve()))
    assert tune(shapelane, file, *PINNED, "--goal", "latency", "--headroom", 0)["speedup"] > 2
    assert (plan()["model"], plan()["original"]) == ("plan.fused.onnx", file)
    Path("python").unlink()
    shapelane("compare", "plan.json", "samples", env={})

    save(attention(node("Cos", ["shares"], ["y"])), "plan.fused.onnx")
    assert "differs" in shapelane("compare", "plan.json", "samples", status=1).stdout


def write_plan(file, original):
    Path("plan.json").write_text(
        json.dumps({"version": 1, "model": file, "original": str(original)})
    )


def test_the_real_rewriter_fuses_minilms_attention_and_keeps_its_signature(shapelane):
    source = shapelane.build / "models/minilm/model.onnx"
    script = Path(__file__).parents[1] / "apps/tune/rewrite.py"
    words = [sys.executable, script, source, "half.onnx", "--fuse", "--half"]
    assert subprocess.check_output(words) == b""
    write_plan("half.onnx", source)
    fused = onnx.load("half.onnx").graph
    assert [each.op_type for each in fused.node].count("Attention") == 6
    assert TensorProto.FLOAT16 in {weight.data_type for weight in fused.initializer}
    holes = np.int64([[0, 1, 1, 1, 0, 1, 1, 0]])
    np.savez("holes.npz", input_ids=holes + 1000, attention_mask=holes, token_type_ids=holes * 0)
    shapelane("compare", "plan.json", "holes.npz", "--provider", "cpu", "--tolerance", 5e-3)
    before, after = (shapelane.json("inspect", file) for file in (source, "half.onnx"))
    assert (after["inputs"], after["outputs"]) == (before["inputs"], before["outputs"])


def test_a_model_that_counts_its_mask_refuses_one_with_gaps(shapelane):
    # The first release's `tune` marked such models in this way.
    counting = onnx.load(shapelane.build / "models/minilm/model.onnx")
    counting.metadata_props.add(key="shapelane.length_mask:attention_mask")
    write_plan(save(counting, "counting.onnx"), shapelane.build / "models/minilm/model.onnx")

    def request(*rows):
        mask = np.int64(rows)
        np.savez("one.npz", input_ids=mask + 1000, attention_mask=mask, token_type_ids=mask * 0)
        return "plan.json", "one.npz", "--provider", "cpu"

    padded = request([1, 1, 1, 1], [1, 1, 0, 0])
    corners = "--profile", "batch_size=1:2:3,sequence_length=3:4:9"
    compared = shapelane("compare", *padded, *corners, "--tolerance", 5e-3)
    assert "profile 1 max" in compared.stdout
    for row in [0, 0, 1, 1], [1, 0, 1, 0], [0, 0, 0, 0], [1, 2, 0, 0]:
        refused = shapelane("run", *request([1, 1, 1, 0], row), "-o", "out.npz", status=2)
        assert "row 1 of input 'attention_mask' is not ones and then zeros" in refused.stderr


def test_a_model_that_does_not_repeat_itself_keeps_its_provider_and_graph(shapelane):
    nodes = [node("RandomNormalLike", ["x"], ["y"])]
    file = save(model(nodes, {"x": ["N", "L"]}, {"y": ["N", "L"]}))
    write_samples({"x": np.ones((1, n), "f")} for n in range(5, 9))
    summary = tune(shapelane, file, *PINNED, "--provider", "openvino")
    assert "cannot be checked" in " ".join(summary["notes"])
    assert [(each["provider"], each["error"]) for each in summary["candidates"]] == [("cpu", None)]
    assert (plan()["batch"], plan()["pad"]) == ("", [])


def test_with_no_batch_no_candidate_merges_or_pads(shapelane):
    write_samples(sequences(two_peaks(12)))
    summary = tune(shapelane, shapelane.model("masked_sum"), *PINNED, "--no-batch")
    assert [each["verdict"] for each in summary["candidates"]] == ["chosen"]
    assert (plan()["batch"], plan()["pad"], plan()["no_batch"]) == ("", [], True)


def test_a_p99_limit_names_the_load_that_keeps_to_it(shapelane):
    write_samples(sequences([8] * 4))
    summary = tune(shapelane, shapelane.model("running_total"), *PINNED, "--p99", "500ms")
    assert 0 < summary["candidates"][0]["p99_ms"] <= 500
    assert "in flight" in plan()["notes"][0]


@pytest.mark.parametrize("limit", [["--p99", "0.001us"], ["--memory", "1"]])
def test_a_limit_that_nothing_meets_leaves_the_old_plan_and_says_why(shapelane, limit):
    write_samples(sequences([8] * 4))
    Path("plan.json").write_text("old")
    summary = tune(shapelane, shapelane.model("running_total"), *PINNED, *limit, status=1)
    assert {each["verdict"] for each in summary["candidates"]} == {"over a limit"}
    assert f"{limit[0]} allows" in Path("plan.html").read_text()
    assert Path("plan.json").read_text() == "old"


def test_ctrl_c_writes_the_best_plan_so_far(shapelane):
    write_samples(sequences(range(4, 40)))
    words = [shapelane.model("masked_sum"), "samples", "-o", "plan.json", "--budget", "30s"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([shapelane.program, "tune", *words, "--json"], **pipes) as process:
        next(line for line in process.stderr if "requests a second" in line)
        process.send_signal(signal.SIGINT)
        summary = json.loads(process.communicate(timeout=20)[0])
    assert process.returncode == 0
    assert summary["interrupted"]
    assert summary["measured"]
    assert {path.name for path in Path().iterdir()} == {"samples", "plan.json", "plan.html"}
    shapelane("compare", "plan.json", "samples")


def test_the_default_is_a_session_with_no_setup_and_is_written_unless_it_is_beaten(shapelane):
    write_samples(sequences(range(4, 40)))
    file = shapelane.model("masked_sum")
    words = [file, "samples", "-o", "plan.json", "--provider", "cpu", "--budget", "60s", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([shapelane.program, "tune", *words], **pipes) as process:
        # Stopping after the first trial leaves the default as the only candidate that finished.
        next(line for line in process.stderr if "requests a second" in line)
        process.send_signal(signal.SIGINT)
        summary = json.loads(process.communicate(timeout=20)[0])
    assert (summary["candidates"][0]["verdict"], summary["speedup"]) == ("chosen", None)
    shapelane("inspect", file, "--provider", "cpu", "-o", "untuned.json")
    assert plan() | {"notes": []} == json.loads(Path("untuned.json").read_text()) | {"notes": []}
    assert "1 to 49, which is 26% headroom" in " ".join(plan()["notes"])
    assert "typical size" in Path("plan.html").read_text()


def test_a_budget_too_short_to_measure_gives_a_plan_that_says_so(shapelane):
    write_samples(sequences([4, 9]))
    assert not tune(shapelane, shapelane.model("masked_sum"), budget="1us")["measured"]
    assert "the budget ran out" in plan()["notes"][0]
    shapelane("compare", "plan.json", "samples")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-o", "plan.txt"], "must end in .json"),
        (["-o", "nowhere/plan.json"], "no folder"),
        (["-o", "p.json", "--page", "p.json"], "would be overwritten"),
        (["-o", "log.json", "--traffic", "log.json"], "would be overwritten"),
        (["-o", "p.json", "--traffic", "log.json"], "no input 'ids'"),
        (["-o", "p.json", "--budget", "soon"], "not a length of time"),
        (["-o", "p.json", "--budget=-3s"], "not a length of time"),
        (["-o", "p.json", "--p99", "20"], "with its unit"),
        (["-o", "p.json", "--pad", "M"], "cannot pad 'M'"),
        (["-o", "p.json", "--provider", "cpu", "--profile", "N=1,L=1:2:3"], "sample '000"),
    ],
)
def test_bad_requests_are_refused_and_nothing_is_written(shapelane, words, cause):
    write_samples(sequences([4, 9]))
    Path("log.json").write_text('{"version":1,"requests":[{"count":1,"shapes":{"ids":[1]}}]}')
    done = shapelane("tune", shapelane.model("masked_sum"), "samples", *words, status=2)
    assert cause in done.stderr
    assert {path.name for path in Path().iterdir()} == {"samples", "log.json"}


def test_a_sample_that_does_not_fit_the_model_is_named(shapelane):
    write_samples([*sequences([4, 9]), {"x": np.ones((1, 3), "f"), "mask": np.ones((1, 3), int)}])
    done = shapelane("tune", shapelane.model("masked_sum"), "samples", "-o", "p.json", status=2)
    assert "sample '0002.npz': input 'x' is [1, 3]" in done.stderr
