"""A linear head on any backbone."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from gbgm_jax.models.layers.basic import dense
from gbgm_jax.models.network import Network


class Classifier(Network):
    """Logits from the first prefix token, or from the pooled grid where there is none."""

    num_classes: int
    dropout: float = 0.0

    @nn.compact
    def __call__(
        self, images: jax.Array, *, train: bool = False, reuse: jax.Array | None = None
    ) -> jax.Array:
        """Takes normalised NHWC images, and returns float32 logits."""
        pooled = self.features(images, train=train, reuse=reuse)
        pooled = nn.Dropout(self.dropout)(pooled, deterministic=not train)
        return dense(pooled, self.num_classes, name="head")

    def features(
        self, images: jax.Array, *, train: bool = False, reuse: jax.Array | None = None
    ) -> jax.Array:
        """What the head sees, as `[N, C]` float32."""
        features = self.backbone(images, train=train, reuse=reuse)[-1]
        if features.prefix is None:
            return self.backbone.plain().pool(features.grid)
        return features.prefix[:, 0].astype(jnp.float32)
