import runpy

import numba
import pytest

SOURCE = "from srplr.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "loops.py").write_text(SOURCE)
    return tmp_path / "loops.py"


def test_a_kernel_is_cached_beside_its_source(module):
    assert runpy.run_path(str(module))["double"](21) == 42
    assert list(module.parent.glob("__pycache__/*.nbi"))


def test_a_kernel_runs_where_no_cache_can_be_written(module, monkeypatch):
    blocked = module.parent / "__pycache__"
    blocked.touch()  # a file in the folder's place stops root too, as permissions would not
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(blocked))
    assert runpy.run_path(str(module))["double"](21) == 42
    assert not list(module.parent.rglob("*.nbi"))
