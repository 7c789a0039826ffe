"""The pages as Chromium shows them."""

import functools
import pathlib

import browser
import numpy as np
import pandas as pd
import pytest
from forecast_builders import export

import cascade_jax

STORED = pathlib.Path(__file__).parents[1]
ODD_IDS = ["</script><img src=x onerror=alert(1)>", "007", "1900000000000000001", "=1+1", "x" * 300]

pytestmark = pytest.mark.skipif(not browser.PROGRAM, reason="needs chromium")


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser.started(tmp_path_factory.mktemp("profile")) as found:
        yield found


@functools.cache
def model(name):
    return cascade_jax.load(STORED / name)


def assert_sound(tab, path):
    """It needs nothing else, raises no error and fits the screen. It is left open on a desktop."""
    for width in (browser.PHONE, browser.DESKTOP):
        tab.open(path, width)
        assert tab.problems == [] and not tab.scrolls_sideways()
        assert tab.value("[...document.images].every(x => x.naturalWidth > 0)")


def test_the_watch_list(tab, tmp_path):
    events = export(1, last=30 * 3600, cascades=2500)
    events["cascade"] = events.cascade.replace(
        dict(zip(events.cascade.unique()[::-1], ODD_IDS, strict=False))
    )
    page = tmp_path / "today.html"
    found = model("format_4/forecaster").predict(events, threshold=40, cutoff=0.02, report=page)
    assert "reasons" not in found
    assert_sound(tab, page)
    watched = found[(found.status == "open") & (found.observed < 40)].set_index("cascade")
    reached = found[(found.status == "open") & (found.observed >= 40)]
    counts = [len(watched), len(reached), (found.status != "open").sum()]
    assert tab.texts("#groups b") == list(map(str, counts)) and min(counts) > 0

    shown = watched.loc[tab.texts("td.id")]
    assert shown.p_exceed.tolist() == sorted(watched.p_exceed, reverse=True)[:50]
    assert tab.texts("tbody.alert td.id") == shown.index[shown.alert].tolist() != []
    low, high = (shown.observed + shown[x] for x in ("growth_low", "growth_high"))
    ranges = [f"{a:.0f} to {b:.0f}" for a, b in zip(low, high, strict=True)]
    assert tab.texts("[data-label=Forecast] small") == ranges
    for part in (".reasons", ".seen", ".band", ".goal"):
        assert len(tab.texts(f"tbody {part}")) == 50

    tab.click("#more")
    assert set(tab.texts("td.id")) == set(watched.index)
    for descending in (True, False):
        tab.click("[data-sort=soFar]")
        expected = sorted(watched.observed, reverse=descending)[:50]
        assert watched.observed[tab.texts("td.id")].tolist() == expected
    tab.click("[data-group='1']")
    assert set(tab.texts("td.id")) == set(reached.cascade)
    for text in ODD_IDS:
        tab.type("#search", text.upper())
        assert tab.texts("td.id") == [text]
    tab.type("#search", "absent")
    assert tab.texts("#shown") == ["Nothing found."] and tab.problems == []


def test_a_long_list_draws_only_a_few_rows(tab, tmp_path):
    count = 100_000
    events = pd.DataFrame({"cascade": np.arange(count), "time": np.arange(count) / 2})
    events["time"] = pd.to_datetime(events.time + 1.7e9, unit="s")
    page = tmp_path / "long.html"
    model("format_1/constant").predict(events, threshold=9, report=page, columns="roots=first")
    tab.open(page)
    tab.type("#search", "1234")
    assert len(tab.texts("td.id")) == sum("1234" in str(x) for x in range(count - 7200))
    assert tab.value("document.querySelectorAll('*').length") < 2000 and tab.problems == []


def test_a_daily_watch_list_and_an_empty_one(tab, tmp_path):
    page = tmp_path / "today.html"
    found = model("format_1/ridge").predict(STORED / "format_1/daily.csv", report=page)
    assert_sound(tab, page)
    assert tab.texts("td.id") == found.dropna().sort_values("views").item.tolist()[::-1]
    model("format_1/constant").predict(export(1)[:0], threshold=9, report=page)
    assert_sound(tab, page)
    assert tab.texts("#shown") == ["Nothing found."]


def test_the_backtest_opens_with_its_result(tab, tmp_path):
    events, page = export(3), tmp_path / "backtest.html"
    events["cascade"] = ODD_IDS[0] + events.cascade
    scores = model("format_1/constant").backtest(events, threshold=40, every="1h", report=page)
    assert_sound(tab, page)
    later = scores["recommended"]["later"]
    (lead,) = tab.texts("h1 + p")
    assert f"caught {later['rules']['model']['caught']} of the {later['reached']} cascades" in lead
    assert tab.texts("h2")[:3] == ["Caught against false alarms", "Lead times", "Misses"]
    assert tab.texts("td.id") == [x["cascade"] for x in scores["misses"]] != []
    assert "MSLE" not in tab.value("document.body.innerText")


def test_the_report_opens_plainly(tab, tmp_path):
    scores = model("format_1/constant").evaluate(export(3), report=tmp_path / "report.html")
    assert_sound(tab, tmp_path / "report.html")
    (lead,) = tab.texts("h1 + p")
    assert f"{scores['coverage']:.0%} of outcomes" in lead and "MSLE" not in lead
