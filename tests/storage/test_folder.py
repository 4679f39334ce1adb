import json
import shutil
from pathlib import Path

import pytest

from srplr import Recommender
from srplr.errors import DataError, StorageError
from srplr.storage import folder as storage

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture
def folder(shop_folder, tmp_path):
    return Path(shutil.copytree(shop_folder, tmp_path / "model"))


@pytest.mark.parametrize(
    "part", ["model", "settings", "users", "items", "removals", "weights", "histories"]
)
@pytest.mark.parametrize("damage", ["cut", "flip", "delete"])
def test_damage_gets_a_clear_error_and_a_new_save_mends_it(folder, part, damage, shop_model):
    (path,) = folder.glob(f"{part}*")
    data = path.read_bytes()
    path.unlink()
    if damage != "delete":
        path.write_bytes(data[:-20] + (bytes([data[-20] ^ 1]) + data[-19:]) * (damage == "flip"))
    with pytest.raises(StorageError, match=r"damaged|no model"):
        Recommender.load(folder)
    if part == "removals" and damage != "delete":  # deleted users must not come back in silence
        with pytest.raises(StorageError, match="lists deleted users"):
            shop_model.save(folder)
        path.unlink()
    shop_model.save(folder)
    assert Recommender.load(folder).recommend(["laptop"]) == shop_model.recommend(["laptop"])


def test_a_newer_format_is_refused(folder):
    manifest = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(StorageError, match="Upgrade"):
        Recommender.load(folder)


@pytest.mark.parametrize("name", ["thesis.txt", "model.json"])
def test_a_folder_that_is_not_a_model_is_left_alone(shop_model, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(StorageError, match="not a model"):
            shop_model.save(target)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_saving_again_keeps_other_files(folder, shop_model):
    (folder / "notes.txt").write_text("mine")
    shop_model.save(folder)
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_fit_that_fails_leaves_no_folder(tmp_path):
    with pytest.raises(DataError):
        Recommender().fit(tmp_path / "missing.csv", out=tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_reader_starts_again_if_a_writer_overtakes_it(folder, shop_model):
    calls = []

    def reader(files):
        calls.append(files)
        if len(calls) == 1:
            shop_model.save(folder)
        return files["items.arrow"].read_bytes()

    assert b"laptop" in storage.read(folder, reader)
    assert len(calls) == 2
