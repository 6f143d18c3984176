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
}  # fmt: skip
PLAIN = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "linear": nn.Identity,
    "softmax": lambda: nn.Softmax(1),
    "globalmax": lambda: nn.AdaptiveMaxPool2d(1),
    "globalavg": lambda: nn.AdaptiveAvgPool2d(1),
}
OF_THE_LOSS = ("label_smoothing", "balanced")


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def module_of(word, is_flat, bias):
    numbers = {name: int(value) for name, value in re.findall(r"([a-z]+)(\d+)", word)}
    if "dense" in numbers:
        return nn.LazyLinear(numbers["dense"], bias)
    if "conv" in numbers:
        return nn.LazyConv2d(numbers["conv"], numbers["k"], numbers.get("s", 1), numbers.get("p", 0), bias=bias)
    if numbers:
        return nn.MaxPool2d(numbers["pool"]) if "pool" in numbers else nn.AvgPool2d(numbers["avgpool"])
    if word == "bn":
        return nn.LazyBatchNorm1d() if is_flat else nn.LazyBatchNorm2d()
    return PLAIN[word]()


def build(layers):
    words = layers.split(",")
    open_lists, is_flat = [[]], False
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if "dense" in word and not is_flat:
            open_lists[0].append(nn.Flatten())
            is_flat = True
        open_lists += [[] for _ in range(word.count("("))]
        open_lists[-1].append(module_of(word.replace("res(", "").rstrip(")"), is_flat, following != "bn"))
        for _ in range(word.count(")")):
            inner = open_lists.pop()
            open_lists[-1].append(Residual(*inner))
    return nn.Sequential(*open_lists[0])


def make(name, layers, shape, task, schedule, settings):
    torch.manual_seed(1)
    net = build(layers)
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

    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[settings["optimizer"]]
    options = {key: value for key, value in settings.items() if key not in ("optimizer", *OF_THE_LOSS)}
    optimizer = kind(net.parameters(), **options)
    of_classes = SAMPLES / outputs / labels.bincount() if settings.get("balanced") else None
    cross_entropy = nn.CrossEntropyLoss(of_classes, label_smoothing=settings.get("label_smoothing", 0))
    schedules = torch.optim.lr_scheduler
    scheduler = {
        "constant": lambda: schedules.ConstantLR(optimizer, 1.0),
        "cosine": lambda: schedules.CosineAnnealingLR(optimizer, STEPS),
        "one-cycle": lambda: schedules.OneCycleLR(optimizer, settings["lr"], STEPS, cycle_momentum=False),
    }[schedule]()
    losses = []
    for rows in torch.arange(SAMPLES).split(BATCH) * 2:
        optimizer.zero_grad()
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
