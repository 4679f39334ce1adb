import pytest

from srplr.evaluation.wording import against
from srplr.pipeline.statistics import Estimate


@pytest.mark.parametrize(
    ("theirs", "gain", "words"),
    [
        (0.2, (0.05, 0.01, 0.09), "25% better than x (NDCG@10 0.2500 against 0.2000)"),
        (0.2, (-0.05, -0.09, -0.01), "25% worse than x (NDCG@10 0.1500 against 0.2000)"),
        (0.2, (0.05, -0.01, 0.11), "not clearly different from x (NDCG@10 0.2500 against 0.2000)"),
        (0.1, (0.37, 0.3, 0.44), "4.7 times as good as x (NDCG@10 0.4700 against 0.1000)"),
        (0.0, (0.1, 0.05, 0.15), "better than x (NDCG@10 0.1000 against 0.0000)"),
    ],
)
def test_a_verdict_claims_only_what_its_interval_shows(theirs, gain, words):
    assert against("x", theirs, Estimate(*gain)) == words
