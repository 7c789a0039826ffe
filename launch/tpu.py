"""Rents a Cloud TPU, trains on it, and deletes it. Run the same command again to resume.

python -m launch.tpu --project=P --zone=Z --accelerator-type=v6e-8 --spot \\
    --workdir=gs://BUCKET/hepph -- --config=configs/hepph.py

Flags after -- go to cascade_jax.train.
"""

import argparse
import math
import os
import pathlib
import re
import secrets
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable

from launch import gcloud, payload, ssh_key
from launch.machine import Lost, Machine
from launch.processes import Failure, Stop, say

_ARCHIVE = "cascade_jax.tar.gz"


def launch(options: argparse.Namespace) -> None:
    """Trains to the end, on as many machines in turn as preemption makes necessary."""
    load = payload.gather(options.train_flags, options.data)
    run_hours = min(options.machine_hours, options.max_hours or math.inf)
    request = gcloud.Request(
        project=options.project,
        zone=options.zone,
        accelerator_type=options.accelerator_type,
        machine_type=options.machine_type,
        image=options.image,
        spot=options.spot,
        wait_seconds=options.wait_hours * 3600,
        run_seconds=max(math.ceil(run_hours * 3600), 60),
        payload_bytes=load.size,
        create_flags=options.create_flag,
    )
    flags = [*load.flags, f"--workdir={options.workdir}"]
    if request.several_hosts:
        flags.append("--coordinator=auto")

    def new_machine(archive: pathlib.Path) -> gcloud.Commands:
        return gcloud.commands(request, f"{options.name}-{secrets.token_hex(4)}", str(archive))

    if options.dry_run:
        _show(new_machine(pathlib.Path(_ARCHIVE)), load, flags)
        return
    if not shutil.which("gcloud"):
        raise Failure("There is no gcloud on PATH. Install the Google Cloud CLI, and log in.")
    ssh_key.check(several_hosts=request.several_hosts)
    stop = Stop()
    stop.listen(limit_seconds=options.max_hours * 3600)
    with tempfile.TemporaryDirectory() as folder:
        archive = pathlib.Path(folder) / _ARCHIVE
        load.write(archive)  # Once, so that edits made meanwhile do not reach a resumed run.
        say(f"Packed {len(load.files):,} files into {archive.stat().st_size / 1e6:.1f} MB.")
        for _ in range(1 + options.max_restarts):
            machine = Machine(new_machine(archive), stop, poll_seconds=options.poll_seconds)
            try:
                with machine.rented(wait_seconds=request.wait_seconds):
                    for step, command in _steps(machine.commands, flags).items():
                        # A new machine refuses ssh for a while, in more ways than one.
                        machine.run(step, command, retry_any=step == "Connecting")
            except Lost as error:
                say(f"Preempted: {error}")
            else:
                say(f"Done. The results are in {options.workdir}.")
                return
    raise Failure(f"Gave up after {options.max_restarts} restarts. Run the same command to resume.")


def _steps(commands: gcloud.Commands, flags: list[str]) -> dict[str, list[str]]:
    """What to do on a ready machine, in order. Each step is safe to repeat."""
    scripts = f"{payload.FOLDER}/launch"
    return {
        "Connecting": commands.run("true"),
        "Copying": commands.upload,
        "Installing": commands.run(f"tar -xzf {_ARCHIVE} && bash {scripts}/install.sh"),
        "Training": commands.run(shlex.join(["bash", f"{scripts}/attach.sh", *flags])),
    }


def _show(commands: gcloud.Commands, load: payload.Payload, flags: list[str]) -> None:
    for name in load.files:
        print(f"# {_ARCHIVE} holds {name!r}")
    steps = _steps(commands, flags).values()
    for command in (commands.create, commands.describe, *steps, commands.delete):
        print(shlex.join(command))


def _matching(pattern: str, wanted: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
        return text

    return check


def _number(kind: type, least: float, most: float = 1e5) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least:g} to {most:g}")
        return kind(text)

    return number


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m launch.tpu",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    bucket = _matching(r"gs://[^/]+/.+", "like gs://BUCKET/RUN; results must outlive the machine")
    name = _matching(r"[a-z][-a-z0-9]{0,39}", "a-z followed by up to 39 of a-z, 0-9 and -")
    add("--project", required=True)
    add("--zone", required=True)
    add("--workdir", required=True, type=bucket, help="gs://BUCKET/RUN")
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--accelerator-type", help="a queued resource, such as v6e-8 or v5p-32")
    kind.add_argument("--machine-type", help="one Compute Engine host, such as ct6e-standard-4t")
    add("--spot", action="store_true", help="cheaper, but can be preempted")
    add("--name", type=name, default="cascade-jax", help="start of the machines' names")
    add("--image", help="another runtime version, or image family on Compute Engine")
    add("--create-flag", action="append", default=[], help="as in --create-flag=--network=NAME")
    add(
        "--data",
        default=os.environ.get("CASCADE_JAX_DATA", ""),
        help="folder of named data sets to copy (default: $CASCADE_JAX_DATA)",
    )
    for flag, number, default, meaning in (
        ("--max-restarts", _number(int, 0), 10, "new machines after preemption"),
        ("--wait-hours", _number(float, 1e-6), 6, "longest wait for each machine"),
        ("--machine-hours", _number(float, 0.1, 2880), 24, "after which a machine is deleted"),
        ("--max-hours", _number(float, 0), 0, "limit on the whole launch; 0 is none"),
        ("--poll-seconds", _number(float, 1e-3), 15, "between looks at a machine's state"),
    ):
        add(flag, type=number, default=default, help=f"{meaning} (default: {default})")
    add("--dry-run", action="store_true", help="print the files and commands; run nothing")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    options.train_flags = arguments[split + 1 :]
    return options


def main() -> int:
    """Launches as the command line says, and returns the exit status."""
    try:
        if os.name != "posix":
            raise Failure("The launcher needs POSIX signals: run it on Linux, macOS or WSL.")
        launch(_parse(sys.argv[1:]))
    except (Failure, OSError) as error:
        if isinstance(cause := error.__context__, Failure):  # Deleting failed after this did.
            say(str(cause))
        say(str(error))
        return error.status if isinstance(error, Failure) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
