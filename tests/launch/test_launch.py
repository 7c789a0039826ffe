"""The launchers, run as commands against the stand-ins in fake_cloud.py."""

import contextlib
import json
import os
import pathlib
import shlex
import signal
import sys

import pytest
from fake_cloud import KEY
from fake_cloud_fixtures import INSTANCE, QUEUED, WORKDIR, Cloud

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the workers' scripts need Linux")
both_services = pytest.mark.parametrize("kind", [QUEUED, INSTANCE])
HOSTILE = "a  b'c\"d $(echo >pwned) `echo >pwned`; echo >pwned & * \\ $HOME\né"
POD = "--accelerator-type=v5p-16"
TRAIN = ["-u", "-m", "cascade_jax.train"]


@pytest.fixture
def cloud(tmp_path):
    with contextlib.closing(Cloud(tmp_path)) as cloud:
        yield cloud


def train_flags(call):
    assert call["arguments"][:3] == TRAIN
    return dict(flag.split("=", 1) for flag in call["arguments"][3:])


def project_on_worker(call):
    return pathlib.Path(call["home"]) / "cascade_jax"


def test_real_training_resumes_from_the_bucket_after_preemption(cloud):
    cloud.track("cascade_jax")
    cloud.script(train=["real, preempted", "real"])
    small = ["data.simulation.cascades=100", "train.max_epochs=1", "train.checkpoint_seconds=1e-9"]
    train = ["--config=demo", "--config.model.name=vtemporal", *(f"--config.{x}" for x in small)]
    status, output = cloud.launch("--spot", "--poll-seconds=5", train=train)
    assert status == 0, output
    assert "Resuming at epoch" in output
    assert json.loads((cloud.folder / "bucket/run/metrics.json").read_text())["test_msle"] > 0
    assert cloud.events("create", "delete") == ["create", "delete"] * 2
    assert not cloud.machines()


@both_services
def test_waits_installs_trains_and_deletes(cloud, kind):
    cloud.script(
        describe=["WAITING_FOR_RESOURCES", "ERROR: 503", "A_NEW_STATE", None],
        ssh=[255, 1, None],  # Not listening yet.
        python3=[1, None],  # No pip.
        sudo=[100, None],  # The package lists are locked.
    )
    status, output = cloud.launch("--spot", "--create-flag=--network=n", kind=kind)
    assert status == 0, output
    assert "WAITING_FOR_RESOURCES" in output and "Training says hello." in output
    order = ["create", "scp", "sudo", "sleep", "sudo", "sudo", "uv", "uv", "train", "delete"]
    assert cloud.events(*order) == order
    created = cloud.calls("create")[0]["flags"]
    assert created["network="] == "n"
    assert "spot" in created or created["provisioning-model="] == "SPOT"
    assert "libgomp1" in cloud.calls("sudo")[-1]["arguments"]
    assert "{}.{}".format(*sys.version_info) in cloud.calls("uv")[0]["arguments"]
    assert {"requirements.txt", ".", "jax[tpu]", "gcsfs"} <= set(cloud.calls("uv")[1]["arguments"])
    assert list(train_flags(cloud.calls("train")[0])) == ["--config", "--workdir"]
    assert not cloud.machines()


def test_every_worker_of_a_pod_gets_the_same_command(cloud):
    assert cloud.launch(kind=POD)[0] == 0
    first, second = cloud.calls("train")
    assert first["home"] != second["home"]
    assert train_flags(first) == train_flags(second)
    assert train_flags(first)["--coordinator"] == "auto"
    assert cloud.calls("create")[0]["flags"]["runtime-version="] == "v2-alpha-tpuv5"


@pytest.mark.parametrize(
    ("kind", "passphrase", "agent", "rented"),
    [
        (POD, "", "SHA256:another", False),
        (POD, "", "", False),
        (POD, None, "", False),
        (INSTANCE, "secret", "", False),
        (INSTANCE, "secret", KEY, True),
        (QUEUED, "", "SHA256:another", True),
        (QUEUED, None, "", True),  # gcloud makes a key.
    ],
)
def test_the_key_is_checked_before_anything_is_rented(cloud, kind, passphrase, agent, rented):
    cloud.agent.write_text(agent)
    cloud.key.unlink() if passphrase is None else cloud.key.write_text(passphrase)
    cloud.script(describe=["FAILED"])
    output = cloud.launch(kind=kind)[1]
    assert bool(cloud.calls()) == rented
    assert (f"ssh-add {cloud.key}" in output) != rented


@pytest.mark.parametrize(
    ("machine_type", "image"), [("ct6e-standard-4t", "v6e"), ("tpu7x-standard-4t", "tpu7x")]
)
def test_an_instance_gets_its_image_a_disk_and_a_time_limit(cloud, machine_type, image):
    with (cloud.checkout / "large.csv").open("w") as file:
        file.truncate(30 * 10**9)
    train = ["--config=demo", "--config.data.path=large.csv"]
    output = cloud.launch("--dry-run", kind=f"--machine-type={machine_type}", train=train)[1]
    create = next(x for x in output.splitlines() if " create " in x)
    flags = dict(x.partition("=")[::2] for x in shlex.split(create))
    assert flags["--image-family"].endswith(image)
    assert flags["--boot-disk-size"] == "160GB"
    assert flags["--max-run-duration"] == "86400s"
    assert flags["--instance-termination-action"] == "DELETE"


def test_a_queued_machine_deletes_itself_if_the_launcher_is_killed(cloud):
    cloud.script(describe=["ACCEPTED"])
    launcher = cloud.start("--max-hours=2")
    cloud.wait_for("describe")
    launcher.kill()
    name, script = cloud.calls("create")[0]["flags"]["metadata="].split("=", 1)
    assert name == "startup-script" and "," not in script and cloud.machines()
    cloud.finish(cloud.spawn(["bash", "-c", f"{script} wait"]))
    assert cloud.calls("sleep")[0]["arguments"] == ["7200"]
    assert not cloud.machines()


def test_windows_is_told_what_the_launcher_needs(cloud):
    program = "import os, sys; from launch import tpu; os.name = 'nt'; sys.exit(tpu.main())"
    status, output = cloud.finish(cloud.spawn([sys.executable, "-c", program]))
    assert status == 1 and "POSIX" in output


def test_copies_code_and_data_and_nothing_else(cloud):
    stray = [".env", ".venv/bin/python", "runs/old/model.npz", "configs/key.json", "sets/.netrc"]
    for name in [*stray, "mine.py", "items.csv", "sets/hepph/dates.txt"]:
        (cloud.checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (cloud.checkout / name).write_text(f"local {name}")
    (cloud.checkout / "link.csv").symlink_to("items.csv")
    cloud.environment["CASCADE_JAX_DATA"] = "sets"
    named = [f"--config.data.{field}" for field in ("items", "tweets", "global_graph")]
    given = [*(f"{flag}=link.csv" for flag in named), "--config.model.pretrained=sets"]
    status, output = cloud.launch(
        train=["--config", "mine.py", *given, "--config.data.path=i*.csv"]
    )
    assert status == 0 and "does not track them: configs/key.json" in output

    [call] = cloud.calls("train")
    project, flags = project_on_worker(call), train_flags(call)
    assert (project / flags["--config"]).read_text() == "local mine.py"
    assert all((project / flags[flag]).read_text() == "local items.csv" for flag in named)
    [matched] = (project / flags["--config.data.path"]).rglob("*.*")
    assert matched.read_text() == "local items.csv"
    assert (project / flags["--config.model.pretrained"] / "hepph/dates.txt").is_file()
    assert pathlib.Path(call["data"], "hepph/dates.txt").is_file()
    assert (project / "configs/demo.py").is_file() and not (project / ".git").exists()
    copied = {path.read_text() for path in project.rglob("*") if path.is_file()}
    assert not copied & {f"local {name}" for name in stray}


def test_awkward_values_arrive_unchanged(cloud):
    (cloud.checkout / HOSTILE).write_text("events")
    train = ["--config=demo", f"--config.data.columns={HOSTILE}", f"--config.data.path={HOSTILE}"]
    workdir = f"/{HOSTILE.splitlines()[0]}"
    assert cloud.launch(f"--workdir={WORKDIR}{workdir}", train=train)[0] == 0
    [call] = cloud.calls("train")
    flags = train_flags(call)
    assert flags["--config.data.columns"] == HOSTILE
    assert flags["--workdir"] == f"{cloud.folder}/bucket/run{workdir}"
    assert (project_on_worker(call) / flags["--config.data.path"]).read_text() == "events"
    assert not list(cloud.folder.rglob("pwned"))


@both_services
def test_dry_run_calls_nothing_and_prints_commands_that_work(cloud, kind):
    train = ["--config=demo", f"--config.data.columns={HOSTILE}", "--config.data.path=gs://b/x"]
    status, output = cloud.launch("--dry-run", kind=kind, train=train)
    assert status == 0 and not cloud.calls()
    assert "--config.data.path=gs://b/x" in output
    cloud.script(**{event: [0] for event in ("scp", "ssh", "attach")})
    assert cloud.finish(cloud.spawn(["bash", "-ec", output]))[0] == 0
    assert cloud.events() == ["create", "describe", "ssh", "scp", "ssh", "attach", "delete"]
    assert train[1] in shlex.split(cloud.calls("attach")[0]["flags"]["command="])


@pytest.mark.parametrize(
    ("kind", "script"),
    [
        (QUEUED, {"train": ["preempted, hanging", 0]}),
        (INSTANCE, {"train": ["preempted, crashing", 0]}),
        (INSTANCE, {"train": ["rebooted", 0]}),
        (QUEUED, {"describe": ["SUSPENDED", None]}),
    ],
)
def test_replaces_a_lost_machine(cloud, kind, script):
    cloud.script(**script)
    status, output = cloud.launch(kind=kind)
    assert status == 0, output
    assert cloud.events("create", "delete") == ["create", "delete"] * 2
    assert not cloud.machines()


def test_restarts_are_bounded(cloud):
    cloud.script(attach=[143])
    status, output = cloud.launch("--max-restarts=1")
    assert status == 1 and "Gave up after 1 restarts" in output
    assert cloud.events("create", "delete") == ["create", "delete"] * 2


def test_a_dropped_connection_rejoins_the_same_run(cloud):
    cloud.script(attach=["drop", None], train=["hold"])
    launcher = cloud.start()
    cloud.wait_for("attach", 2)
    cloud.release("train")
    assert cloud.finish(launcher)[0] == 0
    assert cloud.events("create", "train") == ["create", "train"]


def test_compute_engine_is_asked_again_for_capacity(cloud):
    cloud.script(create=["ERROR: ZONE_RESOURCE_POOL_EXHAUSTED", None])
    assert cloud.launch(kind=INSTANCE)[0] == 0
    assert cloud.events("create", "delete") == ["create", "create", "delete"]


@pytest.mark.parametrize(
    ("script", "flag", "expected", "message"),
    [
        ({"create": ["ERROR: quota exceeded"]}, "--spot", 1, "quota exceeded"),
        ({"create": ["made, but unconfirmed"]}, "--spot", 1, "connection was reset"),
        ({"describe": ["ACCEPTED", "FAILED"]}, "--spot", 1, "FAILED"),
        ({"describe": ["A_NEW_STATE"]}, "--wait-hours=5e-5", 1, "not ready in time"),
        ({"uv": [7]}, "--spot", 7, "Installing failed"),
        ({"train": [2]}, "--spot", 2, "Training failed"),
    ],
)
def test_a_failure_deletes_the_machine_and_is_not_retried(cloud, script, flag, expected, message):
    cloud.script(**script)
    status, output = cloud.launch(flag)
    assert status == expected and message in output
    assert cloud.events("create", "delete") == ["create", "delete"]
    assert not cloud.machines()


def test_the_time_limit_ends_a_launch(cloud):
    cloud.script(describe=["ACCEPTED"])
    status, output = cloud.launch("--max-hours=2e-4")
    assert status == 142 and "Stopped by --max-hours" in output
    assert not cloud.machines()


def test_gives_up_on_a_machine_that_never_answers(cloud):
    cloud.script(ssh=[255])
    status, output = cloud.launch("--poll-seconds=0.01", kind=INSTANCE)
    assert status == 1 and "Gave up on reaching" in output
    assert not cloud.machines()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_delete_the_machine_and_cannot_interrupt_that(cloud, number):
    cloud.script(train=["hold"], delete=["hold"])
    launcher = cloud.start()
    cloud.wait_for("train")
    if number == signal.SIGHUP:
        launcher.stdout.close()  # The terminal is gone.
    os.killpg(launcher.pid, number)
    cloud.wait_for("delete")
    os.killpg(launcher.pid, signal.SIGINT)
    cloud.release("delete")
    assert launcher.wait(60) == 128 + number
    assert cloud.events("create", "delete") == ["create", "delete"]
    assert not cloud.machines()


def test_ctrl_c_waits_for_a_creation_under_way(cloud):
    cloud.script(create=["hold"])
    launcher = cloud.start()
    cloud.wait_for("create")
    os.killpg(launcher.pid, signal.SIGINT)
    assert any("Stopping" in line for line in launcher.stdout)
    cloud.release("create")
    assert cloud.finish(launcher)[0] == 130
    assert cloud.events("ssh", "delete") == ["delete"]
    assert not cloud.machines()


def test_carries_on_under_nohup(cloud):
    cloud.script(train=["hold"])
    launcher = cloud.start(hangup=signal.SIG_IGN)
    cloud.wait_for("train")
    os.killpg(launcher.pid, signal.SIGHUP)
    cloud.release("train")
    status, output = cloud.finish(launcher)
    assert status == 0 and "Stopping" not in output


@pytest.mark.parametrize(
    ("answer", "message"), [("ACTIVE", "left alone"), ("ERROR: log in first", "log in first")]
)
def test_touches_nothing_unless_the_name_is_known_to_be_free(cloud, answer, message):
    cloud.script(describe_absent=[answer])
    status, output = cloud.launch()
    assert status == 1 and message in output
    assert set(cloud.events()) == {"describe_absent"}


def test_deletion_is_retried(cloud):
    cloud.script(describe=["FAILED"], delete=["ERROR: not while PROVISIONING", None])
    assert cloud.launch()[0] == 1
    assert not cloud.machines()


def test_a_failed_deletion_is_loud_and_gives_the_command(cloud):
    cloud.script(describe=["FAILED"], delete=["ERROR: The credentials file was not found"])
    status, output = cloud.launch("--poll-seconds=0.001")
    assert status == 3 and "FAILED" in output and "MAY STILL BE BILLED" in output
    assert cloud.machines()
    cloud.script()
    assert cloud.finish(cloud.spawn(["bash", "-c", output.splitlines()[-1]]))[0] == 0
    assert not cloud.machines()


@pytest.mark.parametrize(
    ("flag", "train", "message"),
    [
        ("--workdir=runs/local", "--config=demo", "must outlive the machine"),
        ("--name=a;b", "--config=demo", "--name"),
        ("--wait-hours=nan", "--config=demo", "--wait-hours"),
        ("--accelerator-type=big", "--config=demo", "Write it as v6e-8"),
        ("--accelerator-type=v9-8", "--config=demo", "--image"),
        ("--accelerator-type=tpu7x-8", "--config=demo", "--machine-type"),
        ("--data=.", "--config=demo", "whole checkout"),
        ("--spot", "", "--config="),
        ("--spot", "--config=nothing", "No config file"),
        ("--spot", "--config=demo stray", "Cannot read 'stray'"),
        ("--spot", "--config=demo --workdir=x", "sets train's --workdir itself"),
        ("--spot", "--config=demo --config.data.path=no.csv", "no file or folder no.csv"),
    ],
)
def test_mistakes_are_caught_before_anything_is_rented(cloud, flag, train, message):
    status, output = cloud.launch(flag, train=train.split())
    assert status in (1, 2) and message in output.splitlines()[-1]
    assert not cloud.calls()


def test_the_fake_rejects_unknown_flags(cloud):
    launcher = cloud.start("--create-flag=--no-such-flag")
    assert launcher.wait(60) == 1
    assert "no-such-flag" in cloud.calls("refused")[0]["problem"]


def submit(cloud, *flags, **environment):
    cloud.environment |= {"PYTHON": "train", "SLURM_JOB_ID": "17", **environment}
    return cloud.spawn(["bash", "launch/slurm.sh", *flags])


@pytest.mark.parametrize(("tasks", "added"), [("1", []), ("8", ["--coordinator=auto"])])
def test_slurm_passes_the_flags_on(cloud, tasks, added):
    flag = f"--config.data.path={HOSTILE}"
    assert cloud.finish(submit(cloud, flag, SLURM_NTASKS=tasks))[0] == 0
    assert cloud.events() == ["srun", "train"]
    assert cloud.calls("srun")[0]["arguments"][0] == "--gpu-bind=none"
    assert cloud.calls("train")[0]["arguments"] == [*TRAIN, flag, *added]


@pytest.mark.parametrize(
    ("exit_status", "restarts", "expected", "requests"),
    [(143, "0", 0, [["requeue", "17"]]), (143, "20", 143, []), (1, "0", 1, [])],
)
def test_slurm_requeues_only_a_run_that_saved(cloud, exit_status, restarts, expected, requests):
    cloud.script(train=[exit_status])
    assert cloud.finish(submit(cloud, SLURM_RESTART_COUNT=restarts))[0] == expected
    assert [call["arguments"] for call in cloud.calls("scontrol")] == requests


def test_slurm_does_not_requeue_a_cancelled_job(cloud):
    cloud.script(train=["hold"])
    job = submit(cloud)
    cloud.wait_for("train")
    os.killpg(job.pid, signal.SIGTERM)
    assert cloud.finish(job)[0] == -signal.SIGTERM
    assert not cloud.calls("scontrol")
