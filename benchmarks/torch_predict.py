"""Labels a folder of photos with timm, as a command.

    python -m benchmarks.torch_predict predict DIR --weights=timm/resnet18.a1_in1k

`predict` prints a line for each photo. `eval` prints the top-1, for folders named by class number.
"""

import argparse
import os
from pathlib import Path

import timm
import timm.data
import torch
from torch.utils.data import DataLoader

_BATCH = 16


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.torch_predict")
    parser.add_argument("command", choices=("eval", "predict"))
    parser.add_argument("folder")
    parser.add_argument("--weights", default="timm/resnet18.a1_in1k")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    given = parser.parse_args()
    torch.set_flush_denormal(True)
    model = timm.create_model(f"hf_hub:{given.weights}", pretrained=True).eval()
    model = model.to(memory_format=torch.channels_last)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photos = timm.data.ImageDataset(given.folder, transform=transform)
    workers = len(os.sched_getaffinity(0)) // 2 if len(photos) > _BATCH else 0
    forking = "fork" if workers else None  # Otherwise each worker would import PyTorch again.
    batches = DataLoader(photos, _BATCH, num_workers=workers, multiprocessing_context=forking)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, given.dtype == "bfloat16"):
        logits = [model(x.contiguous(memory_format=torch.channels_last)) for x, _ in batches]
    chances, labels = (column.tolist() for column in torch.cat(logits).float().softmax(1).max(1))
    rows = list(zip(photos.filenames(), labels, chances, strict=True))
    if given.command == "eval":
        print(sum(Path(name).parent.name == str(label) for name, label, _ in rows) / len(rows))
    else:
        print("\n".join(f"{name},{label},{chance:.6f}" for name, label, chance in rows))


if __name__ == "__main__":
    main()
