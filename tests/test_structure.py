"""Data flows one way: a package imports only from those before it."""

import re
from pathlib import Path

import srplr

LAYERS = [
    "errors",
    "tabular",
    "progress",
    "settings",
    "data",
    "logic",
    "encoders",
    "models",
    "storage",
]
LAYERS += ["ranking", "evaluation", "training", "recommender", "experiments", "serving", "cli"]


def test_imports_follow_the_layers():
    root = Path(srplr.__file__).parent
    for path in root.rglob("*.py"):
        layer = path.relative_to(root).parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            used = set(re.findall(r"^\s*from srplr\.(\w+)", path.read_text("utf-8"), re.MULTILINE))
            assert used <= set(LAYERS[: LAYERS.index(layer) + 1]), path
