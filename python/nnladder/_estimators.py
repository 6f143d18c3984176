"""The scikit-learn estimators."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _core
from ._frames import spelled
from ._inputs import as_array_or_frame, samples_of
from ._listener import Listener, facts_of, scores_of, scores_of_evaluation
from ._settings import OF_READING, checked, reading_of, settings_of
from ._targets import classes_named, encode_groups, encode_labels, name_of, real_targets, sample_weights, sorted_order
from ._trained import Trained

if TYPE_CHECKING:
    import torch

FilePath = str | os.PathLike[str]
Self = TypeVar("Self", bound="Estimator")

_PARAMETERS = """
    X is an array or a CPU tensor of rows or of pictures (N x H x W, or with channels first or last), or a pandas,
    polars or pyarrow frame, which may hold text, categories, dates and gaps. It is scaled for you.

    Parameters
    ----------
    model : str, default="auto"
        A preset (table, mlp, mlp-deep, mlp-wide, cnn, cnn-wide, resnet9, airbench), or layers such as
        "dense64,relu,dense10". "auto" is table for a table or real-valued targets, and otherwise mlp. A preset brings
        a recipe, which every parameter left at None follows.
    ensemble : int
        Average so many members, each at its best epoch on another hold-out. The default is 5 for table, and else 1.
    tune : bool, default=False
        Try built-in settings on folds, and mix the best of them by their out-of-fold loss.
    time_limit : float
        End that search after so many seconds.
    epochs, batch : int
        Passes over the data, and samples in a step.
    optimizer : {"sgd", "adam", "adamw", "muon"}
    lr : float
        The learning rate, or the schedule's peak.
    momentum, weight_decay : float
    nesterov : bool
    bn_lr_factor, sgd_lr_factor : float
        With Muon, what takes plain SGD steps does so at these times `lr`: batch norm's biases, and all the rest.
    betas : pair of float
        Adam's decay rates.
    schedule : {"constant", "cosine", "one-cycle", "linear"}
    loss : {"cross-entropy", "mse"}
    label_smoothing : float
        The share of a label that all classes get.
    class_weights : dict or {"balanced", "none"}
        A weight in the loss for each label, and 1 for any other. With "balanced", each class counts as much.
    augment : str
        "flip" mirrors training pictures at random, and "shift4" moves them by up to 4 pixels. Or "flip,shift4", or
        "none". "altflip" mirrors each in every other epoch, and "reflect" fills the edge that a shift bares.
    test_augment : str
        Predict from the mean of the logits of several views: "flip" for the mirror image, "shift1" for the picture
        moved by a pixel along its diagonal, each way, "flip,shift1" for all six, or "none". `save` keeps this.
    test_flip : bool, default=False
        Adds "flip" to that.
    init : {"he", "xavier", "torch", "dirac"}
    shuffle : bool
    random_state : int, RandomState or None, default=0
        The seed of the first weights, the order, dropout and augmentation. None draws one.
    normalize : sequence of float
        Means and then deviations for pictures, as torchvision's Normalize takes them.
    categorical, numeric : str or sequence of str
        Columns that hold categories, or numbers, whatever their values suggest: names, or numbers from 1 such as "3".
    decimal : {"point", "comma"}
    date_order : {"dmy", "mdy", "ymd"}
        How numbers and dates are written in columns of text, where the text itself does not show it.
    limit : int
        Train on only so many of the first samples.
    validation : int or float
        Hold out so many samples, or this fraction, and score them after each epoch.
    patience : int
        Stop after so many epochs without a lower validation loss, and keep the best.
    weights, checkpoint, resume : path
        A file to start from, one to write after each epoch and on Ctrl-C, and one to go on from.
    stage : str, default="auto"
        A stage such as "v3.tiled", or a version's best: "v1" is the CPU, and "v4" the GPU.
    precision : {"fp64", "fp32", "tf32", "bf16", "fp16"}
    threads, device : int
        How many CPU threads, and which GPU.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    history_ : list of dict
        Each epoch's loss, seconds and, where they apply, accuracy, validation_loss and validation_accuracy.
    best_epoch_ : int or None
        With `patience`, the index in history_ of the epoch that was kept. Of an ensemble, the latest of any member.
    out_of_fold_ : dict or None
        An ensemble's loss, and its accuracy and auc or its rmse, of each sample by the members that held it out.
    parts_ : list of dict
        Each member of an ensemble, or each setting that `tune` tried, with its held-out loss and its share.
    stage_, precision_, device_ : str
        What trained it.
    model_ : str
        Its layers, or those of an ensemble's first member.
    input_shape_ : tuple
        What a sample was taken to be: (features,), or (channels, height, width).
    n_features_in_, feature_names_in_
        As in scikit-learn.
"""


class Estimator(BaseEstimator):
    def __init__(
        self,
        model: str = "auto",
        *,
        ensemble: int | None = None,
        tune: bool = False,
        time_limit: float | None = None,
        epochs: int | None = None,
        batch: int | None = None,
        optimizer: str | None = None,
        lr: float | None = None,
        momentum: float | None = None,
        nesterov: bool | None = None,
        bn_lr_factor: float | None = None,
        sgd_lr_factor: float | None = None,
        betas: Sequence[float] | None = None,
        weight_decay: float | None = None,
        schedule: str | None = None,
        loss: str | None = None,
        label_smoothing: float | None = None,
        class_weights: str | Mapping[Any, float] | None = None,
        augment: str | None = None,
        test_augment: str | None = None,
        test_flip: bool = False,
        init: str | None = None,
        shuffle: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
        normalize: Sequence[float] | None = None,
        categorical: str | Sequence[str] | None = None,
        numeric: str | Sequence[str] | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        limit: int | None = None,
        validation: float | None = None,
        patience: int | None = None,
        weights: FilePath | None = None,
        checkpoint: FilePath | None = None,
        resume: FilePath | None = None,
        stage: str = "auto",
        precision: str | None = None,
        threads: int | None = None,
        device: int = 0,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.ensemble = ensemble
        self.tune = tune
        self.time_limit = time_limit
        self.epochs = epochs
        self.batch = batch
        self.optimizer = optimizer
        self.lr = lr
        self.momentum = momentum
        self.nesterov = nesterov
        self.bn_lr_factor = bn_lr_factor
        self.sgd_lr_factor = sgd_lr_factor
        self.betas = betas
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.loss = loss
        self.label_smoothing = label_smoothing
        self.class_weights = class_weights
        self.augment = augment
        self.test_augment = test_augment
        self.test_flip = test_flip
        self.init = init
        self.shuffle = shuffle
        self.random_state = random_state
        self.normalize = normalize
        self.categorical = categorical
        self.numeric = numeric
        self.decimal = decimal
        self.date_order = date_order
        self.limit = limit
        self.validation = validation
        self.patience = patience
        self.weights = weights
        self.checkpoint = checkpoint
        self.resume = resume
        self.stage = stage
        self.precision = precision
        self.threads = threads
        self.device = device
        self.verbose = verbose

    def fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Train a new network on X and y. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        sample_weight : array with a number for each sample
            Its weight in the loss. A weight of 0 leaves it out.
        groups : array with a value for each sample
            Samples with the same value stay on one side of each hold-out: a member's, `validation`'s or `patience`'s.
        X_val, y_val
            Samples to score after each epoch, in place of any such hold-out.
        """
        settings = settings_of(self.get_params())
        table = as_array_or_frame(X)
        data, classes = self._all_data_of(table, y, sample_weight, groups, X_val, y_val)
        return self._fit_to(data, classes, table, settings)

    def save(self, path: FilePath) -> None:
        """Write the weights and the preprocessing as safetensors, for nnladder.load and the command."""
        check_is_fitted(self)
        self._trained.with_views(self.test_augment, self.test_flip).save(checked("path", path))

    def to_torch(self) -> torch.nn.Module:
        """A copy as a PyTorch module, which takes the numeric arrays that fit took and does their scaling.

        It gives a classifier's logits, whose softmax is predict_proba, or a regressor's predictions. Its layers are
        the nn.Sequential `layers`, or an ensemble's are `layers.members`.
        Dates are seconds since 1970, or YYYYMMDD. A column of text is each word's index in
        the module's `categories` of that column: -1 for any other word, and NaN for a gap.
        """
        from ._torch import Network

        check_is_fitted(self)
        return Network(self._trained.with_views(self.test_augment, self.test_flip), self._trained.order).eval()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(type(self)().get_params() | state)  # an older pickle lacks the newer parameters

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.allow_nan = accepted.sparse = accepted.string = accepted.three_d_array = True
        return tags

    def _targets_of(self, y: Any, samples: int) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """As the library takes them, with the labels that its classes stand for, if it has classes."""
        raise NotImplementedError

    def _data_of(
        self, table: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> tuple[_core.Data, NDArray[Any] | None]:
        targets, classes = self._targets_of(y, len(table))
        names = [] if classes is None else [spelled(label) for label in classes]
        codes, weights = encode_groups(groups, len(table)), sample_weights(sample_weight, len(table))
        return _core.Data.of(samples_of(table), targets, names, name_of(y), self._reading(), codes, weights), classes

    def _all_data_of(
        self, table: Any, y: Any, sample_weight: Any, groups: Any, X_val: Any, y_val: Any
    ) -> tuple[_core.Data, NDArray[Any] | None]:
        if (X_val is None) != (y_val is None):
            raise ValueError("give both `X_val` and `y_val`, or neither")
        data, classes = self._data_of(table, y, sample_weight, groups)
        if X_val is not None:
            data = data.validated_on(self._data_of(as_array_or_frame(X_val), y_val)[0])
        return data, classes

    def _reading(self) -> _core.Reading:
        return reading_of(**{name: getattr(self, name) for name in OF_READING})

    def _fit_to(
        self: Self, data: _core.Data, classes: NDArray[Any] | None, table: Any, settings: _core.Settings
    ) -> Self:
        network = _core.train(data, settings, Listener(), bool(self.verbose))
        validate_data(self, _as_rows(table), skip_check_array=True)
        self._was_fitted_on_rows = table.ndim == 2
        report = network.report()
        self.history_ = [scores_of(epoch) for epoch in report.history]
        self.best_epoch_ = report.best_epoch
        self.out_of_fold_ = None if report.out_of_fold is None else scores_of_evaluation(report.out_of_fold)
        self.parts_ = [facts_of(part) for part in report.parts]
        self.stage_, self.precision_, self.device_ = report.stage, report.precision, report.device
        return self._adopt(network, classes)

    def _adopt(self: Self, network: _core.Network, classes: NDArray[Any] | None = None) -> Self:
        shape = network.shape()
        is_row = shape.height == shape.width == 1
        self.input_shape_ = (shape.channels,) if is_row else (shape.channels, shape.height, shape.width)
        self.model_ = network.model()
        self._trained = Trained(network)
        if names := network.classes():
            self.classes_ = classes_named(names, classes)
            order = sorted_order(self.classes_)
            if (order != np.arange(len(order))).any():
                self.classes_, self._trained.order = self.classes_[order], order.tolist()
        return self

    def _outputs(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        table = as_array_or_frame(X)
        if hasattr(self, "n_features_in_"):  # a loaded network finds its columns as the command does
            if not self._has_the_fitted_names(table):
                validate_data(self, _as_rows(table), reset=False, skip_check_array=True)
            has_channels = len(self.input_shape_) == 3 and self.input_shape_[0] > 1
            if has_channels and (table.ndim == 2) != self._was_fitted_on_rows:
                raise ValueError(
                    f"X has shape {table.shape}, but fit took {'rows' if self._was_fitted_on_rows else 'pictures'}; "
                    "give the same, since a row does not say where its channels lie"
                )
        names = "stage", "precision", "threads", "device", "test_augment", "test_flip"
        machine = {name: getattr(self, name) for name in names}
        return self._trained.outputs(table, self._reading(), machine)

    def _has_the_fitted_names(self, table: Any) -> bool:
        """scikit-learn's own check takes longer than the prediction of a wide row."""
        names = getattr(self, "feature_names_in_", None)
        return names is not None and hasattr(table, "columns") and table.columns.tolist() == names.tolist()


def _as_rows(table: Any) -> Any:
    return table if table.ndim == 2 else table.reshape(len(table), -1)


class Classifier(ClassifierMixin, Estimator):
    __doc__ = f"""A neural network that predicts classes. Labels may be of any kind, and are listed in `classes_`.
    {_PARAMETERS}"""

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable label of each sample."""
        likeliest = self._outputs(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each sample's probability of each class, in the order of `classes_`."""
        return self._outputs(X)

    def _targets_of(self, y: Any, samples: int) -> tuple[NDArray[Any], NDArray[Any]]:
        classes, labels = encode_labels(y, samples)
        return labels, classes


class Regressor(RegressorMixin, Estimator):
    __doc__ = f"""A neural network that predicts one real number for each sample, or several.
    {_PARAMETERS}"""

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The targets in their own units: a number for each sample, or a row of them if there are several."""
        predictions = self._outputs(X)
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets_of(self, y: Any, samples: int) -> tuple[NDArray[Any], None]:
        return real_targets(y, samples), None
