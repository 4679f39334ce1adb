"""A model's files: its facts, its named arrays and its log."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from srplr.data.events import Array
from srplr.data.log import Log
from srplr.errors import StorageError
from srplr.storage import folder, log_files, patches
from srplr.storage.arrays import is_large, read_arrays, write_arrays

# For each file of arrays: what makes its patch, and what applies it.
PATCHED = {
    "weights": (patches.weights_patch, patches.patched_weights),
    "histories": (patches.histories_patch, patches.patched_histories),
}
LARGEST_PATCH = 0.25  # of its file, which is otherwise written anew


@dataclass(frozen=True)
class SavedModel:
    facts: dict[str, Any]
    arrays: dict[str, Array]  # such as `rules/partners`
    log: Log

    def write(self, path: Path, continues: bool = False) -> None:
        """`continues`: this is an update of the folder's model, whose large files may stay."""
        stored = self._reusable_files(path) if continues else {}
        parts: dict[str, folder.Part] = {
            "settings.json": lambda file: file.write_text(json.dumps(self.facts, indent=1))
        }
        every = {"weights": self.arrays, "histories": log_files.history_arrays(self.log.events)}
        for name, arrays in every.items():
            part = f"{name}.safetensors"
            parts[part] = partial(write_arrays, arrays)
            if part in stored:
                patch = PATCHED[name][0](read_arrays(stored[part]), arrays)
                size = sum(array.nbytes for array in patch.values())
                if size <= LARGEST_PATCH * stored[part].stat().st_size:
                    parts[part] = stored[part]
                    parts[f"{name}_patch.safetensors"] = partial(write_arrays, patch)
        folder.write(path, parts | log_files.writers(self.log, stored))

    @classmethod
    def from_files(cls, files: dict[str, Path]) -> Self:
        arrays = {name: read_arrays(files[f"{name}.safetensors"]) for name in PATCHED}
        for name, (_, patched) in PATCHED.items():
            if patch := files.get(f"{name}_patch.safetensors"):
                arrays[name] = patched(arrays[name], read_arrays(patch))
        facts = json.loads(files["settings.json"].read_bytes())
        return cls(facts, arrays["weights"], log_files.read(files, arrays["histories"]))

    def arrays_of(self, owner: str) -> dict[str, Array]:
        prefix = f"{owner}/"
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}

    def _reusable_files(self, path: Path) -> Mapping[str, Path]:
        """The large ones, unless they are damaged or may hold a user who has been deleted since."""
        with suppress(StorageError):
            files = folder.read(path, dict)
            if "removals.json" in files and log_files.read_removals(files)[0] == self.log.deletions:
                return {part: file for part, file in files.items() if is_large(file)}
        return {}
