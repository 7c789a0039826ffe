"""t-SNE of what the main model's two encoders make of the test cascades."""

import contextlib
import dataclasses
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
lazy from sklearn.manifold import TSNE

from cascade_jax import _threads
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, observe
from cascade_jax.models.paper import PaperModel
from cascade_jax.models.paper.network import SageLstm
from cascade_jax.pipeline.trained import Trained
from cascade_jax.storage import archive
from cascade_jax.storage.workdir import Workdir
from cascade_jax.training import dispatch
from cascade_jax.training.interface import Network

LAYERS = ("h_g", "h_t")
_MAX_POINTS = 2000


@dataclasses.dataclass(frozen=True)
class _Encoders:
    """Stands in for the network when predicting, and gives `[h_g, h_t]`."""

    network: SageLstm

    def outputs(self, params: Any, embedded: jax.Array | None, inputs: Any) -> jax.Array:
        layers: Any = self.network.apply({"params": params}, embedded, inputs)
        return jnp.concatenate([layers[name] for name in LAYERS], axis=1)


def representations(model: PaperModel, cascades: Cascades) -> list[np.ndarray]:
    """`h_g` [cascades, graph_width] and `h_t` [cascades, lstm_width]."""
    encoders = cast(Network, _Encoders(model.network))
    joined = dispatch.predict(encoders, model.weights, model.encode(cascades))
    return np.split(joined, [model.network.graph_width], axis=1)


def project(workdir: Workdir, dataset: Dataset) -> pd.DataFrame:
    """A row for each test cascade of a `sage_lstm` run, or for a sample of many."""
    rows = np.sort(np.random.default_rng(0).permutation(dataset.test_rows)[:_MAX_POINTS])
    cascades = observe(dataset.events, dataset.window, dataset.horizon, rows)
    vectors = representations(cast(PaperModel, Trained.read(workdir).model), cascades)
    table = {"cascade": cascades.events.ids.to_pylist(), "observed": cascades.observed}
    table["size"] = cascades.observed + cascades.growth
    for name, points in zip(LAYERS, _kept_or_fitted(workdir, vectors), strict=True):
        table |= {f"{name}_x": points[:, 0], f"{name}_y": points[:, 1]}
    return pd.DataFrame(table)


def _kept_or_fitted(workdir: Workdir, vectors: list[np.ndarray]) -> list[np.ndarray]:
    """t-SNE takes longer than the rest of the report, so its result stays with the run."""
    path = workdir.path / "tsne.npz"
    with contextlib.suppress(FileNotFoundError, archive.Damaged):
        kept = archive.read(path)
        if all(map(np.array_equal, kept["vectors"], vectors, strict=True)):
            return kept["points"]
    points = _threads.each(_tsne, vectors)
    archive.write(path, {"vectors": vectors, "points": points})
    return points


def _tsne(vectors: np.ndarray) -> np.ndarray:
    """[points, width] to [points, 2]."""
    if len(np.unique(vectors, axis=0)) < 3:
        return np.zeros((len(vectors), 2), np.float32)
    start = "pca" if vectors.shape[1] > 1 else "random"
    perplexity = min(30, (len(vectors) - 1) / 3)
    return TSNE(perplexity=perplexity, init=start, random_state=0).fit_transform(vectors)
