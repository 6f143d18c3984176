"""A trained network as a PyTorch module. Nothing else in the package imports torch."""

import torch
from torch import nn

from . import _core

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid, "linear": nn.Identity}


def _module_of(layer: _core.Layer) -> nn.Module:
    channels, outputs = layer.input.channels, layer.output.channels
    if layer.kind == "pool":
        return nn.MaxPool2d(layer.kernel)
    if layer.kind == "softmax":
        return nn.Softmax(dim=1)
    if layer.kind in _ACTIVATIONS:
        return _ACTIVATIONS[layer.kind]()
    # skip_init leaves the caller's random numbers alone.
    if layer.kind == "conv":
        module = nn.utils.skip_init(nn.Conv2d, channels, outputs, layer.kernel, layer.stride, layer.padding)
    else:
        module = nn.utils.skip_init(nn.Linear, channels * layer.input.height * layer.input.width, outputs)
    weight = torch.from_numpy(layer.weights()).view_as(module.weight)
    module.load_state_dict({"weight": weight, "bias": torch.from_numpy(layer.biases())})
    return module


def _sequential_of(layers: list[_core.Layer]) -> nn.Sequential:
    """With a Flatten before the first dense layer, so that its keys are those of the weights file."""
    modules = [_module_of(layer) for layer in layers]
    kinds = [layer.kind for layer in layers]
    if "dense" in kinds:
        modules.insert(kinds.index("dense"), nn.Flatten())
    return nn.Sequential(*modules)


class Network(nn.Module):
    means: torch.Tensor
    deviations: torch.Tensor
    target_means: torch.Tensor
    target_deviations: torch.Tensor
    positions: torch.Tensor
    sources: torch.Tensor
    are_flags: torch.Tensor

    def __init__(self, network: _core.Network) -> None:
        super().__init__()
        steps, layers = network.preprocessing(), network.layers()
        if text := [column.name or column.position for column in steps.columns if column.is_text]:
            raise ValueError(
                f"the network reads text in the columns {text}, and a tensor holds none; encode them before fit"
            )
        first = layers[0].input
        self.shape = (first.channels, first.height, first.width)
        self.layers = _sequential_of(layers)
        self.is_regressor = not network.classes()
        self.divisor = steps.divisor
        self.columns_read = len(steps.columns)

        # A table's values may need every digit until they are centred.
        exact = torch.float64 if steps.columns else torch.float32
        self.register_buffer("means", torch.tensor(steps.means or [0], dtype=exact).view(-1, 1, 1))
        self.register_buffer("deviations", torch.tensor(steps.deviations or [1], dtype=exact).view(-1, 1, 1))
        self.register_buffer("target_means", torch.tensor(steps.target_means or [0.0]))
        self.register_buffer("target_deviations", torch.tensor(steps.target_deviations or [1.0]))

        # Each input is a column's value, or the flag of its gaps.
        inputs = [(c, is_flag) for c, column in enumerate(steps.columns) for is_flag in range(1 + column.flags_gaps)]
        self.register_buffer("positions", torch.tensor([column.position for column in steps.columns], dtype=torch.long))
        self.register_buffer("sources", torch.tensor([c for c, _ in inputs], dtype=torch.long))
        self.register_buffer("are_flags", torch.tensor([is_flag for _, is_flag in inputs], dtype=torch.bool))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.to(self.means.dtype)
        if x.dim() == 4 and x.shape[3] <= 4:
            x = x.permute(0, 3, 1, 2)
        if x.dim() == 2 and self.columns_read > 0:
            if x.shape[1] != self.columns_read:  # it still has the columns that fit left out
                x = x.index_select(1, self.positions)
            x = x.index_select(1, self.sources)
            x = torch.where(self.are_flags, x.isnan().to(x.dtype), x)
        x = (x.reshape(x.shape[0], *self.shape) / self.divisor - self.means) / self.deviations
        x = torch.where(x.isnan(), torch.zeros_like(x), x)
        outputs = self.layers(x.to(self.target_means.dtype)).flatten(1)
        if not self.is_regressor:
            return outputs
        outputs = outputs * self.target_deviations + self.target_means
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
