"""The README and the manual name only things that exist."""

import importlib.metadata
import pathlib
import re
import runpy
import tomllib

import pytest

from cascade_jax import _cli, defaults, settings
from cascade_jax.__main__ import COMMANDS
from cascade_jax.config import flatten
from cascade_jax.models.registry import DAILY_MODELS, MODELS

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?<![\w=-])--([a-z][\w-]*)")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda x: x.relative_to(ROOT).as_posix())


def read(path):
    return path.read_text(encoding="utf-8")


def anchors(page):
    """Those that GitHub gives the headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings}


def links(page):
    """The file and the anchor of each relative link."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", read(page)))
    return [((page.parent / file).resolve() if file else page, x) for file, x in targets]


@pytest.fixture(scope="module")
def flags():
    """The names of each command's flags."""
    found = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_cli.Command, "run", lambda self, main: found.append({"help", *self.flags}))
        for name in COMMANDS:
            runpy.run_path(str(ROOT / f"cascade_jax/{name}.py"), run_name="__main__")
    return dict(zip(COMMANDS, found, strict=True))


@each_page
def test_links_resolve(page):
    broken = [x for x in links(page) if not x[0].exists() or (x[1] and x[1] not in anchors(x[0]))]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links(PAGES[0])}


@each_page
def test_flags_exist(page, flags):
    text = read(page).replace("\\\n", "")
    called = rf"(?:cascade-jax |cascade_jax\.|`)({'|'.join(COMMANDS)}) ([^`#\n]*)"
    for name, rest in re.findall(called, text):
        assert set(FLAG.findall(rest)) <= flags[name], f"{name} {rest}"
    for name, rest in re.findall(r"python -m ((?:benchmarks|launch)\.\w+)([^`\n]*)", text):
        source = read(ROOT / f"{name.replace('.', '/')}.py")  # Too slow to import.
        for flag in FLAG.findall(rest.partition(" -- ")[0]):
            assert f'"--{flag}"' in source or f'"{flag}"' in source, f"{name} --{flag}"
    scripts = "".join(map(read, [ROOT / "launch/tpu.py", *ROOT.glob("benchmarks/*.py")]))
    known = set(re.findall(r'"--([\w-]+)"', scripts)).union(*flags.values())
    others = "sbatch |pip |dask |tensorboard |pytest |python -m benchmarks"
    elsewhere = re.sub(rf"({others})[^`\n]*", "", text)
    assert set(FLAG.findall(elsewhere)) <= known


@each_page
def test_configs_and_their_fields_exist(page):
    text, fields = read(page), {*flatten(defaults.of_model(x)) for x in MODELS | DAILY_MODELS}
    for name in re.findall(r"--config=([a-z][\w/.]*)", text):
        assert (ROOT / name).is_file() or (settings.CONFIGS / f"{name}.py").is_file(), name
    named = re.findall(r"--(?:config\.|sweep=)([a-z][\w.]*)=", text)
    named += re.findall(r"[`\"]((?:data|model|train)\.[\w.]+)(?=[`\"=])", text)
    not_fields = re.compile(r".*\.(py|txt|npz)|model\.(metrics|lower_width)")
    assert [x for x in named if x not in fields and not not_fields.fullmatch(x)] == []


def test_the_files_that_pages_and_code_name_exist():
    folders = "benchmarks|cascade_jax|configs|docs|launch|tests"
    code = [x for folder in folders.split("|")[:-1] for x in ROOT.glob(f"{folder}/**/*.py")]
    path = re.compile(rf"(?<![\w/])(?:{folders})/[a-z0-9_/-]+\.(?:md|py|sh)\b")
    named = {(file.name, x) for file in [*PAGES, *code] for x in path.findall(read(file))}
    assert sorted(x for x in named if not (ROOT / x[1]).exists()) == []


def test_one_table_has_every_model():
    rows = re.findall(r"^\| \[?`(\w+)`", read(ROOT / "docs/reference/models.md"), re.MULTILINE)
    assert sorted(rows) == sorted(MODELS | DAILY_MODELS)


def test_the_declared_dependencies_are_those_imported():
    def plain(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    source = "".join(read(x) for x in ROOT.glob("cascade_jax/**/*.py"))
    statement = r"^ *(?:lazy )?(?:import (\w+)|from (\w+)[\w.]* import )"
    modules = {"".join(x) for x in re.findall(statement, source, re.MULTILINE)}
    modules -= {"cascade_jax", "distributed", "torch", "torch_geometric"}  # The rest are extras.
    providers = importlib.metadata.packages_distributions()
    imported = {plain(x) for module in modules for x in providers.get(module, [])}
    project = tomllib.loads(read(ROOT / "pyproject.toml"))["project"]
    assert imported == set(map(plain, project["dependencies"]))
