"""Beta embeddings and logical expressions. Nothing here knows of users or training.

>>> import torch
>>> from srplr.logic import Beta
>>> a = Beta(torch.tensor([4.0]), torch.tensor([1.0]))
>>> b = Beta(torch.tensor([2.0]), torch.tensor([1.0]))
>>> (a & b).mean, (~a).alpha
(tensor([0.7500]), tensor([0.2500]))
"""

from srplr.logic.beta import Attention, Beta, conjunction, disjunction, kl, kl_to_all
from srplr.logic.expressions import Category, Condition, Expression, Item, Text, parse

__all__ = [
    "Attention",
    "Beta",
    "Category",
    "Condition",
    "Expression",
    "Item",
    "Text",
    "conjunction",
    "disjunction",
    "kl",
    "kl_to_all",
    "parse",
]
