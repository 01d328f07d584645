"""Checks that every #include points down the project's layers. `make lint` runs this.

Usage: python tools/check_layers.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# From the top down. A folder may include itself and the rows below it, but not its own row.
LAYERS = [
    ["apps/cli"],
    ["apps/bench", "apps/devices", "apps/run", "apps/serve", "apps/tune", "python/src"],
    ["bindings/c"],
    ["apps/quantize", "apps/requests"],
    ["apps/baseline", "apps/console", "apps/io", "apps/process"],
    ["src/generate"],
    ["src/compare"],
    ["src/session"],
    ["src/scheduler", "src/verify"],
    ["src/packing"],
    ["src/providers"],
    ["src/kernels"],
    ["src/cache", "src/runtime"],
    ["src/setup"],
    ["src/shapes"],
    ["src/model"],
    ["src/graph"],
    ["src/onnx", "src/options"],
    ["src/tensor"],
    ["src/base"],
]
DEPTHS = {folder: depth for depth, row in enumerate(LAYERS) for folder in row}

# The scheduler must serve any kind of work, so it may not know about models, packing or providers.
ONLY = {"src/scheduler": {"src/base", "src/shapes", "src/tensor"}}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: PurePosixPath) -> str:
    return "/".join(path.parts[:2])


def resolve(root: Path, source: Path, name: str) -> PurePosixPath | None:
    """Finds the project's file that an include names, on the same paths as the compiler."""
    for folder in [source.parent, root / "src", root / "apps"]:
        if (file := folder / name).is_file():
            return PurePosixPath(file.resolve().relative_to(root).as_posix())
    return None


def may_include(layer: str, target: str) -> bool:
    is_below = DEPTHS.get(target, -1) > DEPTHS[layer]
    return target == layer or (is_below and target in ONLY.get(layer, DEPTHS))


def violations(root: Path) -> Iterator[str]:
    for top in ["apps", "bindings/c", "python/src", "src"]:
        for source in sorted((root / top).rglob("*.[ch]pp")):
            path = PurePosixPath(source.relative_to(root).as_posix())
            if (layer := layer_of(path)) not in DEPTHS:
                yield f"{path}: {layer} is in no layer; add it to LAYERS in tools/check_layers.py"
                continue
            for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
                match = INCLUDE.match(line)
                target = resolve(root, source, match[1]) if match else None
                if target and not may_include(layer, layer_of(target)):
                    yield f"{path}:{number}: {layer} may not include {target}"


def main() -> None:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent).resolve()
    if found := list(violations(root)):
        sys.exit(
            "\n".join([*found, "Includes must point down the layers in docs/architecture.md."])
        )


if __name__ == "__main__":
    main()
