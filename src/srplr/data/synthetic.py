"""A made-up shop with planted tastes and sequences: after a laptop, a keyboard."""

import numpy as np
import pyarrow as pa

# Within an aisle, people tend to buy the products in this order.
AISLES = {
    "Computers": "laptop, keyboard, mouse, monitor, usb hub, laptop sleeve, webcam, desk lamp, "
    "external drive, docking station, printer, ink cartridge",
    "Mobile": "tablet, stylus, tablet case, screen protector, phone, phone case, charger, "
    "earbuds, power bank, smart watch, watch strap, car mount",
    "Gaming": "games console, controller, gaming headset, racing game, gaming mouse, mouse mat, "
    "gaming chair, steering wheel, puzzle game, capture card, microphone, led strip",
    "Coffee": "espresso machine, coffee grinder, coffee beans, milk jug, tamper, espresso cups, "
    "descaler, kettle, pour-over cone, paper filters, travel mug, kitchen scale",
    "Camping": "tent, sleeping bag, sleeping mat, camping stove, gas canister, head torch, "
    "backpack, hiking boots, wool socks, water filter, compass, rain jacket",
    "Running": "running shoes, running socks, shorts, water bottle, heart-rate strap, energy gels, "
    "foam roller, running cap, reflective vest, yoga mat, skipping rope, gym bag",
    "Baking": "stand mixer, mixing bowls, flour, yeast, loaf tin, cooling rack, rolling pin, "
    "cookie cutters, piping bag, cake stand, apron, oven gloves",
    "Garden": "flower pots, compost, tomato seeds, watering can, trowel, garden gloves, "
    "secateurs, hose, bird feeder, bird seed, lawn mower, wheelbarrow",
}
FOLLOWS, STRAYS = 0.55, 0.05
START, DAY = 1_704_067_200, 86_400


def shop(users: int = 2000, seed: int = 0) -> tuple[pa.Table, pa.Table]:
    """The events (user_id, item_id, timestamp) and the items (item_id, title, category)."""
    rng = np.random.default_rng(seed)
    products = [(name, aisle) for aisle, names in AISLES.items() for name in names.split(", ")]
    ids = [name.replace(" ", "-") for name, _ in products]
    size = len(products) // len(AISLES)
    appeal = 1 / np.arange(2, size + 2)

    events = []
    for user in range(users):
        tastes = rng.choice(len(AISLES), rng.integers(1, 3), replace=False)
        bought: list[int] = []
        time = START + int(rng.integers(300 * DAY))
        for _ in range(rng.integers(5, 14)):
            luck = rng.random()
            if bought and luck < FOLLOWS and (bought[-1] + 1) % size:
                item = bought[-1] + 1
            elif luck > 1 - STRAYS:
                item = int(rng.integers(len(products)))
            else:
                item = int(rng.choice(tastes) * size + rng.choice(size, p=appeal / appeal.sum()))
            if item not in bought:
                bought.append(item)
                time += int(rng.integers(60, 10 * DAY))
                events.append(
                    {"user_id": f"shopper-{user}", "item_id": ids[item], "timestamp": time}
                )
    items = [
        {"item_id": item, "title": name.capitalize(), "category": aisle}
        for item, (name, aisle) in zip(ids, products, strict=True)
    ]
    return pa.Table.from_pylist(events), pa.Table.from_pylist(items)
