"""Runs the Python examples in the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run_examples(page, build, folder, monkeypatch, skip=lambda example: False):
    """As one program, in a folder that has MiniLM. Returns its variables."""
    (folder / "minilm.onnx").symlink_to(build / "models/minilm/model.onnx")
    monkeypatch.chdir(folder)
    variables = {"__name__": "__main__"}
    for number, example in enumerate(examples_in(page), 1):
        if not skip(example):
            exec(compile(example, f"{page}, example {number}", "exec"), variables)
    return variables
