import numpy as np
import pyarrow as pa
import pytest

from srplr import Recommender

START, DAY = 1_704_067_200, 86_400
SHELVES, PER_SHELF = 12, 50


def store_tables():
    """600 items on 12 shelves, far more than a pool of candidates holds.

    People keep to one shelf, take an item with its partner, and take item 0 every 30 days.
    """
    rng, rows = np.random.default_rng(0), []
    appeal = 1 / np.arange(4, 4 + PER_SHELF // 2)
    for user in range(900):
        shelf, day = user % SHELVES, int(rng.integers(60))
        for visit in range(4):
            pairs = rng.choice(PER_SHELF // 2, 2, replace=False, p=appeal / appeal.sum())
            basket = {0, *(2 * pairs), *(2 * pairs + 1)}
            time = START + (day + 30 * visit) * DAY + user
            rows += [{"user": f"u{user}", "item": f"s{shelf}-{n}", "time": time} for n in basket]
    items = [
        {
            "item": f"s{shelf}-{n}",
            "title": f"{'Red' if n % 2 else 'Blue'} thing {shelf} {n}",
            "category": f"Shelf {shelf}",
            "brand": f"Maker{shelf // 2}",
            "price": None if n == 7 else n + 0.5,
            "in_stock": n % 5 > 0,
        }
        for shelf in range(SHELVES)
        for n in range(PER_SHELF)
    ]
    return pa.Table.from_pylist(rows), pa.Table.from_pylist(items)


@pytest.fixture(scope="session")
def store_data():
    return store_tables()


@pytest.fixture(scope="session")
def store_folder(store_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store") / "model"
    Recommender("rules").fit(*store_data, out=folder)
    return folder


@pytest.fixture(scope="session")
def store(store_folder):
    """Tests that change the model load their own from `store_folder`."""
    return Recommender.load(store_folder)
