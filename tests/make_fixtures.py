#!/usr/bin/env python3
"""Writes tests/fixtures/torch-*.safetensors: what PyTorch computes, in FP64, for small jobs.

Needs torch and safetensors. reference_test.cpp holds v1.sequential to these files.
"""

import json
import re
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

STEPS, SAMPLES, BATCH = 10, 14, 3  # two epochs, each ending in a short batch
SGD = {"optimizer": "sgd", "lr": 0.1, "momentum": 0.0, "weight_decay": 0.0}
ADAM = {"optimizer": "adam", "lr": 0.01, "betas": [0.8, 0.95], "weight_decay": 0.0}
MUON = {"optimizer": "muon", "lr": 0.05, "momentum": 0.6, "weight_decay": 0.03}
CASES = {
    "sgd": ("dense6,relu,dense3", (5, 1, 1), "cross-entropy", "constant", SGD),
    "momentum": (
        "dense5,tanh,dense4,sigmoid,dense3", (2, 2, 2), "cross-entropy", "one-cycle",
        SGD | {"momentum": 0.9, "weight_decay": 0.02},
    ),
    "adam": ("dense4,softmax,dense3,softmax", (4, 1, 1), "mse", "cosine", ADAM | {"weight_decay": 0.03}),
    "adamw": (
        "dense4,linear,dense2", (3, 1, 1), "regression", "one-cycle",
        ADAM | {"optimizer": "adamw", "weight_decay": 0.1},
    ),
    "conv": ("conv3k3p1,relu,pool2,conv2k2,tanh,dense3", (3, 7, 5), "cross-entropy", "cosine", ADAM),
    "strides": ("conv2k3s2p2,sigmoid,conv3k2s3,dense2", (1, 8, 11), "mse", "constant", SGD),
    "ties": ("conv2k1,pool3,dense3", (2, 7, 6), "cross-entropy", "constant", SGD),
    "resnet": (
        "conv3k3p1,bn,relu,pool2,res(conv3k3p1,bn,gelu,res(conv3k1)),globalmax,dense3", (2, 7, 5), "cross-entropy",
        "one-cycle", ADAM | {"optimizer": "adamw", "weight_decay": 0.1, "label_smoothing": 0.1},
    ),
    "norms": (
        "bn,conv3k2,tanh,avgpool2,bn,globalavg,res(dense5,bn,tanh,dense3),dense2", (2, 6, 7), "regression", "constant",
        SGD | {"lr": 0.02, "momentum": 0.5},
    ),
    "weighted": (
        "dense5,gelu,dense3", (4, 1, 1), "cross-entropy", "constant", SGD | {"label_smoothing": 0.2, "balanced": True},
    ),
    "nesterov": (
        "dense5,silu,dense3", (4, 1, 1), "cross-entropy", "linear",
        SGD | {"momentum": 0.8, "nesterov": True, "weight_decay": 0.02},
    ),
    "muon": ("dense3,tanh,dense7,silu,dense2", (5, 1, 1), "regression", "cosine", MUON),  # a wide and a tall matrix
    "airbench": (
        "whiten2,gelu,conv4k3p1,pool2,bn,silu,conv5k3p1,bn,silu,globalmax,dense3", (2, 7, 6), "cross-entropy", "linear",
        MUON | {"nesterov": True, "bn_lr_factor": 7.0, "sgd_lr_factor": 0.5},
    ),
}  # fmt: skip
PLAIN = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "linear": nn.Identity,
    "softmax": lambda: nn.Softmax(1),
    "globalmax": lambda: nn.AdaptiveMaxPool2d(1),
    "globalavg": lambda: nn.AdaptiveAvgPool2d(1),
}
OF_NO_OPTIMIZER = ("optimizer", "label_smoothing", "balanced")


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Muon(torch.optim.SGD):
    """PyTorch's own takes no filters, and rounds to BF16. This leaves all but the matrices to its SGD."""

    def __init__(self, net, bn_lr_factor=1.0, sgd_lr_factor=1.0, **options):
        trained = [layer for layer in net if hasattr(layer, "weight") and layer.weight.requires_grad]
        norms = [layer for layer in trained if layer.weight.dim() == 1]
        *hidden, last = (layer for layer in trained if layer not in norms)
        unpooled = [layer for layer in net if not isinstance(layer, nn.MaxPool2d)]
        self.matrices = {layer.weight: unpooled[unpooled.index(layer) + 1] in norms for layer in hidden}
        self.velocities = {weight: torch.zeros_like(weight) for weight in self.matrices}
        plain = [last.weight, last.bias, *(layer.bias for layer in hidden if not self.matrices[layer.weight])]
        groups = [
            {"params": plain, "factor": sgd_lr_factor},
            {"params": [layer.weight for layer in norms], "factor": sgd_lr_factor, "weight_decay": 0},
            {"params": [layer.bias for layer in norms], "factor": bn_lr_factor},
        ]
        super().__init__(groups, **options)

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad *= group["factor"]
        super().step()
        group = self.param_groups[0]
        linear, cubic, quintic = torch.tensor([3.4576, -4.7391, 2.0843]).float().double()
        for weight, is_normalized in self.matrices.items():
            velocity = self.velocities[weight].mul_(group["momentum"]).add_(weight.grad)
            x = (weight.grad + group["momentum"] * velocity if group["nesterov"] else velocity).flatten(1)
            u, values, v = torch.linalg.svd(x / (x.norm() + 1e-12), full_matrices=False)
            for _ in range(3):
                values = linear * values + cubic * values**3 + quintic * values**5
            weight *= len(weight) ** 0.5 / weight.norm() if is_normalized else 1 - group["lr"] * group["weight_decay"]
            weight -= group["lr"] * max(1, x.shape[0] / x.shape[1]) ** 0.5 * (u * values @ v).view_as(weight)


def module_of(word, is_flat, bias, channels):
    numbers = {name: int(value) for name, value in re.findall(r"([a-z]+)(\d+)", word)}
    if "dense" in numbers:
        return nn.LazyLinear(numbers["dense"], bias)
    if side := numbers.get("whiten"):
        return nn.Conv2d(channels, 2 * channels * side**2, side).requires_grad_(False)
    if "conv" in numbers:
        return nn.LazyConv2d(numbers["conv"], numbers["k"], numbers.get("s", 1), numbers.get("p", 0), bias=bias)
    if numbers:
        return nn.MaxPool2d(numbers["pool"]) if "pool" in numbers else nn.AvgPool2d(numbers["avgpool"])
    if word == "bn":
        return nn.LazyBatchNorm1d() if is_flat else nn.LazyBatchNorm2d()
    return PLAIN[word]()


def build(layers, channels):
    words = layers.split(",")
    open_lists, is_flat = [[]], False
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if "dense" in word and not is_flat:
            open_lists[0].append(nn.Flatten())
            is_flat = True
        open_lists += [[] for _ in range(word.count("("))]
        open_lists[-1].append(module_of(word.replace("res(", "").rstrip(")"), is_flat, following != "bn", channels))
        for _ in range(word.count(")")):
            inner = open_lists.pop()
            open_lists[-1].append(Residual(*inner))
    return nn.Sequential(*open_lists[0])


def make(name, layers, shape, task, schedule, settings):
    torch.manual_seed(1)
    net = build(layers, shape[0])
    x = torch.randn(SAMPLES, *shape).float().double()
    if name == "ties":
        # Two inputs of 0 or 1 and equal weights: different inputs tie, so the winner shows in the gradient.
        x = (x > 0.8).double()
        net(x)
        nn.init.constant_(net[0].weight, 0.5)
    net(2 * x + 1)  # so that the running statistics do not start at 0 and 1
    logits = net.eval()(x).detach()
    net.train()
    outputs = logits.shape[1]
    labels = torch.randint(outputs, (SAMPLES,))
    real = torch.randn(SAMPLES, outputs).float().double()
    targets = real if task == "regression" else nn.functional.one_hot(labels, outputs).double()
    tensors = {"x": x, "logits": logits, "targets": targets}
    tensors |= {f"start.{key}": value.clone() for key, value in net.state_dict().items()}

    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(settings["optimizer"])
    options = {key: value for key, value in settings.items() if key not in OF_NO_OPTIMIZER}
    optimizer = kind(net.parameters(), **options) if kind else Muon(net, **options)
    of_classes = SAMPLES / outputs / labels.bincount() if settings.get("balanced") else None
    cross_entropy = nn.CrossEntropyLoss(of_classes, label_smoothing=settings.get("label_smoothing", 0))
    schedules = torch.optim.lr_scheduler
    scheduler = {
        "constant": lambda: schedules.ConstantLR(optimizer, 1.0),
        "cosine": lambda: schedules.CosineAnnealingLR(optimizer, STEPS),
        "linear": lambda: schedules.LinearLR(optimizer, 1.0, 0.0, STEPS),
        "one-cycle": lambda: schedules.OneCycleLR(optimizer, settings["lr"], STEPS, cycle_momentum=False),
    }[schedule]()
    losses = []
    for rows in torch.arange(SAMPLES).split(BATCH) * 2:
        net.zero_grad()
        if task == "cross-entropy":
            loss = cross_entropy(net(x[rows]), labels[rows])
        else:
            loss = nn.functional.mse_loss(net(x[rows]), targets[rows])
        loss.backward()
        optimizer.step()
        scheduler.step()
        losses.append(loss.item() * len(rows))
    tensors |= {f"end.{key}": value for key, value in net.state_dict().items()}
    tensors["losses"] = torch.tensor(losses)
    job = settings | {"layers": layers, "task": task, "schedule": schedule, "batch": BATCH}
    save_file(tensors, Path(__file__).parent / "fixtures" / f"torch-{name}.safetensors", {"job": json.dumps(job)})


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    for case_name, case in CASES.items():
        make(case_name, *case)
