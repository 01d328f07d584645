"""`shapelane generate` on Optimum's exports, against a plain loop on ONNX Runtime."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from plain_loop import PlainLoop

EXPORTS = Path(__file__).parent / "exports"
END = 2
# What each export's generation_config.json asks of the plain loop.
SETTINGS = {
    "llama": {},
    "gpt2": {},
    "t5": {"start": [0]},
    "whisper": {"start": [1], "suppressed_first": [END]},
    # Its encoder's output is shorter than its mask.
    "speech2text": {"start": [1]},
}


def export(name):
    return EXPORTS / f"{name}-optimum"


def copy_of(name, **settings):
    folder = Path(shutil.copytree(export(name), name))
    file = folder / "generation_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    return folder


def requests_for(name, count):
    rng = np.random.default_rng(0)
    if name == "whisper":
        return [{"input_features": rng.normal(0, 3, (1, 4, 16)).astype("f4")} for _ in range(count)]
    if name == "speech2text":
        clips = [rng.normal(0, 3, (1, n, 4)).astype("f4") for n in rng.integers(8, 40, count)]
        return [{"input_features": x, "attention_mask": np.ones(x.shape[:2], int)} for x in clips]
    return [{"input_ids": rng.integers(3, 64, (1, rng.integers(1, 20)))} for _ in range(count)]


def expected(name, requests, max_tokens=12, folder=None, **settings):
    loop = PlainLoop(folder or export(name))
    settings = {"stop": [END]} | SETTINGS[name] | settings
    return [loop.generate(request, max_tokens, **settings) for request in requests]


def generate(shapelane, model, requests, *words, provider="cpu", max_tokens=12, status=0):
    """Returns each request's tokens (None if it was refused), and the report."""
    flags = ["--provider", provider, "--max-tokens", max_tokens, *words]
    answers, report = shapelane.run_each(model, requests, *flags, status=status, command="generate")
    return [answer and answer["tokens"][0].tolist() for answer in answers], report


def edit_graph(file, change):
    model = onnx.load(file)
    change(model.graph)
    onnx.save(model, file)


@pytest.mark.parametrize("name", SETTINGS)
def test_tokens_equal_a_plain_loops_alone_and_among_sixteen_others(shapelane, name):
    requests = requests_for(name, 17)
    wanted = expected(name, requests)
    assert len({tuple(tokens) for tokens in wanted}) > 1
    total = sum(map(len, wanted))
    tokens, report = generate(shapelane, export(name), requests, "--no-batch")
    assert (tokens, report["executions"], report["merging"]) == (wanted, total, "off")
    tokens, report = generate(shapelane, export(name), requests)
    assert (tokens, report["warnings"], report["requests"]) == (wanted, [], 17)
    assert report["executions"] < total


def test_one_request_gives_int64_tokens_and_its_mask_drops_padding(shapelane):
    np.savez("in.npz", input_ids=[[0, 0, 5, 6]], attention_mask=[[0, 0, 1, 1]])
    shapelane("generate", export("llama"), "in.npz", "-o", "out.npz", "--max-tokens", 4)
    tokens = np.load("out.npz")["tokens"]
    assert tokens.dtype == np.int64
    assert tokens.tolist() == expected("llama", [{"input_ids": np.array([[5, 6]])}], 4)


def test_flags_stop_suppress_force_and_seed(shapelane):
    def tokens(*words):
        return generate(shapelane, export("llama"), requests, *words)[0]

    requests = requests_for("llama", 1)
    [greedy] = expected("llama", requests, stop=[])
    assert tokens("--stop-tokens", "") == [greedy]
    assert tokens("--stop-tokens", f"63,{greedy[2]}") == [greedy[: greedy.index(greedy[2]) + 1]]
    assert tokens("--suppressed-tokens", greedy[0]) == expected(
        "llama", requests, suppressed=greedy[:1]
    )
    forced = [greedy[0], 9]
    longer = {"input_ids": np.append(requests[0]["input_ids"], [forced], axis=1)}
    assert tokens("--forced-tokens=-1,9") == [forced + expected("llama", [longer], 10)[0]]
    hot = ["--temperature", 5, "--top-k", 40, "--top-p", 0.99, "--seed"]
    assert tokens(*hot, 1) == tokens(*hot, 1) != tokens(*hot, 2)


def test_the_folders_settings_apply_and_the_report_names_those_that_do_not(shapelane):
    requests = requests_for("whisper", 2)
    banned = expected("whisper", requests, start=[1, 7, 8, 9])[0][:1]
    settings = {"forced_decoder_ids": [[1, 7], [2, 8]], "no_timestamps_token_id": 9}
    folder = copy_of("whisper", **settings, suppress_tokens=banned, num_beams=4)
    tokens, report = generate(shapelane, folder, requests)
    rest = expected("whisper", requests, 9, start=[1, 7, 8, 9], suppressed=banned)
    assert tokens == [[7, 8, 9, *each] for each in rest]
    assert any("not applied: num_beams" in note for note in report["notes"])


def test_the_cache_is_found_whatever_its_names_are(shapelane):
    def rename(graph):
        values = [each for each in (*graph.input, *graph.output) if "." in each.name]
        names = {each.name: f"state{i}" for i, each in enumerate(values)}
        for value in values:
            value.name = names[value.name]
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]

    folder, requests = copy_of("llama"), requests_for("llama", 3)
    edit_graph(folder / "model.onnx", rename)
    tokens, report = generate(shapelane, folder, requests)
    assert (tokens, report["warnings"]) == (expected("llama", requests), [])


def test_an_export_with_no_cache_still_generates_and_the_report_says_why(shapelane):
    folder, requests = copy_of("whisper"), requests_for("whisper", 2)
    (folder / "decoder_with_past_model.onnx").unlink()
    tokens, report = generate(shapelane, folder, requests)
    assert tokens == expected("whisper", requests)
    assert "no KV cache was found" in report["warnings"][0]


def count_positions_by_cache_entry(graph):
    """Makes a decoder ignore its `position_ids`, so that padding its cache changes its logits."""
    for node in graph.node:
        node.input[:] = ["by_entry" if name == "position_ids" else name for name in node.input]
    make = onnx.helper.make_node
    nodes = [
        make("Constant", [], ["axis_2"], value_int=2),
        make("Shape", ["past_key_values.0.key"], ["cache_shape"]),
        make("Gather", ["cache_shape", "axis_2"], ["entries"]),
        make("Constant", [], ["column_0"], value_ints=[0]),
        make("Gather", ["position_ids", "column_0"], ["first"], axis=1),
        make("Sub", ["position_ids", "first"], ["from_zero"]),
        make("Add", ["from_zero", "entries"], ["by_entry"]),
    ]
    for index, node in enumerate(nodes):
        graph.node.insert(index, node)


def test_a_decoder_that_padding_would_change_stops_padding_before_it_answers(shapelane):
    folder, requests = copy_of("gpt2"), requests_for("gpt2", 17)
    edit_graph(folder / "model.onnx", count_positions_by_cache_entry)
    tokens, report = generate(shapelane, folder, requests)
    assert tokens == expected("gpt2", requests)
    assert "only streams of one length now share a step" in report["warnings"][0]


def test_a_bad_request_fails_alone(shapelane):
    good = requests_for("t5", 2)
    requests = [good[0], {"input_ids": np.array([[5, 640]])}, good[1]]
    tokens, report = generate(shapelane, export("t5"), requests, status=2)
    assert [tokens[0], tokens[2]] == expected("t5", good)
    assert tokens[1] is None
    assert "640" in report["messages"]


def test_a_wrong_model_option_or_output_is_refused(shapelane):
    def refusal(model, *words):
        return shapelane("generate", model, "in.npz", "-o", "out.npz", *words, status=2).stderr

    np.savez("in.npz", input_ids=[[5]])
    folder = copy_of("t5")
    assert "cannot generate tokens" in refusal(shapelane.model("negate"))
    assert "'pad' does not apply to generation" in refusal(folder, "--pad", "batch_size")
    assert "not a list of token ids" in refusal(folder, "--stop-tokens", "2,x")
    for file in [folder / "encoder_model.onnx", folder / "generation_config.json"]:
        before = file.read_bytes()
        assert file.name in refusal(folder, "--report", file)
        assert file.read_bytes() == before
    (folder / "encoder_model.onnx").unlink()
    assert "keep encoder_model.onnx beside the decoder" in refusal(folder)
    assert not Path("out.npz").exists()
