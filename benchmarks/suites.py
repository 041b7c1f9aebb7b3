"""The names of the suites."""

# Each suite's module, and whether it runs by default on a CPU and on an accelerator.
SUITES = {
    "finetune_study": ("jobs", False, False),
    "fast_study": ("jobs", False, False),
    "commands": ("jobs", True, False),
    "baselines": ("masks", True, True),
    "augmentations": ("augmentations", True, True),
    "ours_alone": ("masks", True, True),
    "scaling": ("masks", True, True),
    "overhead": ("training", True, True),
    "steps": ("training", True, False),
    "dense_steps": ("dense", True, False),
    "detectors": ("detection", True, False),
    "tampering": ("tampering", True, False),
    "epochs": ("training", False, True),
    "loaders": ("loading", True, True),
    "interfaces": ("interfaces", True, False),
    "starts": ("starting", True, False),
}
# The suites that run if a flag names their data.
STUDIES = {"flowers": "finetune_study", "cifar": "fast_study"}


def default_suites(accelerated: bool) -> list[str]:
    return [name for name, (_, *by_default) in SUITES.items() if by_default[accelerated]]
