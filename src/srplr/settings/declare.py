"""Declaring a setting."""

from dataclasses import field
from typing import Any


def setting(default: Any, description: str, **limits: float) -> Any:
    """A dataclass field with its help text, and pydantic's limits such as `ge`."""
    return field(default=default, metadata={"description": description, **limits})
