"""Fuses a graph for the CPU, or converts it to float16 for TensorRT-RTX, with ONNX Runtime's tools.

Usage: python rewrite.py SOURCE TARGET [--fuse] [--half]

`shapelane tune` runs it, and reads a failure from one line of JSON. Inputs and outputs keep their
names and types.
"""

import argparse
import json
import logging
import warnings
from pathlib import Path

FAMILIES = ("bert", "vit", "gpt2", "bart")
LARGEST_SINGLE_FILE = 2**31 - 2**27


def rewrite(source: Path, target: Path, fuse: bool, half: bool) -> None:
    import onnx
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.onnx_model import OnnxModel
    from onnxruntime.transformers.optimizer import optimize_model

    def unfused(model: OnnxModel) -> tuple[int, int]:
        return sum(node.op_type == "Softmax" for node in model.nodes()), len(model.nodes())

    model = original = OnnxModel(onnx.load(source))
    for family in FAMILIES if fuse else ():
        options = FusionOptions(family)
        options.use_raw_attention_mask(True)
        fused = optimize_model(str(source), family, optimization_options=options, opt_level=0)
        model = min(model, fused, key=unfused)
        if unfused(model)[0] == 0:
            break
    if fuse and model is original:
        raise ValueError("ONNX Runtime's optimizer finds nothing to fuse")
    if half:
        model.convert_float_to_float16(keep_io_types=True)
    model.topological_sort(is_deterministic=True)
    large = sum(len(each.raw_data) for each in model.graph().initializer) > LARGEST_SINGLE_FILE
    onnx.save(model.model, target, save_as_external_data=large, location=f"{target.name}.data")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    for flag in ("--fuse", "--half"):
        parser.add_argument(flag, action="store_true")
    logging.disable()
    warnings.simplefilter("ignore")
    try:
        rewrite(**vars(parser.parse_args()))
    except ImportError as error:
        cure = "set SHAPELANE_PYTHON to a Python that has onnxruntime, onnx and sympy"
        print(json.dumps({"error": f"{error}; {cure}"}))
    except Exception as error:
        print(json.dumps({"error": str(error) or repr(error)}))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
