"""The HEP-PH recipe, and its download from a server on the loopback address."""

import functools
import gzip
import http.server
import threading

import numpy as np
import platformdirs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_jax import settings
from cascade_jax.data import hepph
from cascade_jax.data.dataset import make_dataset
from cascade_jax.data.events import citations
from cascade_jax.data.tabular import arrow
from cascade_jax.errors import UserError

FILES = {
    hepph.CITATIONS: "# Cites\n2\t1\n3\t1\n3\t2\n4\t1\n5\t1\n1\t6\n7\t1\n",
    hepph.DATES: (
        "# Dates\n0000001\t1993-01-31\n0000002\t1993-02-01\n0000003\t1995-01-15\n"
        "0000003\t1994-01-15\n0000004\t1993-01-31\n110000005\t1996-01-01\n0000006\t1992-12-01\n"
    ),
}


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder of tiny files that stands in for SNAP, with an empty cache beside it."""
    folder = tmp_path / "served"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_bytes(gzip.compress(text.replace("\n", "\r\n").encode()))
    handler = functools.partial(QuietHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(hepph, "URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(hepph, "NUM_ROWS", dict.fromkeys(FILES, 7))
        monkeypatch.setattr(platformdirs, "user_cache_dir", lambda _: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("CASCADE_JAX_DATA", raising=False)
        yield folder
        server.shutdown()


def test_the_recipe(served):
    events = hepph.load(served)
    assert events.ids.to_pylist() == ["0000001", "0000002", "0000003", "0000004"]
    first = events.take(np.array([0]))
    assert (first.age.tolist(), first.parent.tolist()) == ([0, 1, 12], [-1, 0, 1])
    assert first.followed[0] == 13


def test_files_are_downloaded_once(served):
    assert len(hepph.load()) == 4
    (served / hepph.DATES).unlink()
    assert len(hepph.load()) == 4


def test_the_data_folder_comes_before_the_cache(served, tmp_path, monkeypatch):
    served.rename(tmp_path / "hepph")
    monkeypatch.setenv("CASCADE_JAX_DATA", str(tmp_path))
    assert len(hepph.load()) == 4
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("damage", ["absent", "checksum", "short", "web page"])
def test_a_bad_download_is_not_kept(served, tmp_path, damage):
    path = served / hepph.CITATIONS
    good = path.read_bytes()
    path.unlink()
    if damage != "absent":
        bad = {"checksum": good[:-8] + bytes(4) + good[-4:], "short": gzip.compress(b"2\t1\n")}
        path.write_bytes(bad.get(damage, b"<html>"))
    with pytest.raises(UserError, match=r"cit-HepPh-dates\.txt\.gz in .*cache.*make demo"):
        hepph.load()
    assert not list((tmp_path / "cache" / "hepph").iterdir())


def test_missing_and_corrupt_files(served, tmp_path):
    with pytest.raises(UserError, match="does not hold"):
        hepph.load(tmp_path)
    (served / hepph.DATES).write_bytes((served / hepph.DATES).read_bytes()[:30])
    with pytest.raises(UserError, match=r"dates\.txt\.gz is corrupt"):
        hepph.load(served)


@given(
    st.lists(st.integers(0, 4), min_size=6, max_size=6),
    st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1),
)
def test_citation_parents_match_a_plain_loop(time, pairs):
    citing, cited = np.array(sorted(pairs)).T
    ids = arrow.numbered(np.arange(6), 1)
    rows = citations.citation_rows(ids, np.array(time, float), citing, cited)
    for row, parent in zip(rows.link_row, rows.link_user, strict=True):
        citer, root = rows.user[row], rows.cascade[row]
        members = [
            (time[x], x)
            for x in range(6)
            if {(citer, x), (x, root)} <= pairs and time[root] < time[x] < time[citer]
        ]
        assert parent == max(members, default=(0, root))[1]


def test_real_counts(real_data):
    events = hepph.load(real_data("hepph"))
    for window, horizon, count in [
        ("3y", "", 9506),
        ("5y", "", 10683),
        ("7y", "", 11017),
        ("2y", "4y", 4167),
        ("3y", "5y", 4106),
    ]:
        config = settings.read("hepph", {"data.window": window, "data.horizon": horizon})
        assert len(make_dataset(events, config)) == count
