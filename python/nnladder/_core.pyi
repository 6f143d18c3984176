from typing import Any

from numpy.typing import NDArray

from ._inputs import ReadSamples, Samples
from ._listener import Listener

__version__: str

class DivergenceError(RuntimeError): ...

RECIPE_OPTIONS: dict[str, str]  # the name of each one's type

class Settings:
    model: str
    epochs: int | None
    batch: int | None
    optimizer: str
    lr: float | None
    momentum: float | None
    betas: list[float]
    weight_decay: float | None
    schedule: str
    loss: str
    init: str
    shuffle: bool | None
    augment: str
    label_smoothing: float | None
    class_weights: str
    test_flip: bool
    test_augment: str
    nesterov: bool | None
    bn_lr_factor: float | None
    sgd_lr_factor: float | None
    random_state: int
    normalize: list[float]
    limit: int | None
    validation: int | None
    validation_fraction: float | None
    patience: int | None
    ensemble: int | None
    tune: bool
    time_limit: float | None
    weights: str
    checkpoint: str
    resume: str
    stage: str
    precision: str
    threads: int
    device: int

class Reading:
    categorical: list[str]
    numeric: list[str]
    decimal: str
    date_order: str
    size: str
    separator: str
    header: bool | None
    encoding: str

class Grid:
    model: list[str]
    batch: list[int]
    optimizer: list[str]
    lr: list[float]
    momentum: list[float]
    weight_decay: list[float]
    seeds: int
    folds: int | None
    others: list[list[Settings]]
    splits: list[Split]
    metric: str

class Split:
    def __init__(self, train: list[int], validation: list[int], /) -> None: ...

class Scores:
    loss: float
    accuracy: float | None

class Epoch:
    training: Scores
    validation: Scores | None
    seconds: float

class Part:
    model: str
    lr: float
    weight_decay: float
    epochs: int
    held_out: Scores | None
    best_epoch: int | None
    diverged: bool
    share: float

class Evaluation:
    scores: Scores
    rmse: float | None
    auc: float | None

class Report:
    stage: str
    precision: str
    device: str
    history: list[Epoch]
    parts: list[Part]
    out_of_fold: Evaluation | None
    best_epoch: int | None

class SweepRow:
    settings: Settings
    runs: int
    diverged: int
    mean: float | None
    spread: float | None

class Sweep:
    ranking: list[SweepRow]
    stage: str
    at_once: int
    seconds: float

class Shape:
    channels: int
    height: int
    width: int

class Ramp:
    source: int
    zero: float
    slope: float
    low: float
    high: float

class Layer:
    kind: str
    input: Shape
    output: Shape
    kernel: int
    stride: int
    padding: int
    dropout: float
    first_layer: int
    is_flat: bool
    ramps: list[Ramp]
    def running_means(self) -> NDArray[Any]: ...
    def running_variances(self) -> NDArray[Any]: ...
    def weights(self) -> NDArray[Any]: ...
    def biases(self) -> NDArray[Any]: ...

class ColumnEncoding:
    name: str
    position: int
    is_text: bool
    categories: list[str]
    flags_gaps: bool
    is_date: bool
    hours: list[int]
    weekdays: list[int]
    months: list[int]

class Preprocessing:
    columns: list[ColumnEncoding]
    divisor: float
    means: list[float]
    deviations: list[float]
    target_means: list[float]
    target_deviations: list[float]

class Data:
    @staticmethod
    def of(
        samples: Samples,
        targets: NDArray[Any],
        classes: list[str],
        target_name: str,
        reading: Reading,
        groups: NDArray[Any] | None,
        weights: NDArray[Any] | None,
        /,
    ) -> Data: ...
    def validated_on(self, validation: Data, /) -> Data: ...

class Predictor:
    def outputs(self, samples: Samples, reading: Reading, listener: Listener, /) -> NDArray[Any]: ...

class Network:
    @staticmethod
    def load(path: str, /) -> Network: ...
    def save(self, path: str, /) -> None: ...
    def test_augment(self) -> str: ...
    def with_test_augment(self, views: str, /) -> Network: ...
    def with_test_flip(self, flips: bool, /) -> Network: ...
    def model(self) -> str: ...
    def shape(self) -> Shape: ...
    def classes(self) -> list[str]: ...
    def report(self) -> Report: ...
    def members(self) -> list[Network]: ...
    def shares(self) -> list[float]: ...
    def layers(self) -> list[Layer]: ...
    def preprocessing(self) -> Preprocessing: ...
    def predictor(self, settings: Settings, /) -> Predictor: ...

_Split = tuple[ReadSamples, NDArray[Any], list[str]]

def read(
    path: str, label: str, test_path: str, loss: str, drop: list[str], reading: Reading, listener: Listener, /
) -> tuple[_Split, _Split]: ...
def train(data: Data, settings: Settings, listener: Listener, shows_progress: bool, /) -> Network: ...
def sweep(data: Data, settings: Settings, grid: Grid, listener: Listener, shows_progress: bool, /) -> Sweep: ...
