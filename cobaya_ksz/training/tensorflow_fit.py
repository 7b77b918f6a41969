"""Fitting a multi-layer perceptron with TensorFlow."""

import os
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from tqdm import tqdm

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.features import with_constant
from cobaya_ksz.models.network import Network
from cobaya_ksz.training.recipe import NetworkRecipe

Loss = Callable[[Any, Any], Any]


def require_libraries() -> None:
    """Fail now, and not after a training set has been built."""
    for module in ("sklearn", "tensorflow"):
        if find_spec(module) is None:
            raise ModuleNotFoundError(name=module)


def _keras() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    import keras

    return keras


def fit_network(
    inputs: Array,
    targets: Array,
    validation: Array,
    recipe: NetworkRecipe,
    *,
    outputs: int,
    loss: Loss | str,
    activation: str,
    seed: int,
) -> Network:
    """Adam with a falling learning rate. Keeps the epoch with the least loss on the rows marked `validation`."""
    keras = _keras()
    keras.utils.set_random_seed(seed)
    layers = [keras.layers.Dense(width, activation=activation) for width in recipe.hidden]
    last = keras.layers.Dense(outputs, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input(inputs.shape[1:]), *layers, last])
    steps = -(-np.count_nonzero(~validation) // recipe.batch)
    schedule = keras.optimizers.schedules.CosineDecay(recipe.learning_rate, steps * recipe.epochs, alpha=1e-3)
    model.compile(
        keras.optimizers.Adam(schedule), loss, jit_compile=True, steps_per_execution=min(steps, 256)
    )
    x, y = inputs.astype(np.float32), targets.astype(np.float32)
    with tqdm(total=recipe.epochs, desc="epochs", disable=None, leave=False) as bar:
        callbacks = [
            keras.callbacks.EarlyStopping(patience=recipe.epochs, restore_best_weights=True),
            keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: bar.update()),
        ]
        model.fit(
            x[~validation],
            y[~validation],
            batch_size=recipe.batch,
            epochs=recipe.epochs,
            validation_data=(x[validation], y[validation]),
            validation_batch_size=4096,
            callbacks=callbacks,
            verbose=0,
        )
    arrays = model.get_weights()
    return Network(
        tuple(arrays[::2]), tuple(arrays[1::2]), np.zeros((x.shape[1], outputs), np.float32), activation
    )


def fit_mean(
    inputs: Array, targets: Array, validation: Array, recipe: NetworkRecipe, *, seed: int
) -> Network:
    """The mean of `targets` given `inputs`: a linear fit, and a smooth network for what that leaves."""
    linear = np.linalg.lstsq(with_constant(inputs[~validation]), targets[~validation])[0]
    left = targets - with_constant(inputs) @ linear
    size = left.std(axis=0) + 1e-6 * left.std()
    options: dict[str, Any] = {"outputs": len(size), "loss": "mse", "activation": "tanh", "seed": seed}
    network = fit_network(inputs, left / size, validation, recipe, **options)
    return replace(
        network,
        weights=(*network.weights[:-1], (network.weights[-1] * size).astype(np.float32)),
        biases=(*network.biases[:-1], (network.biases[-1] * size + linear[0]).astype(np.float32)),
        linear=linear[1:].astype(np.float32),
    )
