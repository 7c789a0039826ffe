"""What JAX is asked when a process joins a cluster. Nothing here connects."""

from unittest import mock

import jax
import pytest

from cascade_jax import UserError
from cascade_jax.training import hosts


@pytest.fixture
def initialize(monkeypatch):
    monkeypatch.setattr(jax.config, "update", mock.Mock())
    monkeypatch.setattr(jax.distributed, "initialize", mock.Mock())
    return jax.distributed.initialize


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
def test_a_coordinator_on_loopback_listens_nowhere_else(initialize, host):
    hosts.join(f"{host}:1234", 2, 0)
    assert initialize.call_args.kwargs["coordinator_bind_address"] == f"{host}:1234"


@pytest.mark.parametrize("host", ["node0", "10.0.0.1", "127.0.0.1.example"])
def test_any_other_listens_where_jax_chooses(initialize, host):
    hosts.join(f"{host}:1234", 2, 0)
    assert initialize.call_args.kwargs["coordinator_bind_address"] is None


def test_a_coordinator_needs_a_port(initialize):
    with pytest.raises(UserError, match="HOST:PORT"):
        hosts.join("node0", 2, 0)
    assert not initialize.called


@pytest.mark.parametrize(
    ("visible", "chosen"), [("3", [0]), ("GPU-8932f937", [0]), ("0,1,2,3", None), ("", None)]
)
def test_a_task_that_sees_one_gpu_takes_it(initialize, monkeypatch, visible, chosen):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    hosts.join("auto", None, None)
    initialize.assert_called_once_with(local_device_ids=chosen)
