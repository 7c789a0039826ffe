"""The gcloud command lines for one machine, on either service. Nothing here runs them."""

import dataclasses
import math
import re
import shlex
from collections.abc import Sequence

from launch.processes import Failure

_RUNTIMES = {
    "v2": "tpu-ubuntu2204-base",
    "v3": "tpu-ubuntu2204-base",
    "v4": "tpu-ubuntu2204-base",
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v5p": "v2-alpha-tpuv5",
    "v6e": "v2-alpha-tpuv6e",
}
_IMAGE_PROJECT = "ubuntu-os-accelerator-images"
_IMAGE_FAMILY = "ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"
_TPU7X_IMAGE_FAMILY = "ubuntu-accel-2404-amd64-tpu-tpu7x"
_BASE_DISK_GB = 100  # The image's own 10 GB would hardly hold the libraries.
_MAX_SIZE_OF_ONE_HOST = 8
_KEEPALIVE = "--ssh-flag=-oServerAliveInterval=30"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """What to rent. Exactly one of `accelerator_type` and `machine_type` is set.

    Attributes:
        run_seconds: After this long the machine is deleted, even if the launcher is gone.
        payload_bytes: The size of what will be copied to it.
    """

    project: str
    zone: str
    accelerator_type: str | None
    machine_type: str | None
    image: str | None
    spot: bool
    wait_seconds: float
    run_seconds: int
    payload_bytes: int
    create_flags: Sequence[str]

    @property
    def several_hosts(self) -> bool:
        """Whether the workers must find each other."""
        if not self.accelerator_type:
            return False
        return _split(self.accelerator_type)[1] > _MAX_SIZE_OF_ONE_HOST


@dataclasses.dataclass(frozen=True, kw_only=True)
class Commands:
    """Argument lists for the machine `name`.

    Attributes:
        describe: Prints the state of what `create` made.
        describe_node: Prints the state of a queued request's TPU, which fails before the request.
        ssh: Lacks only its --command.
    """

    name: str
    create: list[str]
    describe: list[str]
    describe_node: list[str] | None
    upload: list[str]
    ssh: list[str]
    delete: list[str]

    def run(self, script: str) -> list[str]:
        """Runs a shell line, which the caller has quoted, on every worker."""
        return [*self.ssh, f"--command={script}"]


def commands(request: Request, name: str, archive: str) -> Commands:
    """Commands that rent the request under `name`, and put `archive` in each worker's home."""

    def line(verb: str, *arguments: str) -> list[str]:
        place = [f"--project={request.project}", f"--zone={request.zone}", "--quiet"]
        return ["gcloud", "compute", *verb.split(), *arguments, *place]

    if request.accelerator_type:
        delete = line("tpus queued-resources delete", name, "--force")
        flags = _queued_flags(request, name, delete)
        return Commands(
            name=name,
            create=line("tpus queued-resources create", name, *flags),
            describe=line("tpus queued-resources describe", name, "--format=value(state.state)"),
            describe_node=line("tpus tpu-vm describe", name, "--format=value(state)"),
            upload=line("tpus tpu-vm scp", archive, f"{name}:~/", "--worker=all"),
            ssh=line("tpus tpu-vm ssh", name, "--worker=all", _KEEPALIVE),
            delete=delete,
        )
    return Commands(
        name=name,
        create=line("instances create", name, *_instance_flags(request)),
        describe=line("instances describe", name, "--format=value(status)"),
        describe_node=None,
        upload=line("scp", archive, f"{name}:~/"),
        ssh=line("ssh", name, _KEEPALIVE),
        delete=line("instances delete", name),
    )


def _queued_flags(request: Request, name: str, delete: list[str]) -> list[str]:
    runtime = request.image or _RUNTIMES.get(_split(request.accelerator_type or "")[0])
    if not runtime:
        raise Failure(
            f"No runtime version is known for {request.accelerator_type}. Name one with --image, "
            f"or use one of {', '.join(_RUNTIMES)}. For TPU7x and later, give a --machine-type."
        )
    # This service limits the run time of flex-start requests alone, so the workers keep the time.
    timer = f"sleep {request.run_seconds}; PATH=$PATH:/snap/bin {shlex.join(delete)} --async"
    return [
        f"--node-id={name}",
        f"--accelerator-type={request.accelerator_type}",
        f"--runtime-version={runtime}",
        # The request then lapses by itself, should the launcher be killed while it waits.
        f"--valid-until-duration={math.ceil(request.wait_seconds)}s",
        f"--metadata=startup-script=({timer}) >/dev/null 2>&1 &",
        *(["--spot"] if request.spot else []),
        *request.create_flags,
    ]


def _instance_flags(request: Request) -> list[str]:
    tpu7x = (request.machine_type or "").startswith("tpu7x")
    disk_gb = _BASE_DISK_GB + 2 * request.payload_bytes // 10**9  # Packed, and unpacked.
    return [
        f"--machine-type={request.machine_type}",
        f"--image-project={_IMAGE_PROJECT}",
        f"--image-family={request.image or (_TPU7X_IMAGE_FAMILY if tpu7x else _IMAGE_FAMILY)}",
        f"--boot-disk-size={disk_gb}GB",
        f"--max-run-duration={request.run_seconds}s",
        "--instance-termination-action=DELETE",
        "--maintenance-policy=TERMINATE",
        "--scopes=cloud-platform",
        *(["--provisioning-model=SPOT"] if request.spot else []),
        *request.create_flags,
    ]


def _split(accelerator_type: str) -> tuple[str, int]:
    match = re.fullmatch(r"([a-z0-9]+)-([0-9]+)", accelerator_type)
    if not match:
        raise Failure(f"Cannot read the accelerator type {accelerator_type!r}. Write it as v6e-8.")
    return match[1], int(match[2])
