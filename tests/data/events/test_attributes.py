"""Reading facts about each post from the items and from the root's row."""

import logging

import numpy as np
import pandas as pd
import pytest

from cascade_jax import UserError
from cascade_jax.data.events.attributes import Request
from cascade_jax.data.events.reading import read_events

EVENTS = "cascade,user,parent,time\na,ann,,10\na,bo,ann,12\nb,cy,,20\nc,di,,30\n"
ITEMS = "cascade,site,length,nsfw\nb,y.org,2.5,true\na,x.org,1200,false\nc,,,\n"
EXPECTED = {"site": ["x.org", "y.org", None], "length": [1200, 2.5, None], "nsfw": [0, 1, None]}


@pytest.fixture
def read(tmp_path):
    def read(items=ITEMS, names="site,length,nsfw", events=EVENTS):
        (tmp_path / "events.csv").write_text(events)
        if isinstance(items, str):
            (tmp_path / "items.csv").write_text(items)
            items = tmp_path / "items.csv"
        found = read_events(tmp_path / "events.csv", items=items, request=Request.parse(names))
        return {
            name: [None if x != x else x for x in values.tolist()]
            for name, values in found.attributes.items()
        }

    return read


@pytest.mark.parametrize(
    "items",
    [
        ITEMS,
        "My posts\n\nCascade;Site;Length;NSFW\nb;y.org;2,5;WAHR\n\na;x.org;1.200,0;FALSCH\n",
        "cascade\tsite\tlength\tnsfw\na\tx.org\t1200.0\tNo\nb\ty.org\t2.5\tYes\nc\tNA\tNA\tNA\n",
        ITEMS + "a,x.org,,false\nz,z.org,1,true\n",
        pd.DataFrame({"cascade": [*"abc"], **EXPECTED, "nsfw": [False, True, None]}),
    ],
)
def test_items_as_people_save_them(read, items):
    assert read(items) == EXPECTED


def test_the_roots_row_counts_and_not_a_reply_at_the_same_moment(read):
    events = "cascade,user,parent,time,length\na,bo,ann,10,1\na,ann,,10,7\na,cy,bo,9,2\nb,di,,20,\n"
    assert read(None, "length", events) == {"length": [7, None]}


def test_a_column_with_a_role_can_be_an_attribute_too(read):
    assert read(None, "user") == {"user": ["ann", "cy", "di"]}


def test_patterns_and_declared_categories(read):
    items = "cascade,e_2,e_1,zip\na,1,2,02139\nb,3,4,10001.0\n"
    expected = {"e_1": [2, 4, None], "e_2": [1, 3, None], "zip": ["02139", "10001", None]}
    assert read(items, "e_*,zip:category") == expected


def test_only_named_columns_are_used_and_the_others_are_listed(read, caplog):
    with caplog.at_level(logging.INFO, "cascade_jax"):
        assert list(read(ITEMS.replace("nsfw", "num_comments"), "site")) == ["site"]
    assert "unused: length. " in caplog.text and "--config.data.attributes=length" in caplog.text


MOSTLY = "cascade,length\n" + "a,1\n" * 30 + "b,long\n"


@pytest.mark.parametrize(
    ("items", "names", "message"),
    [
        (ITEMS, "site,colour", "no column for the attributes colour"),
        (None, "e_*", r"no column for the attributes e_\*"),
        (ITEMS, "num_comments", "'num_comments' is a total at collection"),
        (ITEMS, "public_metrics.Like_Count", "total at collection"),
        (ITEMS.replace("nsfw", "score"), "s*", "'score' is a total at collection"),
        (ITEMS + "a,z.org,1200,false\n", "site", "items.csv, line 5: the site 'z.org' differs"),
        (MOSTLY, "length", "line 32: the length 'long' is not a number.*length:category"),
        ("cascade,site\nq,x.org\n", "site", "lists none of the cascades, such as 'a'"),
        (ITEMS, "", "no column 'start'.*name them in data.attributes"),
        (pd.DataFrame({"cascade": ["a"], "e": [np.ones(2)]}), "e", "not single values"),
    ],
)
def test_refusals(read, items, names, message):
    with pytest.raises(UserError, match=message):
        read(items, names)
