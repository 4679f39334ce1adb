"""A model's files: its facts, its named arrays and its log."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from srplr.data.events import Array
from srplr.data.log import Log
from srplr.storage import folder, log_files
from srplr.storage.arrays import read_arrays, write_arrays


@dataclass(frozen=True)
class SavedModel:
    facts: dict[str, Any]
    arrays: dict[str, Array]  # such as `rules/partners`
    log: Log

    def write(self, path: Path) -> None:
        parts = {
            "settings.json": lambda file: file.write_text(json.dumps(self.facts, indent=1)),
            "weights.safetensors": lambda file: write_arrays(self.arrays, file),
        }
        folder.write(path, parts | log_files.writers(self.log))

    @classmethod
    def from_files(cls, files: dict[str, Path]) -> Self:
        arrays = read_arrays(files["weights.safetensors"])
        return cls(json.loads(files["settings.json"].read_bytes()), arrays, log_files.read(files))

    def arrays_of(self, owner: str) -> dict[str, Array]:
        prefix = f"{owner}/"
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}
