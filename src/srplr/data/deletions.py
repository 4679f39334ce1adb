"""Who was deleted, remembered without their ids."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from srplr.data.events import Array

NEVER = -(2**63)


@dataclass(frozen=True)
class Deletions:
    """For each salt, the salted hashes of users, and the time up to which each stays deleted."""

    by_salt: dict[str, dict[str, int]] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(map(len, self.by_salt.values()))

    def __or__(self, other: Self) -> Self:
        joint = {salt: dict(times) for salt, times in self.by_salt.items()}
        for salt, times in other.by_salt.items():
            ours = joint.setdefault(salt, {})
            ours |= {user: max(time, ours.get(user, NEVER)) for user, time in times.items()}
        return type(self)(joint)

    def covers(self, user: str, time: int) -> bool:
        """Whether this user's event at this time was deleted."""
        return time <= self._until(user)

    def until(self, users: Iterable[str]) -> Array:
        """For each user, the time up to which they are deleted, or NEVER."""
        return np.array([self._until(user) for user in users], np.int64)

    def adding(self, users: Iterable[str], until: int) -> Self:
        return self.adding_digests({_digest(user): until for user in users})

    def adding_digests(self, times: Mapping[str, int]) -> Self:
        """From unsalted digests, which is what format 1 stored."""
        salt = next(iter(self.by_salt), None) or secrets.token_hex(16)
        salted = {_salted(digest, salt): time for digest, time in times.items()}
        return self | type(self)({salt: salted}) if salted else self

    def _until(self, user: str) -> int:
        found = (
            times.get(_salted(_digest(user), salt), NEVER) for salt, times in self.by_salt.items()
        )
        return max(found, default=NEVER)


def _digest(user: str) -> str:
    return hashlib.sha256(user.encode(errors="surrogatepass")).hexdigest()[:32]


def _salted(digest: str, salt: str) -> str:
    return hashlib.blake2b(digest.encode(), key=salt.encode(), digest_size=16).hexdigest()
