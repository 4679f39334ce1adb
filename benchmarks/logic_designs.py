"""Trainable AND, OR and NOT: three designs on Beta embeddings, and two on plain vectors.

Each scores answers [B, N] for queries of two operands. Rows beyond the items are words.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize, softplus

from srplr.logic import Attention, Beta, conjunction, disjunction, kl_to_all

WIDTH = 64  # numbers for each item: 32 Betas, or one vector


class Design(nn.Module):
    def __init__(self, rows: int) -> None:
        super().__init__()
        self.table = nn.Embedding(rows, WIDTH, sparse=True)
        nn.init.normal_(self.table.weight, std=0.1)
        self.scale, self.margin, self.negation = (
            nn.Parameter(torch.tensor(start)) for start in (0.0, 0.0, 0.0)
        )

    def betas(self, codes: Tensor) -> Beta:
        return Beta.split(0.05 + softplus(self.table(codes) + 0.5))

    def fit(self, queries: Beta, answers: Tensor) -> Tensor:
        """How well each answer fits each query: a margin less the KL divergence."""
        return self.margin - self.scale.exp() * kl_to_all(self.betas(answers), queries)


class BetaE(Design):
    """BetaE's and SR-PLR's own operators: attention, reciprocals and De Morgan's law."""

    def __init__(self, rows: int) -> None:
        super().__init__(rows)
        self.attention = Attention(WIDTH // 2)

    def forward(self, kind: str, first: Tensor, second: Tensor, answers: Tensor) -> Tensor:
        a, b = self.betas(first), self.betas(second)
        join = disjunction if kind == "OR" else conjunction
        return self.fit(join(Beta.stack(a, ~b if kind == "NOT" else b), self.attention), answers)


class BetaProduct(Design):
    """AND is the root of the densities' product, NOT divides by a power of one, and OR mixes."""

    def forward(self, kind: str, first: Tensor, second: Tensor, answers: Tensor) -> Tensor:
        a, b = self.betas(first), self.betas(second)
        if kind == "OR":
            return torch.logaddexp(self.fit(a, answers), self.fit(b, answers))
        if kind == "AND":
            return self.fit(Beta.split((a.joined + b.joined) / 2), answers)
        quotient = a.joined - self.negation.sigmoid() * (b.joined - 1)
        return self.fit(Beta.split(0.05 + softplus(quotient, beta=5)), answers)


class BetaFuzzy(Design):
    """Each operand gives a degree of membership, and the operators are those of probability."""

    def membership(self, operands: Tensor, answers: Tensor) -> Tensor:
        return self.fit(self.betas(operands), answers)

    def forward(self, kind: str, first: Tensor, second: Tensor, answers: Tensor) -> Tensor:
        a, b = self.membership(first, answers), self.membership(second, answers)
        if kind == "OR":
            return torch.logaddexp(logsigmoid(a), logsigmoid(b))
        return logsigmoid(a) + logsigmoid(b if kind == "AND" else -b)


class VectorFuzzy(BetaFuzzy):
    """The same, with a cosine in place of the KL divergence."""

    def membership(self, operands: Tensor, answers: Tensor) -> Tensor:
        cosines = normalize(self.table(operands)) @ normalize(self.table(answers)).T
        return 5 * self.scale.exp() * cosines + self.margin - 2


class VectorSum(VectorFuzzy):
    """AND adds vectors, NOT subtracts a share of one, and OR takes the nearer."""

    def forward(self, kind: str, first: Tensor, second: Tensor, answers: Tensor) -> Tensor:
        a, b = self.membership(first, answers), self.membership(second, answers)
        if kind == "OR":
            return torch.logaddexp(a, b)
        return (a + b) / 2 if kind == "AND" else a - self.negation.sigmoid() * b


DESIGNS = {
    "Beta: attention and reciprocals": BetaE,
    "Beta: products of densities": BetaProduct,
    "Beta: fuzzy membership": BetaFuzzy,
    "Vectors: fuzzy membership": VectorFuzzy,
    "Vectors: sums": VectorSum,
}
