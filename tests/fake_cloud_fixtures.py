"""Runs the launchers against fake_cloud.py, with a PATH on which no real gcloud can be."""

import json
import pathlib
import shutil
import signal
import subprocess
import sys

import fake_cloud

ROOT = pathlib.Path(__file__).parents[1]
WORKDIR = f"{fake_cloud.BUCKET}/run"
QUEUED, INSTANCE = "--accelerator-type=v6e-8", "--machine-type=ct6e-standard-4t"
_REAL = ("bash", "cat", "dirname", "flock", "git", "gzip", "tail", "tar", "true")
_FAKE = ("gcloud", "python3", "scontrol", "sleep", "srun", "ssh-add", "ssh-keygen", "sudo", "train")


class Cloud:
    """A fake cloud, and a small git checkout to launch from."""

    def __init__(self, folder):
        self.folder, self.checkout = folder, folder / "checkout"
        self.launchers = []
        programs = folder / "bin"
        for name in _FAKE:
            fake_cloud.write_program(programs / name, name)
        for name in _REAL:
            (programs / name).symlink_to(shutil.which(name))
        (folder / "cloud.json").write_text(json.dumps({"machines": {}, "calls": [], "script": {}}))
        self.environment = {
            "PATH": str(programs),
            "HOME": str(folder),
            "FAKE_CLOUD": str(folder),
            "FAKE_PYTHON": sys.executable,
            "FAKE_SOURCE": fake_cloud.__file__,
            "JAX_PLATFORMS": "cpu",
            "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
        }
        self.key, self.agent = folder / ".ssh/google_compute_engine", folder / "agent"
        self.key.parent.mkdir()
        self.key.touch()
        self.agent.write_text(fake_cloud.KEY)
        self.checkout.mkdir()
        self._git("init", "--quiet")
        self.track("launch", "configs", "pyproject.toml", "requirements.txt")

    def track(self, *names):
        """Copies parts of the project into the checkout."""
        for name in names:
            if (ROOT / name).is_dir():
                ignore = shutil.ignore_patterns("__pycache__")
                shutil.copytree(ROOT / name, self.checkout / name, ignore=ignore)
            else:
                shutil.copy(ROOT / name, self.checkout)
        self._git("add", *names)

    def _git(self, *arguments):
        subprocess.run(["git", *arguments], cwd=self.checkout, env=self.environment, check=True)

    def script(self, **outcomes):
        with fake_cloud.opened(self.folder) as cloud:
            cloud["script"] = outcomes

    def spawn(self, command, *, hangup=signal.SIG_DFL):
        """Starts a command in a process group of its own, as a terminal would."""
        earlier = signal.signal(signal.SIGHUP, hangup)  # The child inherits it.
        try:
            process = subprocess.Popen(
                command,
                cwd=self.checkout,
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )
        finally:
            signal.signal(signal.SIGHUP, earlier)
        self.launchers.append(process)
        return process

    def start(self, *flags, kind=QUEUED, train=("--config=configs/demo.py",), **options):
        """Starts the TPU launcher; -S keeps it to the standard library."""
        usual = ["--project=p", "--zone=z", f"--workdir={WORKDIR}", "--poll-seconds=0.1", kind]
        command = [sys.executable, "-S", "-m", "launch.tpu", *usual, *flags, "--", *train]
        return self.spawn(command, **options)

    def finish(self, process):
        """The exit status and the output."""
        output = process.communicate(timeout=180)[0]
        assert not self.calls("refused")
        assert "Traceback" not in output, output
        return process.returncode, output

    def launch(self, *flags, **options):
        return self.finish(self.start(*flags, **options))

    def calls(self, *events):
        with fake_cloud.opened(self.folder) as cloud:
            return [call for call in cloud["calls"] if not events or call["event"] in events]

    def events(self, *events):
        return [call["event"] for call in self.calls(*events)]

    def machines(self):
        with fake_cloud.opened(self.folder) as cloud:
            return list(cloud["machines"])

    def wait_for(self, event, count=1):
        fake_cloud.wait_for(lambda: len(self.calls(event)) >= count)

    def release(self, event):
        """Lets a call go on that the script holds."""
        (self.folder / f"release-{event}").touch()

    def close(self):
        for process in self.launchers:
            process.kill()
            process.wait()
            process.stdout.close()
        with fake_cloud.opened(self.folder) as cloud:
            for machine in cloud["machines"].values():
                fake_cloud.power_off(machine)
