"""The arXiv HEP-PH citation cascades, built from the files that SNAP distributes.

Time is in calendar months since January 1970. Every dated paper from January 1993 on is a root,
and its participants are the papers that cite it in a later month.
"""

import dataclasses

import numpy as np
import pyarrow as pa
from etils import epath
from pyarrow import csv
lazy import pandas as pd
lazy import pooch

from cascade_jax import _files
from cascade_jax.data import named
from cascade_jax.data.events import Events, citations, counting
from cascade_jax.data.messages import logger
from cascade_jax.data.tabular import arrow, streams, units
from cascade_jax.errors import UserError

URL = "https://snap.stanford.edu/data/"
CITATIONS = "cit-HepPh.txt.gz"
DATES = "cit-HepPh-dates.txt.gz"
NUM_ROWS = {CITATIONS: 421_578, DATES: 38_557}

_FIRST_MONTH = (1993 - 1970) * 12
_ID_DIGITS = 7  # Longer ids are cross-listings, written 11<id>.
_DAMAGE = (OSError, UserError, pa.ArrowInvalid)


def load(path: epath.PathLike = "") -> Events:
    """Builds the cascades from the folder `path`, else `$CASCADE_JAX_DATA/hepph`, else the cache.

    Files are downloaded only into the cache.
    """
    folder = _find_folder(path)
    citing, cited = _read(folder, CITATIONS)
    paper, day = _read(folder, DATES)

    months = pd.Series(day.astype("datetime64[M]").astype(np.float64), paper)
    earliest = months[paper < 10**_ID_DIGITS].groupby(level=0).min()
    papers, time = earliest.index, earliest.to_numpy()
    citing, cited = papers.get_indexer(citing), papers.get_indexer(cited)
    dated = (citing >= 0) & (cited >= 0)
    citing, cited = citing[dated], cited[dated]
    counts = (time[citing] > time[cited]) & (time[cited] >= _FIRST_MONTH)

    ids = arrow.numbered(papers.to_numpy(), _ID_DIGITS)
    events, _ = counting.count_events(
        citations.citation_rows(ids, time, citing[counts], cited[counts])
    )
    followed = time.max(initial=0) + 1 - events.start  # The last month counts as recorded.
    events = dataclasses.replace(events, followed=followed, unit_seconds=units.MONTH, tick=1.0)
    return events.take(np.flatnonzero(time >= _FIRST_MONTH))


def _find_folder(path: epath.PathLike) -> epath.Path:
    if path:
        folder = epath.Path(path).expanduser()
        if missing := _missing(folder):
            raise UserError(f"{folder} does not hold {' or '.join(missing)}. {_advice(folder)}")
        return folder
    folders = [root / "hepph" for root in named.roots()]
    folder, cache = folders[0], folders[-1]
    if not _missing(folder):
        return folder
    for name in _missing(cache):
        _download(cache, name, manual_folder=folder)
    return cache


def _missing(folder: epath.Path) -> list[str]:
    return [name for name in NUM_ROWS if not _locate(folder, name).exists()]


def _locate(folder: epath.Path, name: str) -> epath.Path:
    """Some browsers unpack what they download."""
    unpacked = folder / name.removesuffix(".gz")
    return unpacked if unpacked.exists() and not (folder / name).exists() else folder / name


def _advice(folder: epath.Path) -> str:
    return (
        f"Put {URL}{CITATIONS} and {URL}{DATES} in {folder}. To try the project on simulated "
        "data instead, run `make demo` or train with --config=demo."
    )


def _download(folder: epath.Path, name: str, manual_folder: epath.Path) -> None:
    logger.info("Downloading %s%s to %s", URL, name, folder)
    try:
        with _files.write_atomically(folder / name) as temporary:
            pooch.HTTPDownloader(timeout=20)(URL + name, str(temporary), None)
            if (num_rows := len(_parse(temporary, name)[0])) != NUM_ROWS[name]:
                raise OSError(f"it has {num_rows:,} rows, not {NUM_ROWS[name]:,}")
    except _DAMAGE as error:
        # The messages of `requests` run to several lines of nested causes.
        reason = type(error).__name__ if hasattr(error, "request") else str(error)[:100]
        raise UserError(f"Could not download {name} ({reason}). {_advice(manual_folder)}") from None


def _read(folder: epath.Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    path = _locate(folder, name)
    try:
        left, right = _parse(path, name)
    except _DAMAGE as error:
        raise UserError(
            f"{path} is corrupt ({str(error)[:100]!r}). Replace it with {URL}{name}."
        ) from None
    if len(left) != NUM_ROWS[name]:
        logger.warning(
            f"{path} has {len(left):,} rows where SNAP's has {NUM_ROWS[name]:,}, "
            "so results will not match published ones."
        )
    return left, right


def _parse(path: epath.Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns both columns [rows]: papers as integers, and dates as datetime64."""
    data = b"".join(streams.blocks(path))
    num_comments = sum(line.startswith(b"#") for line in data[:4096].splitlines())
    types = {"left": pa.uint32(), "right": pa.date32() if name == DATES else pa.int32()}
    table = csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(column_names=list(types), skip_rows=num_comments),
        csv.ParseOptions(delimiter="\t"),
        csv.ConvertOptions(column_types=types, null_values=[]),
    )
    return table["left"].to_numpy(), table["right"].to_numpy()
