"""The figures of Yuan et al., IJCAI 2023, with seen items kept."""

from srplr.paper.grid import Cell

METRICS = ("hit@5", "hit@10", "ndcg@5", "ndcg@10")
_ORDER = ("sports", "toys", "yelp")

# In units of 0.0001. Table 2: the four metrics for each dataset.
_TABLE_2 = {
    "gru4rec": ((186, 300, 121, 158), (352, 519, 240, 294), (217, 360, 144, 189)),
    "gru4rec-l": ((225, 353, 141, 182), (387, 557, 268, 323), (249, 433, 160, 220)),
    "caser": ((141, 226, 87, 115), (183, 302, 113, 151), (231, 351, 164, 202)),
    "caser-l": ((173, 283, 109, 144), (228, 390, 132, 185), (260, 372, 185, 221)),
    "sasrec": ((317, 484, 172, 226), (630, 909, 354, 444), (422, 595, 322, 377)),
    "sasrec-l": ((332, 515, 192, 252), (632, 919, 359, 452), (441, 627, 326, 386)),
    "duorec": ((328, 505, 192, 249), (648, 929, 388, 479), (434, 618, 319, 378)),
    "duorec-l": ((342, 522, 200, 257), (652, 946, 388, 484), (441, 624, 321, 380)),
    "linn": ((151, 256, 101, 132), (196, 320, 133, 172), (215, 355, 146, 192)),
    "ncr": ((162, 263, 110, 146), (201, 322, 135, 176), (204, 354, 146, 191)),
}
# Figure 2, read off the chart: Hit@10 for each dataset.
_ABLATIONS = {
    "no attention": (420, 830, 600),
    "no negation": (510, 880, 620),
    "no feature network": (100, 120, 100),
}
# Table 3, for r = 0.1 to 0.5.
_TABLE_3 = {
    ("sports", "sasrec", "hit@10"): (473, 462, 402, 361, 327),
    ("sports", "sasrec-l", "hit@10"): (499, 484, 417, 357, 320),
    ("sports", "sasrec", "ndcg@10"): (219, 213, 187, 169, 160),
    ("sports", "sasrec-l", "ndcg@10"): (242, 241, 210, 182, 163),
    ("toys", "sasrec", "hit@10"): (880, 872, 779, 700, 594),
    ("toys", "sasrec-l", "hit@10"): (890, 888, 879, 821, 733),
    ("toys", "sasrec", "ndcg@10"): (426, 421, 374, 343, 295),
    ("toys", "sasrec-l", "ndcg@10"): (444, 436, 433, 411, 363),
}


def published(cell: Cell, metric: str) -> float | None:
    """The paper's figure for what this cell tries to reproduce, if it prints one."""
    column, changes = _ORDER.index(cell.dataset), cell.changes
    as_the_authors_ran_it = cell.model.endswith("-l") and (cell.tag or "norm_penalty" in changes)
    figure = None
    if not changes or as_the_authors_ran_it:
        figure = _TABLE_2[cell.model][column][METRICS.index(metric)]
    elif cell.variant in _ABLATIONS and metric == "hit@10":
        figure = _ABLATIONS[cell.variant][column]
    elif "mask_rate" in changes and (row := _TABLE_3.get((cell.dataset, cell.model, metric))):
        figure = row[round(changes["mask_rate"] * 10) - 1]
    return None if figure is None else figure / 10_000
