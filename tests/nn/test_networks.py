from dataclasses import replace

import numpy as np
import pytest
import torch
from support import new_network, random_sequences
from torch import nn
from torch.distributions import Beta, kl_divergence
from torch.testing import assert_close

from srplr.data.events import Events
from srplr.nn.batches import Epoch, Examples
from srplr.nn.encoders.layers import Dropout
from srplr.nn.means import ClampedMeans
from srplr.nn.packing import pack
from srplr.paper.grid import MODELS as PAPER_MODELS

CPU = torch.device("cpu")
PACKED = ["auto", "sasrec", "sasrec-l", "gru4rec-l", "caser-l"]


def network_for(name, sequences, **settings):
    torch.manual_seed(0)
    chosen = {"model": name, "dim": 8, "max_history": 10, "look_ahead": 0} | settings
    network = new_network(chosen, sequences).eval()
    for parameter in network.parameters():  # far from the start, where a leak could hide
        parameter.data += 0.3 * torch.randn_like(parameter)
    return network


def only_batch(network, sequences):
    (batch,) = Epoch(Examples(sequences), network.settings, [0]).batches(CPU)
    return batch


@pytest.mark.parametrize("name", PACKED)
def test_packed_equals_one_prefix_at_a_time(name):
    sequences = random_sequences()
    sequences.liked[::5] = False
    network = network_for(name, sequences)
    batch = only_batch(network, sequences)
    alone = [network.read(batch.histories[i : i + 1])[0] for i in range(len(batch.events))]
    assert_close(network.encode(*batch.packed)[0], torch.cat(alone), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", PACKED)
def test_other_users_the_future_and_padding_have_no_effect(name):
    sequences = Events.from_lists([[1, 2, 3, 4, 5, 6, 7, 8], [9, 10, 11], [12, 13, 14, 15]], 20)
    network = network_for(name, sequences)
    packed, first_cells = pack(sequences.histories(), CPU)
    assert packed.items.shape == (2, 8)
    cell = torch.tensor([first_cells[1] + 1])  # after items 9 and 10, in a shared row
    others = replace(
        packed, items=packed.items.where((packed.items == 9) | (packed.items == 10), 19)
    )
    own = replace(packed, items=packed.items.where(packed.items != 9, 19))
    assert network.encode(others, cell)[0].equal(network.encode(packed, cell)[0])
    assert not network.encode(own, cell)[0].equal(network.encode(packed, cell)[0])


@pytest.mark.parametrize("name", ["auto", "sasrec"])
def test_encoding_only_the_wanted_cells_changes_nothing(name):
    sequences = random_sequences()
    network = network_for(name, sequences)
    packed, cells = pack(sequences.histories().newest(10), CPU)
    x, cells = network.table(packed.items), torch.as_tensor(cells) + 1
    whole = network.encoder(x, packed).flatten(0, 1)
    assert_close(network.encoder.at(x, packed, cells), whole[cells])


def test_the_objective_against_the_papers_equations():
    sequences = Events.from_lists([[0, 1, 2]], 4)  # item 3 is the only possible negative
    network = network_for("sasrec-l", sequences, not_operands=2, norm_penalty=0.01)
    table, head = network.table.weight, network.head
    w_alpha, w_beta = head.transfer.weight.chunk(2)
    alpha, beta = ((table @ w.T + 1).clamp(0.05) for w in (w_alpha, w_beta))
    expected = 0.01 * sum(w.norm() for w in (table, w_alpha, w_beta, head.attention.layer.weight))
    for target in (1, 2):
        a, b = (torch.cat([p[:target], 1 / p[[3, 3]]]) for p in (alpha, beta))
        weights = (15 * (head.attention.layer(torch.cat([a, b], 1)) / 15).tanh()).softmax(0)
        user = Beta((weights * a).sum(0), (weights * b).sum(0))
        features = network.read(sequences.before(np.array([target])))[0][0, :8]
        scores = table @ features + alpha / (alpha + beta) @ user.mean
        distance = kl_divergence(Beta(alpha, beta), user).sum(1)
        logic = -torch.sigmoid(distance[3] - distance[target]).log()
        expected = expected + (0.5 * logic - scores.log_softmax(0)[target]) / 2
    assert_close(network(only_batch(network, sequences)), expected)


def test_the_norm_penalty_applies_without_logic_too():
    sequences = random_sequences()
    plain, penalised = (network_for("sasrec", sequences, norm_penalty=w) for w in (0, 0.1))
    batch = only_batch(plain, sequences)
    assert_close(penalised(batch) - plain(batch), 0.1 * plain.table.weight.square().sum().sqrt())


@pytest.mark.parametrize(("name", "drops"), [("duorec-l", True), ("sasrec-l", False)])
def test_only_duorec_drops_out_the_logics_input(name, drops):
    sequences = random_sequences()
    network = network_for(name, sequences)
    first, second = (network.train(mode).taste(sequences.histories()) for mode in (True, False))
    assert first.joined.equal(second.joined) != drops


@pytest.mark.parametrize("name", ["sasrec-l", "linn", "ncr"])
def test_a_full_softmax_keeps_the_tables_gradient_sparse(name):
    sequences = random_sequences()
    network = network_for(
        name,
        sequences,
        sparse=True,
        negatives=0,
        **{"norm_penalty": 0.1} if name == "sasrec-l" else {},
    )
    network(only_batch(network, sequences)).backward()
    assert network.table.weight.grad.is_sparse


def test_a_sasrec_block_is_pytorchs_post_norm_layer():
    block = network_for("sasrec", random_sequences()).encoder.blocks[0]
    layer = nn.TransformerEncoderLayer(8, 2, 32, 0.0, "gelu", 1e-12, batch_first=True)
    layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = block.qkv.parameters()
    layer.self_attn.out_proj, layer.linear1, layer.linear2 = block.mix, block.widen, block.narrow
    layer.norm1, layer.norm2 = block.attention_norm, block.output_norm
    x, causal = torch.randn(3, 5, 8), nn.Transformer.generate_square_subsequent_mask(5)
    assert_close(block(x, causal), layer(x, causal))


def test_casers_filters_are_convolutions():
    sequences = Events.from_lists([range(7)], 7)
    network = network_for("caser", sequences)
    caser, x = network.encoder, network.table.weight
    pooled = torch.zeros(10, 8)
    for height in range(1, 8):
        kernel = caser.horizontal[height - 1, :, :height].flip(1)[:, None]
        pooled[height - 1] = (
            nn.functional.conv2d(x[None], kernel, caser.horizontal_bias[height - 1])
            .relu()
            .amax((1, 2))
        )
    vertical = caser.vertical.weight[:, :7] @ x.flip(0) + caser.vertical.bias[:, None]
    z = caser.hidden(torch.cat([vertical.flatten(), pooled.flatten()])).relu()
    expected = caser.output(torch.cat([z, caser.users.weight[1]])).relu()
    assert_close(network.read(sequences.histories())[0][0], expected)


@pytest.mark.parametrize("name", ["linn", "ncr"])
def test_split_scoring_equals_the_whole_expression(name):
    sequences = random_sequences()
    network = network_for(name, sequences, max_history=20)
    scores = network.score(sequences.histories())
    for user, (start, end) in enumerate(
        zip(sequences.offsets, sequences.offsets[1:], strict=False)
    ):
        every = network.variables(network.table.weight, torch.tensor([user + 1]))
        literals = (every if name == "linn" else network.negate(every))[
            sequences.items[start:end].tolist()
        ]
        fold = literals[0]
        for literal in literals[1:]:
            fold = network.disjoin(fold, literal)
        expression = (network.conjoin if name == "linn" else network.disjoin)(fold, every)
        assert_close(
            scores[user],
            10 * torch.cosine_similarity(expression, network.true),
            atol=1e-4,
            rtol=1e-4,
        )


@pytest.mark.parametrize("name", ["linn", "ncr"])
@pytest.mark.parametrize(
    ("settings", "rivals"),
    [
        ({"negatives": 2}, lambda target: [3, 3]),
        ({"pairwise": True}, lambda target: [3]),
        ({"negatives": 0}, lambda target: [0, 3 - target, 3]),
    ],
)
def test_neural_logic_ranks_each_target_against_its_rivals(name, settings, rivals):
    sequences = Events.from_lists([[0, 1, 2]], 4)  # item 3 is the only possible negative
    network = network_for(name, sequences, **settings)
    network.regulariser = lambda *_: 0
    scores = network.score(sequences.before(np.array([1, 2])))
    losses = [-scores[t - 1, [t, *rivals(t)]].log_softmax(0)[0] for t in (1, 2)]
    assert_close(network(only_batch(network, sequences)), sum(losses) / 2, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["auto", *PAPER_MODELS])
@pytest.mark.parametrize(
    ("lists", "scale"),
    [([[0, 1]], 1), ([[0, 1, 2, 0]], 1), ([[0, 1, 2], [1, 0]], 1e5)],
    ids=["one target after one item", "all items seen", "extreme values"],
)
def test_losses_and_gradients_stay_finite(name, lists, scale):
    sequences = Events.from_lists(lists, 3)
    network = network_for(name, sequences).train()
    network.table.weight.data *= scale
    loss = network(only_batch(network, sequences))
    loss.backward()
    assert loss.isfinite()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_dropout_has_the_right_rate_and_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(100_001))
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_the_authors_padding_is_a_softmax_of_logits_times_the_mask():
    chosen = {"model": "sasrec-l", "attention": False, "max_history": 4, "padded_and": True}
    torch.manual_seed(0)
    network = new_network(chosen | {"clamp_offset": 0.05}, random_sequences()).eval()
    head, lists = network.head, [[1], [1, 2], [1, 2, 3, 4]]
    tastes = network.taste(Events.from_lists(lists, 9).histories())
    for items, alpha in zip(lists, tastes.alpha, strict=True):
        padding = head.padding.expand(4 - len(items), -1)
        operands = head.embed(torch.cat([network.table.weight[items], padding]))
        mask = torch.where(torch.arange(4) < len(items), 0, -10_000)[:, None]
        weights = (head.padding_logits(operands.joined) * mask * 0.05).softmax(0)
        assert_close(alpha, (weights * operands.alpha).sum(0))


def test_the_fused_means_and_their_gradient_are_those_of_the_formula():
    torch.manual_seed(0)
    raw, weights = torch.randn(50, 14, requires_grad=True), torch.randn(7, 50).T
    alpha, beta = (raw + 0.3).clamp(0.05, 1e9).chunk(2, dim=1)
    fused, plain = ClampedMeans.apply(raw, 0.3), alpha / (alpha + beta)
    assert_close(fused, plain)
    assert_close(*(torch.autograd.grad(means, raw, weights) for means in (fused, plain)))
