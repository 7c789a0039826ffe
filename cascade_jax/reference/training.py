"""Training the twin on the JAX model's batches, under the same rules. JAX is not imported."""

import copy
import dataclasses
import time

import numpy as np
import torch

from cascade_jax.config import Config
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models import vocabulary
from cascade_jax.reference.twin import Twin, TwinBatch, collate
from cascade_jax.training import batching
from cascade_jax.training.history import History, segments


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tuning:
    """Settings that change the twin's speed alone."""

    device: str = "cpu"
    compiled: bool = False
    prediction_batch_size: int = 128


def _dense_parameters(twin: Twin) -> list[torch.Tensor]:
    return [p for name, p in twin.named_parameters() if not name.startswith("embedding")]


class TwinTrainer:
    """One run of the twin."""

    def __init__(self, config: Config, dataset: Dataset, tuning: Tuning | None = None) -> None:
        self.config, self.dataset, self.tuning = config, dataset, tuning or Tuning()
        train = config.train
        events = dataset.train.events
        self.users = vocabulary.build_vocabulary(events, min_count=config.model.min_user_count)
        self._rows = vocabulary.embedding_rows(events, self.users)
        torch.manual_seed(config.seed)
        # Full float32, as the JAX model has. On a GPU, cuDNN's LSTM would round to TF32.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        sparse = train.embedding_optimizer == "sparse"
        self.twin = Twin(config.model, num_rows=len(self.users) + 1, sparse=sparse)
        self.twin.to(self.tuning.device)
        # The moving average covers all but the embeddings, which the two copies share.
        shared = {id(self.twin.embedding): self.twin.embedding} if self.twin.graph else {}
        self.averaged = copy.deepcopy(self.twin, shared)
        self._dense, self._dense_average = map(_dense_parameters, (self.twin, self.averaged))
        self.optimizers: list[torch.optim.Optimizer] = [
            torch.optim.Adam(self._dense, train.learning_rate, fused=True)
        ]
        if self.twin.graph:
            table, rate = [self.twin.embedding.weight], train.learning_rate
            self.optimizers.append(
                torch.optim.SparseAdam(table, rate)
                if sparse
                else torch.optim.Adam(table, rate, fused=True)
            )
        if self.tuning.compiled and self.twin.graph:
            # The rest cannot be compiled: sparse gradients, top-K's shapes, and the LSTM.
            for layer in (self.twin.sage_1, self.twin.sage_2):
                layer.compile(dynamic=True)
        self._steps = 0

    def plan(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """An epoch's embedding rows [events] and batches [steps, batch_size]."""
        seed, batch_size = self.config.seed, self.config.train.batch_size
        rate, sizes = self.config.model.user_dropout, self.dataset.train.observed
        return (
            vocabulary.drop_users(self._rows, rate=rate, seed=seed, epoch=epoch),
            batching.plan_epoch(sizes, batch_size=batch_size, seed=seed, epoch=epoch),
        )

    def batch(self, rows: np.ndarray, members: np.ndarray) -> TwinBatch:
        """One batch of a plan."""
        members = members[members != batching.EMPTY]
        return collate(self.dataset.train, rows, members, self.tuning.device)

    def train_steps(self, rows: np.ndarray, batches: np.ndarray) -> np.ndarray:
        """Takes a step for each of `batches` [steps, batch_size], and returns the losses."""
        losses = []
        for members in batches:
            batch = self.batch(rows, members)
            loss = torch.nn.functional.mse_loss(self.twin(batch)["output"], batch.target)
            loss.backward()
            for optimizer in self.optimizers:
                optimizer.step()
                optimizer.zero_grad()
            decay = min(self.config.train.average_decay, self._steps / (self._steps + 9))
            with torch.no_grad():
                torch._foreach_lerp_(self._dense_average, self._dense, 1 - decay)
            self._steps += 1
            losses.append(loss.detach())
        return torch.stack(losses).cpu().numpy()

    @torch.inference_mode()
    def predict(self, cascades: Cascades) -> np.ndarray:
        """[cascades] log2(growth + 1), from batches of like-sized cascades, which pad least."""
        rows = vocabulary.embedding_rows(cascades.events, self.users)
        order = np.argsort(cascades.observed, kind="stable")
        predicted = np.zeros(len(cascades))
        for first in range(0, len(order), self.tuning.prediction_batch_size):
            members = order[first : first + self.tuning.prediction_batch_size]
            batch = collate(cascades, rows, members, self.tuning.device)
            predicted[members] = self.averaged(batch)["output"].cpu().numpy()
        return np.maximum(predicted, 0.0)

    def fit(self) -> History:
        """Trains to the end, leaving the best weights in `averaged`."""
        history, train, validation = History(), self.config.train, self.dataset.validation
        best = {}
        while not history.finished(train):
            epoch, clock = len(history.epoch_seconds), time.perf_counter()
            rows, batches = self.plan(epoch)
            for first, last in segments(len(batches), train.validations_per_epoch):
                losses = self.train_steps(rows, batches[first:last])
                history.add_steps(epoch, losses, time.perf_counter() - clock)
                score = msle(self.predict(validation), validation.log2_growth)
                if history.add_validation(score, len(batches)):
                    best = copy.deepcopy(self.averaged.state_dict())
                if history.finished(train):
                    break
                clock = time.perf_counter()
        self.averaged.load_state_dict(best)
        return history
