"""Which columns of the items table say anything about what people take next."""

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.events import Array
from srplr.data.log import Log
from srplr.data.terms import TermWeights, learned_columns, own_vectors, terms, vector_widths

MOST_PAIRS, SHUFFLES, LEAST_DEVIATIONS, BITS = 10_000, 16, 4.0, 22
FEWEST_PAIRS = 5000


def telling_columns(log: Log) -> list[str]:
    """Those in which items taken one after the other are more alike than by chance, or less.

    Chance is the same column shuffled among the items.
    """
    rng = np.random.default_rng(0)
    codes, pairs = np.unique(_successive_pairs(log, rng), return_inverse=True)
    orders = [np.arange(len(codes)), *(rng.permutation(len(codes)) for _ in range(SHUFFLES))]
    telling = []
    for name in learned_columns(log.catalogue) if len(codes) else ():
        rows = _rows(log.catalogue, name, codes)
        real, *chance = ((rows[a] * rows[b]).sum() for a, b in (o[pairs] for o in orders))
        if abs(real - np.mean(chance)) > LEAST_DEVIATIONS * np.std(chance) + 1e-4 * abs(real):
            telling.append(name)
    return telling


def tells_nothing(log: Log) -> bool:
    """No column is telling, in a log large enough that one would show."""
    pairs = _successive_pairs(log, np.random.default_rng(0))
    return pairs.shape[1] >= FEWEST_PAIRS and not telling_columns(log)


def _successive_pairs(log: Log, rng: np.random.Generator) -> Array:
    """[2, pairs]: a sample of distinct pairs of different items."""
    events = log.events
    later = rng.choice(len(events), min(len(events), 4 * MOST_PAIRS), replace=False)
    later = later[~np.isin(later, events.offsets)]
    pairs = np.sort(np.stack([events.items[later - 1], events.items[later]], axis=1))
    pairs = np.unique(log.peers.concatenated(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    rng.bit_generator.state = log.peers.sent(rng.bit_generator.state)  # all draw alike from here
    return rng.permutation(pairs)[:MOST_PAIRS].T


def _rows(catalogue: Catalogue, name: str, codes: Array) -> Array:
    """A vector for each item, sparse or dense."""
    if width := vector_widths(catalogue).get(name):
        return own_vectors(catalogue, {name: width}, codes)
    found = terms(catalogue, codes, BITS, [name])
    return TermWeights.of(found).weigh(found)
