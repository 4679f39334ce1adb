"""Feature networks: packed item vectors in, one vector per position out."""

from srplr.encoders import caser, gru4rec, sasrec  # noqa: F401  (they register themselves)
from srplr.encoders.base import Encoder, build_encoder, register_encoder
from srplr.nn.packing import Packed

__all__ = ["Encoder", "Packed", "build_encoder", "register_encoder"]
