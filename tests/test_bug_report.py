"""`--version` and `devices --json` give what a bug report needs."""

import os
import platform
import re
import subprocess
from pathlib import Path

import pytest


def test_version_names_the_build_the_machine_and_the_runtime(shapelane):
    facts = shapelane.json("devices")
    first, *rest = shapelane("--version").stdout.splitlines()
    assert first == f"shapelane {facts['version']}"
    rows = dict(line.split(maxsplit=1) for line in rest)
    for key in ["compiler", "system", "architecture", "processor"]:
        assert rows[key] == facts[key]
    assert re.fullmatch(r"\w+ [\d.]+, \w+", facts["compiler"])
    assert facts["system"].startswith(platform.system())
    assert facts["architecture"] == platform.machine()
    if (Path(__file__).parents[1] / ".git").exists():
        assert re.fullmatch("[0-9a-f]{12,}(-dirty)?", rows["commit"])
    cpu = next(each for each in facts["providers"] if each["name"] == "cpu")
    assert rows["runtime"] == "ONNX Runtime {version}, {library}".format(**cpu["runtime"])
    assert cpu["runtime"]["version"] in cpu["packages"].values()


def test_devices_names_each_plugin_with_its_version(shapelane):
    qnn = next(each for each in shapelane.json("devices")["providers"] if each["name"] == "qnn")
    assert str(Path(qnn["plugin"]).resolve()) in qnn["libraries"]
    assert re.fullmatch(r"[\d.]+", qnn["packages"]["onnxruntime_qnn"])


def test_a_missing_runtime_is_reported_and_the_token_is_not(shapelane):
    variables = os.environ | {"SHAPELANE_RUNTIME": "absent.so", "SHAPELANE_TOKEN": "s3cret"}
    assert re.search("runtime +not found", shapelane("--version", env=variables).stdout)
    text = shapelane("devices", "--json", env=variables).stdout
    assert '"SHAPELANE_RUNTIME": "absent.so"' in text
    assert "s3cret" not in text


@pytest.mark.skipif(platform.system() != "Linux", reason="stands in for NVIDIA's Linux driver")
def test_a_driver_gives_its_version_even_if_it_cannot_start(shapelane):
    source = 'extern "C" int cuDriverGetVersion(int* version) { *version = 12080; return 0; }'
    compiler = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", "libcuda.so.570.86"]
    subprocess.run(compiler, input=source, text=True, check=True)
    Path("libcuda.so.1").symlink_to("libcuda.so.570.86")
    facts = shapelane.json("devices", env=os.environ | {"LD_LIBRARY_PATH": str(Path.cwd())})
    drivers = {each["name"]: each["driver"] for each in facts["providers"]}
    assert drivers["cuda"] == drivers["tensorrt-rtx"] == "libcuda.so.570.86, for CUDA 12.8"
    assert drivers["cpu"] is None
