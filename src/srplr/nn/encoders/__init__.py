"""Feature networks: packed item vectors in, one vector per position out."""

from srplr.nn.encoders import caser, duorec, gru4rec, sasrec  # noqa: F401  (they register)
from srplr.nn.encoders.base import Encoder, encoder_named, register_encoder

__all__ = ["Encoder", "encoder_named", "register_encoder"]
