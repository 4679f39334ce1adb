"""The state of a training stage after its last whole epoch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from srplr.errors import StorageError
from srplr.storage.files import PRIVATE, replacing


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    key: str  # names the data and settings; a checkpoint with another key is not resumed

    def save(self, tensors: dict[str, Tensor], progress: dict[str, Any]) -> None:
        try:
            with replacing(self.path, mode=PRIVATE) as partial:
                save_file(tensors, partial, {"key": self.key, "progress": json.dumps(progress)})
        except (OSError, SafetensorError) as error:
            raise StorageError(f"Cannot write the checkpoint {self.path}: {error}") from None

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        try:
            with safe_open(self.path, "pt") as file:
                if file.metadata()["key"] != self.key:
                    return None
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                return tensors, json.loads(file.metadata()["progress"])
        except FileNotFoundError, SafetensorError:
            return None
