"""The wheel, and pip's own build of the last commit, in clean environments outside the checkout."""

import json
import os
import re
import venv
from pathlib import Path

import numpy as np
import pytest
from test_package import SOURCE, run

pytestmark = pytest.mark.skipif(
    "SHAPELANE_TEST_WHEEL" not in os.environ,
    reason="it builds the library again; `make test-wheel` runs it",
)

PROGRAM = """
import importlib, sys
import numpy as np

ids = np.arange(1000, 1024).reshape(2, 12)
feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
answers = []
for name in sys.argv[2:]:
    module = importlib.import_module(name)
    assert module.__file__.startswith(sys.prefix)
    kind = module.Session if name == "shapelane" else module.InferenceSession
    answers.append(kind(sys.argv[1], providers=["CPUExecutionProvider"]).run(None, feed)[0])
np.savez("in.npz", **feed)
np.save("expected.npy", answers[0])
print(answers[0].shape, np.array_equal(*answers))
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_minilm(source, build, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    # The caches of pip and ccache are there.
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.chdir(tmp_path)
    home = tmp_path / "an environment"
    venv.create(home, with_pip=True)
    python, command = home / "bin/python", home / "bin/shapelane"
    if source == "wheel":
        (wheel,) = (build / "dist").glob("*.whl")
        run(python, "-m", "pip", "install", f"{wheel}[cpu]")
    else:
        commit = run("git", "rev-parse", "HEAD", cwd=SOURCE).strip()
        run(python, "-m", "pip", "install", f"git+{SOURCE.as_uri()}@{commit}", "onnxruntime")

    model = build / "models/minilm/model.onnx"
    for order in [("shapelane", "onnxruntime"), ("onnxruntime", "shapelane")]:
        assert run(python, "-c", PROGRAM, model, *order) == "(2, 12, 384) True\n"
    run(command, "run", model, "in.npz", "-o", "out.npz", "--provider", "cpu")
    np.testing.assert_array_equal(np.load("out.npz")["last_hidden_state"], np.load("expected.npy"))
    providers = json.loads(run(command, "devices", "--json"))["providers"]
    assert all(Path(each["runtime"]["library"]).is_relative_to(home) for each in providers)

    (package,) = home.glob("lib/*/site-packages/shapelane")
    assert (package / "py.typed").exists()
    assert (package / "_core.pyi").exists()
    for program in [package / "bin/shapelane", *package.glob("_core.*.so")]:
        loaded = re.findall(r"=> (.*) \(", run("ldd", program))
        assert all(file.startswith((str(home), "/lib", "/usr/lib")) for file in loaded), loaded

    run(python, "-m", "pip", "uninstall", "--yes", "onnxruntime")
    assert "shapelane[cpu]" in run(python, "-c", PROGRAM, model, "shapelane", status=1)
