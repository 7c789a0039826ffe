"""Checks, before anything is billed, that gcloud will be able to use its SSH key."""

import pathlib
import shlex

from launch.processes import Failure, capture


def check(*, several_hosts: bool) -> None:
    """Refuses a key that must be in ssh-agent and is not.

    gcloud demands that to copy to several hosts. It can use a key directly for one host, and makes
    one if there is none, but the launcher cannot prompt for a passphrase.
    """
    key = pathlib.Path.home() / ".ssh/google_compute_engine"
    locked = key.exists() and not _output("ssh-keygen", "-y", "-P", "", "-f", str(key))
    if not (several_hosts or locked):
        return
    fingerprint = _output("ssh-keygen", "-l", "-f", str(key)).split()[1:2]
    if fingerprint and fingerprint[0] in _output("ssh-add", "-l").split():
        return
    name = shlex.quote(str(key))
    make = "" if key.exists() else f"ssh-keygen -t rsa -f {name} && "
    raise Failure(
        "Nothing was rented: gcloud needs its key in ssh-agent, "
        f"{'to reach several hosts' if several_hosts else 'since it has a passphrase'}. Run:\n"
        f'    {make}eval "$(ssh-agent)" && ssh-add {name}'
    )


def _output(*command: str) -> str:
    result = capture(command, timeout=60)
    return "" if result.returncode else result.stdout
