"""The Weibo, Twitter and APS sets, which users fetch from their authors: where each is found."""

import os

import platformdirs
from etils import epath

from cascade_jax.data.events import lines
from cascade_jax.data.tabular import inputs
from cascade_jax.errors import UserError

_CASFLOW = "the download that https://github.com/Xovee/casflow links under Datasets"
# Where each comes from.
SETS = {
    "weibo": "dataset_weibo.txt from the authors of https://github.com/CaoQi92/DeepHawkes, or the "
    f"Weibo dataset.txt from {_CASFLOW}",
    "twitter": f"the Twitter dataset.txt from {_CASFLOW}",
    "aps": f"the APS dataset.txt from {_CASFLOW}",
}


def roots() -> list[epath.Path]:
    """The folders that hold named data sets: `$CASCADE_JAX_DATA` if it is set, then the cache."""
    places = [os.environ.get("CASCADE_JAX_DATA"), platformdirs.user_cache_dir("cascade_jax")]
    return [epath.Path(place).expanduser() for place in places if place]


def locate(name: str, path: str = "") -> epath.Path:
    """A set's file of raw lines: `path`, or in the folder `path`, or else under the `roots`."""
    given, usual = epath.Path(path).expanduser(), (name, f"{name}_deephawkes")
    folders = [given] if path else [root / x for root in roots() for x in usual]
    files = (x / file for x in folders for file in (f"dataset_{name}.txt", "dataset.txt"))
    found = given if path and not given.is_dir() else inputs.first_existing(files)
    if found is None:
        raise UserError(
            f"The {name} data set is not in {folders[0]}, and it cannot be downloaded for you. "
            f"Get {SETS[name]}. Put it in that folder, or name it with --config.data.path=FILE. "
            "To try the project on simulated data instead, use --config=demo."
        )
    if lines.kind_of(lines.read_head(found)) != "raw":
        raise UserError(
            f"{found} does not hold the raw lines (`id root time count paths`) that the {name} "
            f"protocols filter and split. Get {SETS[name]}. For prepared files and other "
            "events, use --config=events."
        )
    return found
