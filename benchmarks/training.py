"""Training the paper's CNN through `csilab-train`, beside stock layers in a bare float32 loop."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from common import DEVICES, Row, best_time, show
from torch import nn

from csilab.networks.cnn import CHANNELS, STRIDES

SAMPLES, BATCH, EPOCHS, STOCK_STEPS = {"cpu": 30_720, "cuda": 102_400}, 256, 3, 12


def stock_rate(device):
    layers = []
    for inputs, width, stride in zip((2, *CHANNELS), CHANNELS, STRIDES, strict=False):
        convolution = nn.Conv2d(inputs, width, 3, stride, 1, bias=False, padding_mode="circular")
        layers += [convolution, nn.BatchNorm2d(width), nn.LeakyReLU(0.1)]
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(CHANNELS[-1], 256))
    network = nn.Sequential(*layers, *head).to(device)
    optimizer = torch.optim.Adam(network.parameters())
    images = torch.randn(BATCH, 2, 32, 8, device=device)
    labels = (torch.rand(BATCH, 256, device=device) < 1 / 8).float()

    def steps():
        for _ in range(STOCK_STEPS):
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(network(images), labels).backward()
            optimizer.step()

    return STOCK_STEPS * BATCH / best_time(steps)


def command_rate(device, mixed, folder):
    """Samples a second between the ends of the first and last epochs, and the test sum rate.

    That takes in the noise, the labels, validation, the checkpoint and W&B.
    """
    run = Path(folder) / f"{device}-{mixed}"
    overrides = [
        *("reconstructor=none", f"trainer.accelerator={device}", "logger.mode=offline"),
        *(f"trainer.mixed_precision={mixed}", f"training.selector.epochs={EPOCHS}"),
        *(f"data.train_samples={SAMPLES[device]}", f"hydra.run.dir={run.name}", "cache=cache"),
    ]
    script = Path(__file__).resolve().parents[1] / "train.py"
    command = [sys.executable, "-u", script, *overrides]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        ends = [time.perf_counter() for line in process.stdout if line.startswith("selector ")]
    sum_rate = json.loads((run / "metrics.json").read_text())["rows"][0]["sum_rate"]
    return (EPOCHS - 1) * SAMPLES[device] / (ends[-1] - ends[0]), sum_rate


def measure():
    rows = []
    for name, device in DEVICES.items():
        stock = stock_rate(device)
        peer = f"{stock:,.0f} samples/s, stock layers in a bare float32 loop"
        with tempfile.TemporaryDirectory() as folder:
            runs = {mixed: command_rate(device, mixed, folder) for mixed in (True, False)}
        for mixed, (ours, _) in runs.items():
            work = f"Training the paper's CNN, {name}" + ("" if mixed else ", in float32")
            rows.append(Row(work, f"{ours:,.0f} samples/s", peer, f"{ours / stock:.1f} ×"))
        default, single = runs[True][1], runs[False][1]
        rows.append(
            Row(
                f"Its sum rate after {EPOCHS} epochs, {name}",
                f"{default:.3f}",
                f"{single:.3f} in float32",
                f"{default / single:.4f}",
            )
        )
    return rows


if __name__ == "__main__":
    show(measure())
