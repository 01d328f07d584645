"""Streams with state, from the command, from Python and through the server."""

import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tritonclient.http as triton
from building import parse
from numpy.testing import assert_allclose, assert_array_equal
from serving import Server, tensor

import shapelane as package

STATE = ["--state", "sum=new_sum"]
# No axis has a name, so only the graph shows that the state's axis 1 is the batch.
LSTM = """g (float[?, ?, 1] x, float[1, ?, 1] h, float[1, ?, 1] c, int64[1, ?, 1] n)
    => (float[?, 1, ?, 1] y, float[1, ?, 1] hn, float[1, ?, 1] cn, float[2, ?, 1] both)
    <float[1, 4, 1] w = {0.5, -1, 2, 1}> {
    y, hn, cn = LSTM<hidden_size = 1>(x, w, w, "", "", h, c)
    both = Concat<axis = 0>(hn, cn) }"""


def test_an_lstm_in_steps_answers_as_it_does_on_the_whole_sequence():
    model = parse(LSTM.replace(", int64[1, ?, 1] n", ""))
    x = np.random.default_rng(0).normal(size=(12, 3, 1)).astype("f")
    zeros = np.zeros((1, 3, 1), "f")
    y, hn = onnxruntime.InferenceSession(model).run(["y", "hn"], {"x": x, "h": zeros, "c": zeros})
    session = package.Session(model, providers=["cpu"], state={"h": "hn", "c": "cn"})
    stream = session.open_stream()
    steps = list(session.map(None, ({"x": part} for part in np.split(x[:10], 5)), stream=stream))
    assert [len(outputs) for outputs in steps] == [2] * 5
    assert_allclose(np.concatenate([outputs[0] for outputs in steps]), y[:10], atol=1e-6)
    assert_allclose(session.run(["hn"], {"x": x[10:]}, stream=stream)[0], hn, atol=1e-6)
    with pytest.raises(package.Error, match="'hn' is the stream's state"):
        session.run(None, {"x": x}, stream=stream, buffers={"hn": zeros})


def test_a_state_that_grows_needs_a_first_value():
    model = parse("g (float[1] x, float[n] past) => (float[m] all) {all = Concat<axis=0>(past, x)}")
    session = package.Session(model, providers=["cpu"], state={"past": "all"})
    stream = session.open_stream()
    with pytest.raises(package.Error, match="give that input in the stream's first step"):
        session.run(None, {"x": np.float32([9])}, stream=stream)
    assert session.run(None, {"x": np.float32([1]), "past": np.float32([])}, stream=stream) == []
    assert_array_equal(session.run(["all"], {"x": np.float32([2])}, stream=stream)[0], [1, 2])


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (["hh=hn"], "the model has no input 'hh'"),
        (["h=hm"], "the model has no output 'hm'"),
        (["hn=h"], "name the input first"),
        (["n=hn"], "their types differ"),
        (["h=both"], "their shapes differ"),
        (["h=hn", "c=hn"], "already the state of input 'c'"),
        (["h=hn", "h=cn"], "--state is given twice for 'h'"),
        (["h"], "--state takes INPUT=OUTPUT"),
    ],
)
def test_a_bad_pair_is_refused_at_load(shapelane, pairs, message):
    Path("lstm.onnx").write_bytes(parse(LSTM))
    flags = [word for pair in pairs for word in ("--state", pair)]
    assert message in shapelane("inspect", "lstm.onnx", *flags, status=2).stderr


def test_a_folder_is_one_stream_in_the_order_of_its_numbers(shapelane):
    shapelane("inspect", shapelane.model("running_sum"), *STATE, "-o", "plan.json")
    Path("steps").mkdir()
    for number in range(1, 13):
        np.savez(f"steps/step{number}.npz", id=[100 if number == 5 else 1])
    done = shapelane("run", "plan.json", "steps", "-o", "out", "--provider", "cpu", status=2)
    assert "request 'step5.npz'" in done.stderr
    for count, number in enumerate([1, 2, 3, 4, *range(6, 13)], 1):
        with np.load(f"out/step{number}.npz") as answer:
            assert list(answer) == ["y"]
            assert_array_equal(answer["y"], [[3 * count] * 2])
    assert_array_equal(shapelane.run(Path("plan.json"), "steps/step1.npz")[0]["y"], [[3, 3]])


def step(server, sequence, number, *flags, status=200):
    """Returns the sum of the sequence's numbers so far, or the error."""
    parameters = {"sequence_id": sequence} | {f"sequence_{flag}": True for flag in flags}
    given = tensor([number], "id", "INT64", [1])
    answer = server.infer("running_sum", given, parameters=parameters, status=status)
    return answer.get("error") or [output["data"][0] / 3 for output in answer["outputs"]]


def test_the_server_keeps_each_sequence_from_its_start_to_its_end(shapelane, tiny):
    with Server(shapelane.program, tiny("running_sum"), *STATE, "--max-sequences", "2") as server:
        assert "needs either a 'sequence_id' or the input 'sum'" in step(server, 0, 1, status=400)
        assert "must be text, or a whole number" in step(server, -1, 1, "start", status=400)
        assert "the model failed" in step(server, 7, 100, "start", status=400)
        assert "set 'sequence_start'" in step(server, 7, 1, status=400)
        assert step(server, 7, 1, "start") == [1]
        assert step(server, "7", 10, "start") == [10]
        assert "already has 2 open" in step(server, 8, 1, "start", status=503)
        assert "the model failed" in step(server, 7, 100, "end", status=400)
        assert step(server, 7, 2, "end") == [3]
        assert "sequence 7 has not been started, or has ended" in step(server, 7, 1, status=400)
        assert step(server, "7", 20) == [30]
        assert step(server, "7", 5, "start") == [5]

        client = server.triton()
        assert "sequence_batching" in client.get_model_config("running_sum")
        inputs = [triton.InferInput("id", [1], "INT64").set_data_from_numpy(np.int64([1]))]
        outputs = [triton.InferRequestedOutput("new_sum")]
        answer = client.infer("running_sum", inputs, outputs=outputs, sequence_id="7")
        assert_array_equal(answer.as_numpy("new_sum"), [[[6, 2]], [[12, 4]]])
        metrics = server.metrics()
        for name, value in {"open": 1, "started_total": 4, "refused_total": 1}.items():
            assert metrics[f'shapelane_sequences_{name}{{model="running_sum"}}'] == value


def test_an_idle_sequence_expires_and_makes_room(shapelane, tiny):
    limits = ["--max-sequences", "1", "--sequence-timeout", "0.05"]
    with Server(shapelane.program, tiny("running_sum"), *STATE, *limits) as server:
        step(server, 1, 1, "start")
        time.sleep(0.1)
        assert step(server, 2, 5, "start", "end") == [5]
        assert "sequence 1 has expired" in step(server, 1, 1, status=400)
        assert server.metrics()['shapelane_sequences_expired_total{model="running_sum"}'] == 1
