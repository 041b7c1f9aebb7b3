"""A linear head on any backbone."""

import flax.linen as nn
import jax

from gbgm_jax.models.layers.basic import dense
from gbgm_jax.models.network import Network


class Classifier(Network):
    """A linear head on the first prefix token, or on the pooled grid where there is none.

    Attributes:
        backbone: The feature extractor.
        num_classes: The number of logits.
        dropout: The rate of dropout before the head, from 0 to 1.
    """

    num_classes: int
    dropout: float = 0.0

    @nn.compact
    def __call__(
        self, images: jax.Array, *, train: bool = False, reuse: jax.Array | None = None
    ) -> jax.Array:
        """Classifies a batch of images.

        Args:
            images: Normalised `[N, H, W, C]`. The network computes in their dtype.
            train: Whether to use dropout and the batch's own statistics.
            reuse: MaskAnyNet's reuse images, in the same shape. By default, `images` again.

        Returns:
            Float32 logits, as `[N, num_classes]`.
        """
        pooled = self.features(images, train=train, reuse=reuse)
        if self.backbone.plain().is_users:  # Her model has a head of its own.
            return pooled
        pooled = self.backbone.plain().before_head(pooled)
        self.sow("intermediates", "head_inputs", pooled)
        pooled = nn.Dropout(self.dropout)(pooled, deterministic=not train)
        return dense(pooled, self.num_classes, name="head")

    def features(
        self, images: jax.Array, *, train: bool = False, reuse: jax.Array | None = None
    ) -> jax.Array:
        """The pooled features, as float32 `[N, C]`. The arguments are those of `__call__`."""
        return self.backbone.plain().pooled(self.backbone(images, train=train, reuse=reuse)[-1])
