"""MaskAnyNet's Table 6, cost columns: parameters and FLOPs for each level of fusion.

    python benchmarks/maskanynet_cost.py

FLOPs are XLA's count for one image at inference; a multiply-add is two.
"""

from typing import Any

import jax

from gbgm_jax import models

NETWORKS = {
    "resnet34": 224,
    "efficientnetv2_s": 224,
    "vit_base_patch16_224": 224,
    "swin_tiny_patch4_window7_224": 224,
    "resnet34_lowres": 32,
    "efficientnetv2_s_lowres": 32,
    "vit_small_patch4_32": 32,
    "swin_tiny_patch2_window4_32": 32,
}
FUSIONS = ("image", "features", "decision")


def cost(name: str, side: int, **options: Any) -> tuple[int, float]:
    model = models.create(name, 1000 if side == 224 else 10, **options)
    images = jax.ShapeDtypeStruct((1, side, side, 3), "float32")
    variables = jax.eval_shape(model.init, jax.random.key(0), images)
    lowered: Any = jax.jit(model.apply).lower(variables, images, reuse=images)
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"])), lowered.cost_analysis()[
        "flops"
    ]


def main() -> None:
    print("| Network | px | Parameters, M | GFLOPs |", *(f"Fusion: {f} |" for f in FUSIONS))
    print("| --- |", *["---: |"] * (3 + len(FUSIONS)))
    for name, side in NETWORKS.items():
        parameters, flops = cost(name, side)
        wrapped = (cost(name, side, maskanynet=True, fusion=fusion) for fusion in FUSIONS)
        growth = (f"+{p / parameters - 1:.1%} / +{f / flops - 1:.1%} |" for p, f in wrapped)
        print(f"| `{name}` | {side} | {parameters / 1e6:.1f} | {flops / 1e9:.2f} |", *growth)


if __name__ == "__main__":
    main()
