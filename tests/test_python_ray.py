"""Ray Data and Ray Serve, on a cluster of this machine's own that stays on loopback."""

import json
import os
import runpy
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from manual import ROOT, run_examples

import shapelane as sl
from shapelane.ray import Stage

ROWS = 96


@pytest.fixture(scope="module")
def ray():
    # pytest's own folders are too long for the names of Ray's sockets.
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        # Without this file, Ray 2.61 asks the clouds' metadata services, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("HOME", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Despite its name, this keeps Ray on loopback on any system.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        import ray

        ray.init(
            address="local",
            num_cpus=3,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=2**28,
            log_to_driver=False,
            _temp_dir=home,
        )
        yield ray
        ray.shutdown()


@pytest.fixture(scope="module")
def minilm(build):
    return build / "models/minilm/model.onnx"


def row(number):
    ids = np.random.default_rng(number).integers(1000, 20000, 3 + number % 17)
    return {
        "id": number,
        "input_ids": ids,
        "attention_mask": ids * 0 + 1,
        "token_type_ids": ids * 0,
    }


@pytest.fixture(scope="module")
def expected(minilm):
    """Each row alone, in this process, through plain ONNX Runtime."""
    plain = onnxruntime.InferenceSession(minilm)
    feeds = ({k: v[None] for k, v in row(i).items() if k != "id"} for i in range(ROWS))
    return [plain.run(None, feed)[0][0] for feed in feeds]


def test_a_stage_adds_columns_of_scalars_and_names_what_is_wrong(tiny):
    stage = Stage(tiny("lookup"), ["cpu"])
    result = stage({"ids": np.int64([2, 0]), "other": np.array(["a", "b"])})
    assert (result["y"].tolist(), result["other"].tolist()) == ([30, 10], ["a", "b"])
    assert len(stage({"ids": np.int64([])})["y"]) == 0
    with pytest.raises(sl.Error, match="no column is named"):
        stage({"id": np.int64([1])})
    with pytest.raises(sl.Error, match="first axis is not rows"):
        Stage(tiny("strings"), ["cpu"])({"x": np.array(["a"], object)})


def test_two_workers_answer_as_one_process_though_one_is_killed(ray, minilm, expected, tmp_path):
    class Doomed(Stage):
        """Waits until both workers have work. The one that gets row 50 dies, once."""

        def __call__(self, batch):
            (tmp_path / f"worker-{os.getpid()}").touch()
            deadline = time.monotonic() + 120
            while len(list(tmp_path.glob("worker-*"))) < 2 and time.monotonic() < deadline:
                time.sleep(0.05)
            if 50 in batch["id"] and not (tmp_path / "killed").exists():
                (tmp_path / "killed").write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch) | {"pid": np.full(len(batch["id"]), os.getpid())}

    rows = ray.data.from_items([row(i) for i in range(ROWS)], override_num_blocks=12)
    answers = rows.map_batches(
        Doomed,
        fn_constructor_args=(minilm, [sl.Cpu(threads=1)]),
        fn_constructor_kwargs={"batch": "batch_size", "pad": "sequence_length", "no_cache": True},
        batch_size=8,
        compute=ray.data.ActorPoolStrategy(size=2),
    ).take_all()
    answers.sort(key=lambda answer: answer["id"])
    assert [answer["id"] for answer in answers] == list(range(ROWS))
    for answer, wanted in zip(answers, expected, strict=True):
        np.testing.assert_allclose(answer["last_hidden_state"], wanted, atol=1e-4, strict=True)
    assert len({answer["pid"] for answer in answers}) >= 2
    assert answers[50]["pid"] != int((tmp_path / "killed").read_text())


def test_the_manuals_examples_run(ray, build, tmp_path, monkeypatch):
    assert len(run_examples("docs/ray.md", build, tmp_path, monkeypatch)["embeddings"]) == 3


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_serve_example_answers_and_refuses(ray, minilm, expected):
    from ray import serve
    from starlette.requests import Request

    def post(body):
        async def receive():
            return {"type": "http.request", "body": json.dumps(body).encode()}

        return handle.remote(Request({"type": "http"}, receive)).result()

    example = runpy.run_path(str(ROOT / "examples/ray_serve.py"))
    # In this process: a real replica listens on every interface, whatever the cluster's address.
    handle = serve.run(example["build"]({"model": str(minilm)}), _local_testing_mode=True)
    for number in range(4):
        reply = json.loads(post({"ids": row(number)["input_ids"].tolist()}).body)
        np.testing.assert_allclose(reply["embedding"], expected[number].mean(axis=0), atol=1e-4)
    for body in [{"ids": [101] * 300}, {"ids": ["text"]}, {}]:
        assert post(body).status_code == 400
