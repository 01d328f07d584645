"""Fetches what the build and the runtimes need, by name and pinned version, without root.

Usage: python tools/fetch.py libraries PREFIX NAME...
       python tools/fetch.py runtime FOLDER NAME
"""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from rattler import Client, Gateway, Subdir
from rattler.package_streaming import download_and_extract

# From conda-forge. Its compiled C++ libraries may need a newer libstdc++ than the system has, so
# these are header-only, C, or old enough.
LIBRARIES = {
    "BoostHeaders": ["libboost-headers ==1.91.0"],
    "CLI11": ["cli11 ==2.5.0"],
    "fmt": ["fmt ==11.2.0"],
    "GTest": ["gtest ==1.14.0 *_2"],
    "Libzip": ["libzip ==1.12.1", "libzlib ==1.3.2", "bzip2 ==1.0.8", "openssl ==3.5.9"],
    "nlohmann_json": ["nlohmann_json ==3.12.0"],
    "OnnxRuntimeHeaders": ["onnxruntime-cpp ==1.24.2 *_cpu"],
    "Utfcpp": ["utfcpp ==4.0.8"],
    "Xxhash": ["xxhash ==0.8.3"],
}
HEADERS_ONLY = {"onnxruntime-cpp", "xxhash"}
OPENVINO_CACHE_READER = ["libopenvino-ir-frontend ==2025.4.1", "pugixml ==1.15"]

# The makers' own wheels. Only their shared libraries are used.
RUNTIMES = {
    "cpu": ["onnxruntime==1.32.0"],
    "openvino": ["onnxruntime-openvino==1.24.1", "onnxruntime-ep-openvino==1.8.1"],
    "qnn": ["onnxruntime-qnn==2.7.0"],
    "tensorrt-rtx": ["onnxruntime-ep-nv-tensorrt-rtx-cu13==0.5.0"],
    "cuda": [
        "onnxruntime-gpu==1.32.0",
        "nvidia-cublas==13.1.0.3",
        "nvidia-cuda-nvrtc==13.0.88",
        "nvidia-cuda-runtime==13.0.96",
        "nvidia-cudnn-cu13==9.19.0.56",
        "nvidia-cufft==12.0.0.61",
        "nvidia-curand==10.4.0.35",
        "nvidia-nvjitlink==13.0.88",
    ],
}


async def fetch_library(spec: str, prefix: Path, gateway: Gateway) -> None:
    found = await gateway.query(["conda-forge"], [Subdir.current()], [spec], recursive=False)
    records = [record for channel in found for record in channel]
    if not records:
        sys.exit(f"error: conda-forge has no '{spec}' for {Subdir.current()}")
    record = max(records, key=lambda candidate: candidate.build_number)
    with tempfile.TemporaryDirectory(dir=prefix) as folder:
        await download_and_extract(Client(), record.url, Path(folder), record.sha256)
        parts = ["include"] if spec.split()[0] in HEADERS_ONLY else ["lib", "share", "include"]
        for part in parts:
            for file in Path(folder, part).rglob("*"):
                if file.is_symlink() or file.is_file():
                    target = prefix / file.relative_to(folder)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    file.replace(target)
        if (licenses := Path(folder, "info/licenses")).exists():
            shutil.copytree(licenses, prefix / "licenses" / spec.split()[0], dirs_exist_ok=True)


async def fetch_libraries(prefix: Path, specs: list[str]) -> None:
    prefix.mkdir(parents=True, exist_ok=True)
    gateway = Gateway(cache_dir=prefix / "index")
    await asyncio.gather(*(fetch_library(spec, prefix, gateway) for spec in specs))


def complete_openvino(folder: Path) -> None:
    """The wheel lacks the library that reads OpenVINO's own cache files back."""
    with tempfile.TemporaryDirectory(dir=folder) as prefix:
        asyncio.run(fetch_libraries(Path(prefix), OPENVINO_CACHE_READER))
        for name in ["libopenvino_ir_frontend.so.2541", "libpugixml.so.1"]:
            shutil.copyfile(Path(prefix, "lib", name), folder / "onnxruntime/capi" / name)


def pip(*arguments: str | Path) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*command, *arguments]) != 0:
        sys.exit("error: pip cannot fetch the packages")


def make_fusion_environment(folder: Path) -> None:
    """The Python in which `shapelane tune` runs ONNX Runtime's graph optimizer."""
    venv.create(folder, symlinks=os.name != "nt")
    pip("--python", folder, "install", "-r", Path(__file__).parent / "requirements/fusion.txt")


def fetch_runtime(folder: Path, name: str) -> None:
    """The folder appears whole or not at all, as its presence makes the library use it."""
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    if name == "fusion":
        make_fusion_environment(partial)
    else:
        # The wheels' Python code is never run, so one version serves whichever Python is here.
        flags = ["--no-deps", "--no-compile", "--only-binary=:all:", "--python-version=3.12"]
        pip("install", "--target", partial, *flags, *RUNTIMES[name])
    if name == "openvino":
        complete_openvino(partial)
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    libraries = commands.add_parser("libraries")
    libraries.add_argument("prefix", type=Path)
    libraries.add_argument("names", nargs="+", choices=LIBRARIES)
    runtime = commands.add_parser("runtime")
    runtime.add_argument("folder", type=Path)
    runtime.add_argument("name", choices=[*RUNTIMES, "fusion"])
    arguments = parser.parse_args()
    if arguments.command == "libraries":
        specs = [spec for name in arguments.names for spec in LIBRARIES[name]]
        asyncio.run(fetch_libraries(arguments.prefix, specs))
    else:
        fetch_runtime(arguments.folder, arguments.name)


if __name__ == "__main__":
    main()
