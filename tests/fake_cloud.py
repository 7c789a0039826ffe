"""Stand-ins for gcloud and for the programs on a worker. Run: fake_cloud.py PROGRAM ARGUMENTS

Each worker is a local folder, in which remote commands really run. Another folder stands for the
bucket. $FAKE_CLOUD/cloud.json holds the machines, a record of all calls, and the script: for each
event a list of outcomes, which are used in turn until the last one, which repeats.
"""

import contextlib
import fcntl
import itertools
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import time

BUCKET = "gs://fake-bucket"
KEY = "SHA256:gcloudskey"
QUEUED, NODE = "tpus queued-resources", "tpus tpu-vm"
# Required and optional flags, beside --project, --zone and --quiet. A final = takes a value.
FLAGS = {
    f"{QUEUED} create": (
        "node-id= accelerator-type= runtime-version=",
        "spot valid-until-duration= network= metadata=",
    ),
    f"{QUEUED} describe": ("format=", ""),
    f"{QUEUED} delete": ("force", "async"),
    f"{NODE} describe": ("format=", ""),
    f"{NODE} scp": ("", "worker= recurse"),
    f"{NODE} ssh": ("command=", "worker= ssh-flag="),
    "instances create": (
        "machine-type= image-project= image-family= maintenance-policy= scopes=",
        "provisioning-model= instance-termination-action= network= max-run-duration= "
        "boot-disk-size=",
    ),
    "instances describe": ("format=", ""),
    "instances delete": ("", ""),
    "scp": ("", "recurse"),
    "ssh": ("command=", "ssh-flag="),
}
# What --format must be, and the states of a sound and of a preempted machine.
STATES = {
    QUEUED: ("value(state.state)", "ACTIVE", "ACTIVE"),  # The request lags behind its node.
    NODE: ("value(state)", "READY", "PREEMPTED"),
    "instances": ("value(status)", "RUNNING", None),  # A spot instance deletes itself.
}


def root():
    return pathlib.Path(os.environ["FAKE_CLOUD"])


@contextlib.contextmanager
def opened(folder):
    """The cloud's state, locked, and written back after the block."""
    with (folder / "cloud.json").open("r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        cloud = json.load(file)
        yield cloud
        file.seek(0)
        file.write(json.dumps(cloud))
        file.truncate()


def write_program(path, program):
    """Makes an executable that runs one of the stand-ins."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec "$FAKE_PYTHON" -S "$FAKE_SOURCE" {program} "$@"\n')
    path.chmod(0o755)


def power_off(machine):
    """Ends the process groups that ssh started on a machine."""
    while machine["groups"]:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(machine["groups"].pop(), signal.SIGKILL)


def has_members(group):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, 0)
        return True
    return False


def outcome(event, **details):
    """Records an event, and returns what the script has for it."""
    with opened(root()) as cloud:
        cloud["calls"].append({"event": event, **details})
        script = cloud["script"].get(event, [None])
        result = script.pop(0) if len(script) > 1 else script[0]
    if result != "hold":
        return result
    wait_for(lambda: (root() / f"release-{event}").exists())
    return None


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def refuse(problem):
    """Fails for a mistake of the caller's, which then fails the test too."""
    outcome("refused", problem=problem)
    print(f"ERROR: {problem}", file=sys.stderr)
    sys.exit(2)


def parse(arguments):
    words = [word for word in arguments if not word.startswith("--")]
    parts = [word[2:].partition("=") for word in arguments if word.startswith("--")]
    flags = {name + equals: value for name, equals, value in parts}
    for command, (required, optional) in FLAGS.items():
        path = ["compute", *command.split()]
        if words[: len(path)] == path and len(words) == len(path) + 1 + (path[-1] == "scp"):
            needed = {"project=", "zone=", "quiet", *required.split()}
            if wrong := (needed ^ set(flags)) - set(optional.split()):
                refuse(f"unknown or missing flags of {command}: {sorted(wrong)}")
            group, _, verb = command.rpartition(" ")
            return group, verb, words[len(path) :], flags
    refuse(f"unknown command {words}")


def gcloud(arguments):
    group, verb, words, flags = parse(arguments)
    name = words[-1].partition(":")[0]
    with opened(root()) as cloud:
        machine = cloud["machines"].get(name)
    event = verb
    if verb == "describe" and (group == NODE or not machine):
        event = "describe_node" if group == NODE else "describe_absent"
    elif verb == "ssh" and "attach.sh" in flags["command="]:
        event = "attach"
    result = outcome(event, name=name, flags=flags)
    if str(result).startswith("ERROR"):
        sys.exit(result)
    if isinstance(result, int):
        return result
    if verb == "create":
        return create(name, flags, result)
    if not (machine or result):
        sys.exit(f"ERROR: The resource 'projects/p/zones/z/{name}' was not found")
    if verb == "describe":
        wanted, sound, preempted = STATES[group]
        if flags["format="] != wanted:
            refuse(f"{group} has no {flags['format=']}")
        state = result or (preempted if machine["preempted"] else sound)
        if state is None:
            sys.exit(f"ERROR: NOT_FOUND: {name}")
        print(state)
    elif verb == "delete":
        with opened(root()) as cloud:
            power_off(cloud["machines"].pop(name))
    else:
        count = machine["workers"] if flags.get("worker=") == "all" else 1
        homes = [root() / "machines" / name / str(worker) for worker in range(count)]
        if verb == "ssh":
            return ssh(name, homes, flags["command="], drop=result == "drop")
        if count > 1 and KEY not in (root() / "agent").read_text():
            refuse("the SSH key is not in the agent")
        for home in homes:
            shutil.copy(words[0], home / words[1].removeprefix(f"{name}:~/"))
    return 0


def create(name, flags, result):
    size = int(flags.get("accelerator-type=", "-1").rpartition("-")[2])
    workers = max(size // 8, 1)
    with opened(root()) as cloud:
        cloud["machines"][name] = {"workers": workers, "preempted": False, "groups": []}
    for worker in range(workers):
        (root() / "machines" / name / str(worker)).mkdir(parents=True)
    return "ERROR: the connection was reset" if result == "made, but unconfirmed" else 0


def ssh(name, homes, command, *, drop):
    command = command.replace(BUCKET, str(root() / "bucket"))
    with opened(root()) as cloud:
        shells = [
            subprocess.Popen(
                ["bash", "-c", command],
                cwd=home,
                env=os.environ | {"HOME": str(home), "FAKE_MACHINE": name},
                start_new_session=True,
            )
            for home in homes
        ]
        cloud["machines"][name]["groups"] += [shell.pid for shell in shells]
    if drop:  # The remote side lives on.
        wait_for(lambda: all((home / "cascade_jax/train.log").exists() for home in homes))
        return 255
    statuses = [shell.wait() for shell in shells]
    with opened(root()) as cloud:
        if machine := cloud["machines"].get(name):  # An empty group's number can be reused.
            machine["groups"] = list(filter(has_members, machine["groups"]))
    return next((255 if status < 0 else status for status in statuses if status), 0)


def installer(program, arguments):
    """python3, sudo, sleep and uv do nothing, but leave stand-ins where programs would be."""
    status = outcome(program, arguments=arguments)
    if "--target" in arguments:
        write_program(pathlib.Path(arguments[arguments.index("--target") + 1], "bin/uv"), "uv")
    elif arguments[0] == "venv":
        write_program(pathlib.Path(arguments[-1], "bin/python"), "train")
    return status


def train(arguments):
    """A worker's Python. It runs the real command only where the script says so."""
    if any("gs:/" in argument for argument in arguments):
        refuse("a real bucket was named")
    home, data = os.environ["HOME"], os.environ.get("CASCADE_JAX_DATA")
    print("Training says hello.", flush=True)
    result = outcome("train", arguments=arguments, home=home, data=data)
    if result in ("real", "real, preempted"):
        if any(argument.startswith("--coordinator") for argument in arguments):
            refuse("real training must not look for a cluster")
        child = subprocess.Popen([os.environ["FAKE_PYTHON"], *arguments])
        if result == "real, preempted":
            checkpoints = pathlib.Path(arguments[-1].removeprefix("--workdir="), "checkpoints")
            wait_for(lambda: child.poll() is not None or any(checkpoints.glob("*")))
            child.terminate()
        return child.wait()
    if result in ("preempted, hanging", "preempted, crashing"):
        with opened(root()) as cloud:
            cloud["machines"][os.environ["FAKE_MACHINE"]]["preempted"] = True
        wait_for(lambda: result == "preempted, crashing")
        return 134
    if result == "rebooted":
        os.kill(os.getppid(), signal.SIGKILL)  # The shell that would record the status.
        return 0
    return result


def slurm(program, arguments):
    """srun and scontrol. The one task that srun starts is whatever $PYTHON names."""
    status = outcome(program, arguments=arguments)
    task = itertools.dropwhile(lambda word: word.startswith("--"), arguments)
    return subprocess.call(list(task)) if program == "srun" else status


def ssh_keygen(arguments):
    """The key's file holds its passphrase."""
    if not (key := pathlib.Path(arguments[-1])).exists():
        return 255
    print(f"3072 {KEY} me (RSA)")
    return 255 if "-y" in arguments and key.read_text() else 0


def ssh_add(arguments):
    print(keys := (root() / "agent").read_text())
    return 0 if keys else 1


def main(program, *arguments):
    own = {"gcloud": gcloud, "train": train, "ssh-keygen": ssh_keygen, "ssh-add": ssh_add}
    if program in own:
        return own[program](arguments)
    return (slurm if program in ("srun", "scontrol") else installer)(program, arguments)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
