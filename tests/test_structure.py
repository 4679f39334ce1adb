"""Data flows one way, and only recipes and signals know what a model is made of."""

import inspect
import re
from pathlib import Path

import srplr
from srplr.recipes import RECIPES

ROOT = Path(srplr.__file__).parent
LAYERS = ["errors", "jit", "pausing", "tabular", "progress", "settings", "logic", "data", "ingest"]
LAYERS += ["storage", "nn", "encoders", "signals", "pipeline", "recipes", "placements"]
LAYERS += ["recommender", "evaluation", "paper", "serving", "cli"]


def sources():
    for path in ROOT.rglob("*.py"):
        layer = path.relative_to(ROOT).parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            yield layer, path, path.read_text("utf-8")


def test_imports_follow_the_layers():
    for layer, path, text in sources():
        used = set(re.findall(r"^\s*from srplr\.(\w+)", text, re.MULTILINE))
        assert used <= set(LAYERS[: LAYERS.index(layer) + 1]), path


def test_no_code_outside_signals_and_recipes_tests_a_models_type_or_name():
    signals = {kind.__name__ for recipe in RECIPES.values() for kind in recipe.signals}
    kinds = "|".join([*signals, "SRPLR", "LINN", "NCR", "Network"])
    tests = rf"isinstance\([^)]*\b({kinds})\b|settings\.(model|encoder) (==|!=|in|not in) "
    assert re.search(tests, 'if isinstance(x, SRPLR) or settings.model == "auto":')
    for layer, path, text in sources():
        assert layer in ("signals", "recipes") or not re.search(tests, text), path


def test_the_public_signatures_can_be_inspected():
    public = [getattr(srplr, name) for name in srplr.__all__]
    methods = [m for kind in public for _, m in inspect.getmembers(kind, inspect.isfunction)]
    assert "events" in inspect.signature(srplr.Recommender.fit).parameters
    for function in filter(inspect.isfunction, public + methods):
        inspect.signature(function)  # NameError, if a type is imported only for the checker
