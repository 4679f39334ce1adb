import numpy as np
import pytest
from support import DEVICES, TINY, frame, ring

from srplr import Recommender
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.top import top_lists
from srplr.recipes.validation import network_lists


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mask_seen", [False, True])
@pytest.mark.parametrize("options", [{"model": "sasrec-l"}, {"unseen_negatives": True}])
def test_validation_ranks_as_the_pipeline_does(device, mask_seen, options):
    state = Recommender(**TINY, **options, epochs=2).fit(frame(ring())).state
    signal, events = state.pipeline.signals["network"], state.log.events
    events.liked[::7] = False
    histories, available = events.histories(), np.arange(events.n_items) % 5 > 0
    bias = np.where(available, 0, -np.inf)
    [expected] = top_lists(Pipeline([signal], None, state.log), histories, 11, [mask_seen], bias)
    signal.network.to(device).eval()
    found = network_lists(signal, histories, 11, available, mask_seen)
    assert np.array_equal(found.items, expected.items)
