"""A trained network as a PyTorch module. Nothing else in the package imports torch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from . import _core

_PLAIN: dict[str, Callable[[_core.Layer], nn.Module]] = {
    "relu": lambda _: nn.ReLU(),
    "gelu": lambda _: nn.GELU(),
    "silu": lambda _: nn.SiLU(),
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


class Bins(nn.Module):
    sources: torch.Tensor
    zeros: torch.Tensor
    slopes: torch.Tensor
    lows: torch.Tensor
    highs: torch.Tensor

    def __init__(self, ramps: list[_core.Ramp]) -> None:
        super().__init__()
        for field in "source", "zero", "slope", "low", "high":
            self.register_buffer(field + "s", torch.tensor([getattr(ramp, field) for ramp in ramps]))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        ramps = (x.flatten(1).index_select(1, self.sources) - self.zeros) * self.slopes
        return torch.minimum(torch.maximum(ramps, self.lows), self.highs)


class Ensemble(nn.Module):
    def __init__(self, members: list[nn.Sequential], shares: list[float]) -> None:
        super().__init__()
        self.members, self.shares = nn.ModuleList(members), shares

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.stack([share * member(x) for member, share in zip(self.members, self.shares, strict=True)]).sum(0)


def _module_of(layer: _core.Layer) -> nn.Module:
    if layer.kind == "bins":
        return Bins(layer.ramps)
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
    elif layer.kind in ("conv", "whiten"):
        module = nn.utils.skip_init(nn.Conv2d, channels, outputs, layer.kernel, layer.stride, layer.padding, bias=bias)
    else:
        module = nn.utils.skip_init(nn.Linear, channels * layer.input.height * layer.input.width, outputs, bias=bias)
    module.load_state_dict(
        {key: torch.from_numpy(array).view_as(getattr(module, key)) for key, array in arrays.items() if len(array)}
    )
    return module.requires_grad_(layer.kind != "whiten")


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


class Encoder(nn.Module):
    """From a table's columns to a network's inputs, before they are scaled."""

    positions: torch.Tensor
    sources: torch.Tensor
    parts: torch.Tensor
    wanted: torch.Tensor
    months: torch.Tensor
    are_dates: torch.Tensor
    first_days: torch.Tensor

    VALUE, GAP, CATEGORY, HOUR, WEEKDAY, MONTH = range(6)
    DAYS_IN_400_YEARS = 146097  # after which the calendar repeats

    def __init__(self, columns: list[_core.ColumnEncoding]) -> None:
        super().__init__()
        # Each input is a column's value, or is 1 if some part of that value is the one wanted.
        inputs = [
            (c, part, wanted)
            for c, column in enumerate(columns)
            for part, values in [
                (self.CATEGORY, list(range(len(column.categories)))) if column.is_text else (self.VALUE, [0]),
                (self.HOUR, column.hours),
                (self.WEEKDAY, column.weekdays),
                (self.MONTH, column.months),
                (self.GAP, [0] * column.flags_gaps),
            ]
            for wanted in values
        ]
        for name, values in zip(["sources", "parts", "wanted"], zip(*inputs, strict=True), strict=True):
            self.register_buffer(name, torch.tensor(values))
        self.register_buffer("positions", torch.tensor([column.position for column in columns]))
        self.register_buffer("are_dates", torch.tensor([column.is_date for column in columns]))
        first_days = np.arange("1900-01", "2100-01", dtype="datetime64[M]").astype("datetime64[D]").astype(int)
        self.register_buffer("first_days", torch.tensor(first_days), persistent=False)
        self.has_dates = any(column.is_date for column in columns)
        self.has_calendar = any(part >= self.HOUR for _, part, _ in inputs)
        days = np.arange(self.DAYS_IN_400_YEARS if self.has_calendar else 0).astype("datetime64[D]")
        self.register_buffer("months", torch.tensor(days.astype("datetime64[M]").astype(int) % 12), persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.shape[1] != len(self.positions):  # it still has the columns that fit left out
            x = x.index_select(1, self.positions)
        if self.has_dates:  # which may be written as YYYYMMDD
            are_digits = self.are_dates & (x > 1900_00_00) & (x < 2100_00_00)
            digits = torch.where(are_digits, x, 1900_01_01).long()
            month = (12 * (digits // 10000 - 1900) + digits // 100 % 100 - 1).clamp(0, len(self.first_days) - 1)
            x = torch.where(are_digits, (86400 * (self.first_days[month] + digits % 100 - 1)).to(x.dtype), x)
        x = x.index_select(1, self.sources)
        is_gap = x.isnan()
        is_on = (is_gap & (self.parts == self.GAP)) | ((self.parts == self.CATEGORY) & (x == self.wanted))
        if self.has_calendar:
            seconds = torch.where(is_gap | (self.parts < self.HOUR), torch.zeros_like(x), x)
            hours, days = (seconds / 3600).floor().long(), (seconds / 86400).floor().long()
            thursday = 3  # the first day of 1970
            places = hours % 24, (days + thursday) % 7, self.months[days % self.DAYS_IN_400_YEARS]
            for part, place in enumerate(places, self.HOUR):
                is_on = is_on | (~is_gap & (self.parts == part) & (place == self.wanted))
        return torch.where(self.parts == self.VALUE, x, is_on.to(x.dtype))


class Network(nn.Module):
    means: torch.Tensor
    deviations: torch.Tensor
    target_means: torch.Tensor
    target_deviations: torch.Tensor
    zero: torch.Tensor

    def __init__(self, network: _core.Network, order: list[int] | None) -> None:
        super().__init__()
        steps, members = network.preprocessing(), [member.layers() for member in network.members()]
        first = members[0][0].input
        self.shape = (first.channels, first.height, first.width)
        self.encoder = Encoder(steps.columns) if steps.columns else None
        self.categories = {
            column.name or column.position: column.categories for column in steps.columns if column.is_text
        }
        sequentials = [_sequential_of(layers) for layers in members]
        self.layers = sequentials[0] if len(members) == 1 else Ensemble(sequentials, network.shares())
        views = network.test_augment()
        self.test_flip, self.test_shift = "flip" in views, int(views.partition("shift")[2] or 0)
        self.order = order
        self.is_regressor = not network.classes()
        self.divisor = steps.divisor
        self.register_buffer("zero", torch.zeros(()), persistent=False)  # of the layers' type

        # A table's values may need every digit until they are centred, and so may targets that lie far from zero.
        is_table = steps.columns or (len(steps.means) > 0 and first.height == first.width == 1)
        exact = torch.float64 if is_table else torch.float32
        self.register_buffer("means", torch.tensor(steps.means or [0], dtype=exact).view(-1, 1, 1))
        self.register_buffer("deviations", torch.tensor(steps.deviations or [1], dtype=exact).view(-1, 1, 1))
        is_far = (np.abs(steps.target_means) > 100 * np.array(steps.target_deviations)).any()
        exact = torch.float64 if is_far else torch.float32
        self.register_buffer("target_means", torch.tensor(steps.target_means or [0], dtype=exact))
        self.register_buffer("target_deviations", torch.tensor(steps.target_deviations or [1], dtype=exact))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.to(self.means.dtype)
        if x.dim() == 4 and x.shape[3] <= 4:
            x = x.permute(0, 3, 1, 2)
        if x.dim() == 2 and self.encoder is not None:
            x = self.encoder(torch.where(x.isinf(), torch.nan, x))
        x = (x.reshape(x.shape[0], *self.shape) / self.divisor - self.means) / self.deviations
        x = torch.where(x.isnan(), self.zero, x.to(self.zero.dtype))
        views = [x]
        if shift := self.test_shift:
            padded = nn.functional.pad(x, (shift,) * 4, "reflect")
            views += [padded[:, :, : -2 * shift, : -2 * shift], padded[:, :, 2 * shift :, 2 * shift :]]
        if self.test_flip:
            views += [view.flip(3) for view in views]
        outputs = torch.stack([self.layers(view).flatten(1) for view in views]).mean(0)
        if not self.is_regressor:
            return outputs if self.order is None else outputs[:, self.order]
        outputs = outputs.to(self.target_means.dtype) * self.target_deviations + self.target_means
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
