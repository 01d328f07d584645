"""The Python package on an NVIDIA GPU, with PyTorch's tensors and streams."""

import numpy as np
import onnxruntime
import pytest
from manual import ROOT, run_examples

import shapelane as sl

torch = pytest.importorskip("torch", reason="it needs a GPU and `make test-python-gpu`")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA GPU"),
    pytest.mark.skipif(onnxruntime.get_device() != "GPU", reason="onnxruntime-gpu is not in use"),
]

SHAPE = (64, 1024)


def stall():
    """Holds up the current stream for some 20 ms, so that whatever ignores it runs too early."""
    torch.cuda._sleep(40_000_000)


def late(value):
    """A tensor that gets its value only when the current stream gets that far."""
    tensor = torch.zeros(SHAPE, device="cuda")
    stall()
    return tensor.fill_(value)


@pytest.fixture(params=["none", "default", "side"])
def session_stream(request):
    streams = {"none": None, "default": torch.cuda.default_stream(), "side": torch.cuda.Stream()}
    return streams[request.param]


@pytest.fixture
def negate(tiny, session_stream):
    stream = None if session_stream is None else session_stream.cuda_stream
    with sl.Session(tiny("negate"), providers=[sl.Cuda(stream=stream)]) as session:
        yield session


def test_outputs_stay_on_the_gpu_and_are_shared(negate):
    x = torch.rand(SHAPE, device="cuda", requires_grad=True)
    (y,) = negate.run(None, {"x": x.T}, output_device="cuda")
    assert (y.shape, y.dtype) == (SHAPE[::-1], "float32")
    first, second = torch.from_dlpack(y), torch.from_dlpack(y)
    assert first.is_cuda
    assert first.data_ptr() == second.data_ptr()
    del y, second
    negate.close()
    assert torch.equal(first, -x.T)


@pytest.mark.parametrize("caller", ["default", "another"])
def test_inputs_and_outputs_are_ordered_with_the_callers_stream(negate, caller):
    stream = torch.cuda.Stream() if caller == "another" else torch.cuda.default_stream()
    with torch.cuda.stream(stream):
        # From the third on, a CUDA graph answers.
        for value in range(1, 7):
            x = late(value)
            (y,) = negate.run(None, {"x": x}, output_device=x.device)
            assert torch.from_dlpack(y).eq(-value).all()
            assert (negate.run(None, {"x": late(value + 10)})[0] == -value - 10).all()


def test_an_output_is_not_reused_while_torch_still_reads_it(negate):
    inputs = [torch.full(SHAPE, float(value), device="cuda") for value in range(1, 9)]
    feeds = [{"x": x.cpu().numpy()} for x in inputs]
    copies = []
    for feed in feeds:
        y = torch.from_dlpack(negate.run(None, feed, output_device="cuda")[0])
        stall()
        copies.append(y.clone())
        del y
    assert all(torch.equal(copy, -x) for copy, x in zip(copies, inputs, strict=True))


def test_a_buffer_is_written_in_place(negate, session_stream):
    with torch.cuda.stream(session_stream):
        x = late(3)
        assert negate.run(None, {"x": x}, buffers={"y": x})[0] is x
        assert x.eq(-3).all()


def test_a_session_on_the_callers_stream_does_not_wait_for_it(tiny):
    stream = torch.cuda.Stream()
    session = sl.Session(tiny("negate"), providers=[sl.Cuda(stream=stream.cuda_stream)])
    with torch.cuda.stream(stream):
        x = torch.ones(SHAPE, device="cuda")
        for _ in range(5):
            session.run(None, {"x": x}, output_device="cuda")
        for _ in range(20):
            stall()
        y = torch.from_dlpack(session.run(None, {"x": x}, output_device="cuda")[0])
        assert not stream.query()
        assert y.eq(-1).all()


def test_submit_and_map_take_tensors_on_the_gpu(negate, session_stream):
    with torch.cuda.stream(session_stream):
        pending = negate.submit(None, {"x": late(5)}, output_device="cuda")
        assert torch.from_dlpack(pending.result()[0]).eq(-5).all()
        answers = negate.map(None, ({"x": late(i)} for i in range(8)), output_device="cuda")
        assert [torch.from_dlpack(y).mean().item() for (y,) in answers] == [-i for i in range(8)]


def test_a_float16_encoder_packs_tensors_on_the_gpu(session_stream):
    model = ROOT / "tests/exports/bert-optimum.onnx"
    ids = torch.arange(24).reshape(2, 12)
    feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    (expected,) = sl.Session(model, providers=["cpu"]).run(None, feed)
    stream = None if session_stream is None else session_stream.cuda_stream
    with sl.Session(model, providers=[sl.Cuda(stream=stream)], precision="fp16") as session:
        with torch.cuda.stream(session_stream):
            feeds = [{name: tensor.cuda() for name, tensor in feed.items()}] * 40
            for (answer,) in session.map(None, feeds, output_device="cuda"):
                np.testing.assert_allclose(torch.from_dlpack(answer).cpu(), expected, atol=0.05)
        assert all("packed rows" in lane["shapes"] for lane in session.report()["lanes"])


def test_bfloat16_crosses_both_ways(tiny):
    session = sl.Session(tiny("cast_16"), providers=["cuda"])
    real = torch.tensor([1.5, -2.0, 4096.0], device="cuda")
    outputs = session.run(None, {"x": real.bfloat16(), "real": real}, output_device="cuda")
    as_real, y = map(torch.from_dlpack, outputs)
    assert torch.equal(as_real, real)
    assert torch.equal(y, real.bfloat16())


def test_a_cpu_session_takes_torchs_host_tensors_and_refuses_its_gpu_ones(tiny):
    session = sl.Session(tiny("negate"), providers=["cpu"])
    for x in [torch.ones(2, 3), torch.ones(2, 3).pin_memory(), torch.ones(3, 2).T]:
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], -np.ones((2, 3)))
    with pytest.raises(sl.Error, match="input 'x' is on"):
        session.run(None, {"x": torch.ones(2, 3, device="cuda")})


def test_onnxruntime_uses_cuda_in_the_same_process(tiny):
    feed = {"x": np.float32([[1, 2]])}
    for kind in [sl.Session, onnxruntime.InferenceSession, sl.Session]:
        session = kind(tiny("negate"), providers=["CUDAExecutionProvider"])
        assert session.get_providers() == ["CUDAExecutionProvider", "CPUExecutionProvider"]
        np.testing.assert_array_equal(session.run(None, feed)[0], -feed["x"])


def test_the_manuals_example_runs(build, tmp_path, monkeypatch):
    def skip(example):
        return "torch" not in example and "def request" not in example

    variables = run_examples("docs/python.md", build, tmp_path, monkeypatch, skip)
    (expected,) = variables["session"].run(None, variables["request"]([101, 7592, 102]))
    np.testing.assert_allclose(variables["tokens"].cpu(), expected, atol=2e-2)
