"""What an encoder must do, and the table of known encoders."""

from collections.abc import Callable
from typing import ClassVar

from torch import Tensor, nn

from srplr.data.events import Histories
from srplr.errors import SettingsError
from srplr.nn.batches import Batch
from srplr.nn.packing import Packed
from srplr.settings import Settings
from srplr.settings.parts import TransformerSettings


class Encoder(nn.Module):
    parts: ClassVar[tuple[type, ...]] = (TransformerSettings,)  # dataclasses of its own settings
    onnx_lacks: ClassVar[str | None] = None  # why it cannot be exported as a graph
    # A CPU compiles a bfloat16 kernel for each shape, which pays only if the shapes recur.
    few_shapes: ClassVar[bool] = False

    def __init__(self, settings: Settings, n_users: int) -> None:
        super().__init__()

    def forward(self, x: Tensor, packed: Packed) -> Tensor:
        """[R, W, d] to [R, W, d]. Cell i may read cell j only where packed.mask[r, i, j]."""
        raise NotImplementedError

    def at(self, x: Tensor, packed: Packed, cells: Tensor) -> Tensor:
        """[T, d]: `forward` at these flat cells. An encoder may skip the work of the others."""
        return self(x, packed).flatten(0, 1).index_select(0, cells)

    def initialise_items(self, table: Tensor) -> None:
        nn.init.normal_(table, std=0.02)

    def penalty(self, table: Callable[[], Tensor]) -> Tensor | float:
        """A term on the weights, to add to the loss. `table` looks up every item's row."""
        return 0.0

    def loss(self, batch: Batch, encode: Callable[[Histories], Tensor]) -> Tensor | float:
        """A term on the batch, to add to the loss. `encode` gives histories' vectors [B, d]."""
        return 0.0


_ENCODERS: dict[str, type[Encoder]] = {}


def register_encoder[E: type[Encoder]](name: str) -> Callable[[E], E]:
    """Make the decorated class available as the setting `encoder=name`."""

    def register(encoder: E) -> E:
        _ENCODERS[name] = encoder
        return encoder

    return register


def encoder_named(name: str) -> type[Encoder]:
    if name not in _ENCODERS:
        raise SettingsError(
            f"Unknown encoder '{name}'. Known: {', '.join(_ENCODERS)}. "
            "Import the module that registers your own before fitting or loading."
        )
    return _ENCODERS[name]
