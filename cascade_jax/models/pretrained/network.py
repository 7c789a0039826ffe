"""The packaged network and its regression. They take NumPy arrays to forecast, and JAX's to train.

A forecast therefore waits for neither JAX's import nor its compiler.
"""

from typing import Any, NamedTuple

import numpy as np

type Params = dict[str, Any]

WIDTH, BASIS = 128, 32


class Outputs(NamedTuple):
    """What the network says of some examples, on the scale of log2(growth + 1).

    Attributes:
        mean: [..., examples] the estimate for an unknown domain.
        noise: [..., examples] the standard deviation that knowing the domain would leave.
        weight: [..., examples] how much it counts as evidence. A cascade's examples overlap, so
            this is not simply the inverse of the noise.
        basis: [..., examples, BASIS] a domain adds this times its own standard normal weights.
    """

    mean: Any
    noise: Any
    weight: Any
    basis: Any

    def take(self, index: Any) -> Outputs:
        return Outputs(*(x[index] for x in self))

    def products(self, log2_growth: Any) -> Any:
        """[..., BASIS, BASIS + 1] all that the regression needs of examples with these outcomes."""
        xp = self.basis.__array_namespace__()
        both = xp.concat([self.basis, (log2_growth - self.mean)[..., None]], axis=-1)
        return (self.basis * self.weight[..., None]).mT @ both

    def adapted(self, posterior: Any) -> tuple[Any, Any]:
        """The mean and the spread [..., examples] given a `posterior`. The mean may be negative."""
        projected = self.basis @ posterior
        doubt = (projected[..., :-1] * self.basis).sum(axis=-1)
        return self.mean + projected[..., -1], (self.noise**2 + doubt) ** 0.5


def posterior(products: Any) -> Any:
    """[..., BASIS, BASIS + 1] the covariance of a domain's weights, and then their mean."""
    xp = products.__array_namespace__()
    identity = xp.broadcast_to(xp.eye(products.shape[-2]), products[..., :-1].shape)
    covariance = xp.linalg.inv(identity + products[..., :-1])
    return xp.concat([covariance, covariance @ products[..., -1:]], axis=-1)


def products_of(posterior: np.ndarray) -> np.ndarray:
    """Reverses `posterior`, so that more evidence can be added."""
    precision = np.linalg.inv(posterior[:, :-1])
    return np.column_stack([precision - np.eye(len(precision)), precision @ posterior[:, -1]])


def initial_params(random: np.random.Generator, columns: int) -> Params:
    """Each layer's kernel, with its bias as the last row."""
    shapes = {"first": (columns, WIDTH), "second": (WIDTH, WIDTH), "third": (WIDTH, WIDTH)}
    params = {}
    for name, (inputs, outputs) in (shapes | {"output": (WIDTH, 3 + BASIS)}).items():
        kernel = random.normal(size=(inputs, outputs)) * (0.1 if name == "output" else 1)
        params[name] = np.vstack([kernel / inputs**0.5, np.zeros(outputs)]).astype(np.float32)
    return params


def apply(params: Params, features: Any) -> Outputs:
    """From `curves.features` [..., examples, columns]."""
    xp = features.__array_namespace__()

    def dense(name: str, inputs: Any) -> Any:
        product = inputs @ params[name][:-1]
        return product + xp.broadcast_to(params[name][-1], product.shape)

    def rectified(x: Any, softness: float = 1.0) -> Any:
        return (x + xp.sqrt(x * x + softness)) / 2

    base = features[..., 0]  # The network sees it squashed, so that any size is like a known one.
    inputs = xp.concat([2 * xp.tanh(base / 6)[..., None], features[..., 1:]], axis=-1)
    hidden = rectified(dense("first", inputs), 0.25) - 0.5
    for name in ("second", "third"):
        hidden = hidden + rectified(dense(name, hidden), 0.25) - 0.5
    outputs = dense("output", hidden)
    mean = rectified(base + outputs[..., 0], 0.1)
    scale = xp.sqrt(mean / (mean + 1))  # Where next to nothing will come, little is in doubt.
    noise = rectified(outputs[..., 1] + 0.5) * scale
    weight = rectified(outputs[..., 2] - 1) / (noise**2 + 0.02)
    return Outputs(mean, noise, weight, outputs[..., 3:] * scale[..., None] / 2)
