"""A trained network as a PyTorch module. Nothing else in the package imports torch."""

from collections.abc import Callable

import torch
from torch import nn

from . import _core

_PLAIN: dict[str, Callable[[_core.Layer], nn.Module]] = {
    "relu": lambda _: nn.ReLU(),
    "gelu": lambda _: nn.GELU(),
    "tanh": lambda _: nn.Tanh(),
    "sigmoid": lambda _: nn.Sigmoid(),
    "linear": lambda _: nn.Identity(),
    "softmax": lambda _: nn.Softmax(dim=1),
    "dropout": lambda layer: nn.Dropout(layer.dropout),
    "pool": lambda layer: nn.MaxPool2d(layer.kernel),
    "avgpool": lambda layer: nn.AvgPool2d(layer.kernel),
    # ONNX's exporter does not take AdaptiveMaxPool2d.
    "globalmax": lambda layer: nn.MaxPool2d((layer.input.height, layer.input.width)),
    "globalavg": lambda _: nn.AdaptiveAvgPool2d(1),
}


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def _module_of(layer: _core.Layer) -> nn.Module:
    if layer.kind in _PLAIN:
        return _PLAIN[layer.kind](layer)
    channels, outputs = layer.input.channels, layer.output.channels
    arrays = {
        "weight": layer.weights(),
        "bias": layer.biases(),
        "running_mean": layer.running_means(),
        "running_var": layer.running_variances(),
    }
    bias = len(arrays["bias"]) > 0
    # skip_init leaves the caller's random numbers alone.
    if layer.kind == "bn":
        module = (nn.BatchNorm1d if layer.is_flat else nn.BatchNorm2d)(channels)
    elif layer.kind == "conv":
        module = nn.utils.skip_init(nn.Conv2d, channels, outputs, layer.kernel, layer.stride, layer.padding, bias=bias)
    else:
        module = nn.utils.skip_init(nn.Linear, channels * layer.input.height * layer.input.width, outputs, bias=bias)
    module.load_state_dict(
        {key: torch.from_numpy(array).view_as(getattr(module, key)) for key, array in arrays.items() if len(array)}
    )
    return module


def _sequential_of(layers: list[_core.Layer]) -> nn.Sequential:
    """Nested and flattened so that its keys are those of the weights file."""
    modules: list[nn.Module] = []
    places = []  # in `modules`, where each layer began
    for index, layer in enumerate(layers):
        if layer.is_flat and (index == 0 or not layers[index - 1].is_flat):
            modules.append(nn.Flatten())
        places.append(len(modules))
        if layer.kind == "res":
            first = places[layer.first_layer]
            modules[first:] = [Residual(*modules[first:])]
        else:
            modules.append(_module_of(layer))
    return nn.Sequential(*modules)


class Network(nn.Module):
    means: torch.Tensor
    deviations: torch.Tensor
    target_means: torch.Tensor
    target_deviations: torch.Tensor
    positions: torch.Tensor
    sources: torch.Tensor
    are_flags: torch.Tensor

    def __init__(self, network: _core.Network, test_flip: bool) -> None:
        super().__init__()
        steps, layers = network.preprocessing(), network.layers()
        if text := [column.name or column.position for column in steps.columns if column.is_text]:
            raise ValueError(
                f"the network reads text in the columns {text}, and a tensor holds none; encode them before fit"
            )
        first = layers[0].input
        self.shape = (first.channels, first.height, first.width)
        self.layers = _sequential_of(layers)
        self.test_flip = test_flip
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
        x = torch.where(x.isnan(), torch.zeros_like(x), x).to(self.target_means.dtype)
        outputs = self.layers(x).flatten(1)
        if self.test_flip:
            outputs = (outputs + self.layers(x.flip(3)).flatten(1)) / 2
        if not self.is_regressor:
            return outputs
        outputs = outputs * self.target_deviations + self.target_means
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
