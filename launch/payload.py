"""What the workers get: the code, the config and the data, in one archive."""

import dataclasses
import glob
import pathlib
import tarfile
from collections.abc import Iterator, Sequence

from launch.processes import Failure, capture, say

FOLDER = "cascade_jax"  # In a worker's home. Training runs there.
_ROOT = pathlib.Path(__file__).resolve().parents[1]
_CODE = ("cascade_jax", "configs", "pyproject.toml", "requirements.txt", "README.md", "LICENSE")
_SCRIPTS = ("launch/install.sh", "launch/attach.sh")
_PATH_FIELDS = ("data.path", "data.items", "data.tweets", "data.global_graph", "model.pretrained")
_PATH_FLAGS = ("--config", *(f"--config.{field}" for field in _PATH_FIELDS))
_OWN_FLAGS = ("--workdir", "--coordinator", "--num_processes", "--process_id")


@dataclasses.dataclass(frozen=True)
class Payload:
    """Local files by their paths under `FOLDER`, and train's flags, changed to point at them."""

    files: dict[str, pathlib.Path]
    flags: list[str]

    @property
    def size(self) -> int:
        """In bytes, unpacked."""
        return sum(path.stat().st_size for path in self.files.values())

    def write(self, archive: pathlib.Path) -> None:
        """Packs the files. A link is packed as the file that it points to."""
        with tarfile.open(archive, "w:gz", compresslevel=1, dereference=True) as tar:
            for name, path in self.files.items():
                tar.add(path, f"{FOLDER}/{name}", recursive=False)


def gather(train_flags: Sequence[str], named_data: str) -> Payload:
    """Finds the code, the local files that the flags name, and the folder of named data sets."""
    files, flags = _code(), []
    pairs = list(_pairs(train_flags))
    if "--config" not in dict(pairs):
        raise Failure("Put train's flags after --, as in: -- --config=configs/hepph.py")
    for flag, value in pairs:
        if flag in _OWN_FLAGS:
            raise Failure(f"The launcher sets train's {flag} itself. Leave it out after --.")
        if flag in _PATH_FLAGS and value and "://" not in value:
            path = _config_file(value) if flag == "--config" else pathlib.Path(value).expanduser()
            folder, matches = f"inputs/{flag.lstrip('-')}", glob.glob(str(path), recursive=True)
            if path.exists() or not matches:
                files |= _data(path, value := f"{folder}/{path.name or 'folder'}")
            else:  # A pattern, whose files go into one folder in their order.
                value = folder
                for i, match in enumerate(map(pathlib.Path, sorted(matches))):
                    files |= _data(match, f"{folder}/{i:06}/{match.name}")
        flags.append(f"{flag}={value}")
    if named_data:
        files |= _data(pathlib.Path(named_data).expanduser(), "data")
    return Payload(files, flags)


def _pairs(flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    remaining = iter(flags)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        given = value if equals else next(remaining, None)
        if not flag.startswith("--") or given is None:
            raise Failure(f"Cannot read {argument!r}. Write train's flags as --name=value.")
        yield flag, given


def _code() -> dict[str, pathlib.Path]:
    """Only what git tracks, as it is on disk: a key left lying in the checkout stays here."""
    if untracked := _git_files("--others", "--exclude-standard"):
        say(f"Not copied, since git does not track them: {', '.join(untracked)}.")
    tracked = [name for name in _git_files() if (_ROOT / name).is_file()]
    if "pyproject.toml" not in tracked:
        raise Failure(f"Git does not track the project in {_ROOT}. Launch from a clone.")
    return {name: _ROOT / name for name in (*tracked, *_SCRIPTS)}


def _git_files(*options: str) -> list[str]:
    result = capture(["git", "-C", str(_ROOT), "ls-files", "-z", *options, *_CODE], timeout=60)
    if result.returncode:
        raise Failure(f"Cannot list the code: {result.stderr.strip()}\nLaunch from a git clone.")
    return result.stdout.split("\0")[:-1]


def _config_file(name: str) -> pathlib.Path:
    for path in (pathlib.Path(name), _ROOT / "configs" / f"{name}.py"):
        if path.is_file():
            return path
    raise Failure(f"No config file {name!r}. Give a path, or the name of one in configs/.")


def _data(path: pathlib.Path, name: str) -> dict[str, pathlib.Path]:
    """A file, or those under a folder that are not hidden."""
    if path.is_file():
        return {name: path}
    if not path.is_dir():
        raise Failure(f"There is no file or folder {path} to copy.")
    if _ROOT.is_relative_to(path.resolve()):
        raise Failure(f"{path} holds the whole checkout. Name a folder with only data in it.")
    files: dict[str, pathlib.Path] = {}
    for child in sorted(path.iterdir()):
        if not child.name.startswith("."):
            files |= _data(child, f"{name}/{child.name}")
    return files
