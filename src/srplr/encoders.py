"""What a program needs to bring its own encoder."""

from srplr.nn.encoders import Encoder, register_encoder
from srplr.nn.packing import Packed

__all__ = ["Encoder", "Packed", "register_encoder"]
