"""DuoRec (Qiu et al., WSDM 2022): SASRec with a contrastive loss."""

from collections.abc import Callable

from torch import Tensor

from srplr.data.events import Histories
from srplr.nn.batches import Batch
from srplr.nn.encoders.base import register_encoder
from srplr.nn.encoders.sasrec import SASRec
from srplr.nn.losses import contrastive_loss
from srplr.settings import Settings
from srplr.settings.parts import DuoRecSettings

CONTRAST_SAMPLES = 256  # DuoRec's own batch size, which sets its number of negatives


@register_encoder("duorec")
class DuoRec(SASRec):
    parts = (*SASRec.parts, DuoRecSettings)

    def __init__(self, settings: Settings, n_users: int) -> None:
        super().__init__(settings, n_users)
        self.contrast_weight = settings.contrast_weight

    def loss(self, batch: Batch, encode: Callable[[Histories], Tensor]) -> Tensor | float:
        """A history under fresh dropout, against another history with the same target."""
        if not self.contrast_weight:
            return 0.0
        rows = batch.rng.permutation(len(batch.events))[:CONTRAST_SAMPLES]
        partners = batch.examples.partners(batch.events[rows], batch.rng)
        views = encode(batch.histories[rows]), encode(batch.examples.source.before(partners))
        return self.contrast_weight * contrastive_loss(*views)
