"""Each platform's events against a plain loop, and the traps of each format."""

import functools
import json
import logging

import export_builders as build
import pandas as pd
import pytest
from builders import listed
from export_builders import BEGAN, Act, as_csv, by_loop, history, lines
from hypothesis import given, settings
from hypothesis import strategies as st

import cascade_jax
from cascade_jax import UserError
from cascade_jax.data.events.reading import read_events


def _number(act):
    return str(act.number)


def _tweet(act):
    return build.tweet_id(act.number)


def _thread(act):
    return build.base36(act.number)


# How each is written, what it calls a cascade, and whether it keeps the tree.
FORMATS = {
    "v1.1": (build.twitter_v1, _tweet, False),
    "pages": (build.twarc_pages, _tweet, False),
    "flattened": (build.twarc_flat, _tweet, False),
    "twarc's CSV": (build.twarc_csv, _tweet, False),
    "conversations": (build.twitter_conversations, _tweet, True),
    "reddit": (build.reddit, _thread, True),
    "reddit in base 10": (functools.partial(build.reddit, in_base_10=True), _thread, True),
    "firebase": (build.firebase, _number, True),
    "hits": (build.algolia_hits, _number, True),
    "items": (build.algolia_items, _number, True),
    "jetstream": (build.jetstream, build.at_uri, True),
    "flat jetstream": (functools.partial(build.jetstream, flat=True), build.at_uri, True),
    "threads": (build.bluesky_threads, build.at_uri, True),
    "timeline": (build.mastodon_timeline, _number, False),
    "contexts": (build.mastodon_contexts, _number, True),
    "gh archive": (build.gh_archive, _number, False),
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="export"):
        (tmp_path / name).write_text(content if isinstance(content, str) else lines(content))
        return tmp_path / name

    return save


@pytest.fixture
def said(caplog):
    caplog.set_level(logging.INFO, "cascade_jax")
    return caplog


def counts(source, window="1h", horizon="24h", **fields):
    table = cascade_jax.describe_events(source, window, horizon, **fields).set_index("cascade")
    return {
        x.Index: None if x.status == "no_root" else (x.observed, x.growth)
        for x in table.itertuples()
    }


def expected(acts, name):
    return {name(acts[number - 1]): x for number, x in by_loop(acts).items()}


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=5)
@given(st.integers(0, 10**6), st.randoms())
def test_counts_and_trees_are_those_of_the_history(tmp_path_factory, kind, seed, chance):
    (write, name, keeps_tree), acts = FORMATS[kind], history(seed)
    records, path = write(acts), tmp_path_factory.getbasetemp() / "export"
    records += records[:3]  # Pages overlap.
    chance.shuffle(records)
    path.write_text(
        chance.choice([lines, json.dumps, functools.partial(json.dumps, indent=1)])(records)
    )
    assert counts(path) == expected(acts, name)
    links = [
        (x.root, x.number, x.parent if keeps_tree else x.parent and x.root, x.time) for x in acts
    ]
    plain = pd.DataFrame(links, columns=["cascade", "post", "parent_post", "time"]).convert_dtypes()
    found, trees = read_events(path, counting="paths"), read_events(plain)
    ages = {x: [age for _, age, _ in own] for x, own in listed(found).items()}
    assert ages == {name(acts[int(x) - 1]): [y[1] for y in own] for x, own in listed(trees).items()}
    assert found.linked == keeps_tree


@pytest.mark.parametrize("kind", [x for x in FORMATS if FORMATS[x][2]])
def test_a_chain_stays_a_chain(save, kind):
    acts = [Act(n, 1, n - 1 or None, n, BEGAN + n) for n in range(1, 6)]
    assert read_events(save(FORMATS[kind][0](acts))).parent.tolist() == [-1, 0, 1, 2, 3]


@pytest.mark.parametrize(
    "kind",
    ["v1.1", "twarc's CSV", "reddit", "reddit in base 10", "firebase", "timeline", "gh archive"],
)
def test_tables_and_frames_read_as_json_does(save, tmp_path, kind):
    (write, name, _), acts = FORMATS[kind], history(1)
    records = write(acts)
    text = as_csv(records)
    for source in (
        save(text),
        save("Saved today\n\n" + text, "titled"),
        pd.DataFrame(records),
        pd.json_normalize(records),
    ):
        assert counts(source) == expected(acts, name)
    if kind != "twarc's CSV":  # There pandas rounds the ids.
        assert counts(save(pd.json_normalize(records).to_csv())) == expected(acts, name)
    assert listed(read_events(save(text))) == listed(read_events(save(records, "json")))


def test_one_line_says_what_was_read_and_the_switch_is_named(save, command):
    acts = [Act(1, 1, None, 1, BEGAN), *(Act(n, 1, 1, 2, BEGAN + n) for n in (2, 3, 4))]
    like = {"did": "a", "time_us": 1, "commit": {"collection": "like", "record": {"subject": "b"}}}
    path = save([*build.jetstream(acts), like, None, like])
    printed = command(f"describe --input={path} --window=1h")
    assert printed.splitlines()[0] == (
        "Recognised Bluesky Jetstream: an event is a repost of a post. "
        "Skipped: likes, follows, deletions and the like (2), nulls (1)."
    )
    assert "largest 2" in printed and "--counting=paths counts every event" in printed
    assert "largest 4" in command(f"describe --input={path} --window=1h --counting=paths")


def test_attributes_are_the_roots_and_never_a_total(save):
    acts = history(2)
    for source in (save(build.reddit(acts)), save(as_csv(build.reddit(acts)), "csv")):
        found = {name: set(x.tolist()) for name, x in read_events(source).attributes.items()}
        assert found == {"subreddit": {"kites"}, "is_self": {True}}
    stories = read_events(save(build.firebase(acts)[1:]))
    assert stories.attributes["host"].to_pylist() == [
        None if x == 0 else "example.org" for x in stories.sizes
    ]
    assert set(stories.attributes["type"].drop_null().to_pylist()) == {"Ask HN"}
    assert set(read_events(save(build.twitter_v1(acts))).attributes) == {
        "lang",
        "has_hashtag",
        "has_url",
        "has_media",
    }


def test_twitters_notices_quotes_and_followers(save, said):
    acts = [Act(1, 1, None, 1, BEGAN), Act(2, 2, None, 2, BEGAN + 9), Act(3, 2, 2, 3, BEGAN + 20)]
    quoted, quote, retweet = build.twitter_v1(acts)
    retweet["quoted_status"] = retweet["retweeted_status"]["quoted_status"] = quoted
    later = json.loads(json.dumps(retweet))
    later["retweeted_status"]["user"]["followers_count"] = 10**6
    path = save([{"limit": {"track": 5}}, later, retweet, {"delete": {"status": {"id_str": "3"}}}])
    assert counts(path) == {quoted["id_str"]: (1, 0), quote["id_str"]: (2, 0)}
    assert sorted(read_events(path).followers) == [10, 20, 30]
    assert "Roots older than the first post that was collected: 2" in said.text


def test_a_retweet_without_its_original_has_no_root(save):
    acts = history(3)
    rows = build.twarc_csv(acts)[1:]
    assert counts(save(as_csv(rows))) == expected(acts, _tweet) | {_tweet(acts[0]): None}


def test_roots_from_long_before_a_stream_are_not_whole_cascades(save):
    old = [Act(n, n, None, n, BEGAN - 10**6 - n) for n in range(1, 7)]
    new = [Act(7, 7, None, 7, BEGAN), *(Act(7 + n, n, n, 50, BEGAN + n) for n in range(1, 8))]
    found = counts(save(build.twitter_v1(old + new)[6:]))
    assert found == dict.fromkeys(map(_tweet, old)) | {_tweet(new[0]): (2, 0)}


def test_conversation_id_is_not_taken_for_the_cascade_of_retweets(save):
    names = "cascade=conversation_id,user=author_id,time=created_at"
    with pytest.raises(UserError, match="conversation_id does not group a post with its retweets"):
        counts(save(build.twarc_flat(history(4))), columns=names)
    replies = save(build.twitter_conversations(history(4)))
    assert counts(replies, columns=f"{names},roots=first") == counts(replies)


def test_a_model_of_retweets_counts_no_replies(save):
    acts = history(5, size=600, step=2000)
    model = cascade_jax.fit(save(build.twarc_flat(acts)), "1h", "24h", model="constant")
    model.save(workdir := save("").with_name("run"))
    replies = save(build.twitter_conversations(acts[:20]))
    assert cascade_jax.load(workdir).predict(replies, age="1h").observed.tolist() == [1] * 20
    assert len(model.predict(replies, columns="event=reply")) == len(by_loop(acts[:20]))


def test_reddit_needs_its_submissions_and_numbers_them_apart(save):
    submission = {"id": "a1", "title": "", "author": "ann", "created_utc": BEGAN}
    comments = [
        {"id": x, "link_id": "t3_a1", "parent_id": y, "author": z, "created_utc": BEGAN + i}
        for i, (x, y, z) in enumerate([("a1", "t3_a1", "[deleted]"), ("b2", "t1_a1", None)], 1)
    ]
    with pytest.raises(UserError, match="Add the submissions"):
        read_events(save(comments))
    with pytest.raises(UserError, match="Add the submissions"):
        read_events(save(comments), columns="cascade=link_id,time=created_utc")
    assert read_events([save(comments), save([submission], "RS")]).parent.tolist() == [-1, 0, 1]


def test_files_of_two_platforms_are_refused(save):
    acts = history(6)
    with pytest.raises(UserError, match="b is no Reddit export"):
        read_events([save(build.reddit(acts), "a"), save(build.firebase(acts), "b")])


def test_a_bad_record_is_named_by_its_line(save):
    records = build.reddit(history(7))
    for change, message in [
        ({"created_utc": "noon"}, "line 9: the time 'noon'"),
        ({"author": {"name": "a"}}, r"line 9: .* `\$.author`"),
    ]:
        with pytest.raises(UserError, match=message):
            read_events(save([*records[:8], records[8] | change, *records[9:]]))


def test_a_mastodon_status_is_one_on_any_server(save):
    acts = history(8)
    files = [save(build.mastodon_timeline(acts, x), f"server{x}") for x in ("", "9")]
    assert counts(files) == expected(acts, _number)


def test_a_context_lacks_the_status_that_was_asked_about(save):
    acts = [Act(n, 1, n - 1 or None, n, BEGAN + n) for n in range(1, 5)]
    context, root = build.mastodon_contexts(acts)
    assert counts(save([context])) == {"1": None}
    asked_second = {"ancestors": [root], "descendants": context["descendants"][1:]}
    assert read_events(save([asked_second])).parent.tolist() == [-1, 0, 1]


def test_an_older_repository_needs_its_start(save):
    acts = [Act(1, 1, None, 1, BEGAN), Act(2, 1, 1, 2, BEGAN + 60), Act(3, 1, 1, 3, BEGAN + 4000)]
    events = build.gh_archive(acts)
    events[0]["payload"]["ref_type"] = "branch"
    start = pd.DataFrame({"cascade": ["1"], "start": [build.iso(acts[0])]})
    assert counts(save(events)) == {"1": None}
    assert counts(save(events), items=start) == {"1": (2, 1)}
    stars = [
        {"starred_at": build.iso(x), "user": {"id": 5} if x.user == 2 else None} for x in acts[1:]
    ]
    with pytest.raises(UserError, match="when its repository was created"):
        counts(save(json.dumps(stars), "1.json"))
    assert counts(save(json.dumps(stars), "1.json"), items=start) == {"1": (2, 1)}


def test_openalex_counts_each_listed_citer_once(save, said):
    dates = {"a": "2010-06-01", "b": "2010-01-01", "c": "2011-03-01", "d": "2014-03-01", "e": None}
    cited = {"a": ["z"], "b": ["a"], "c": ["a", "a", "c", "b"], "d": ["a", "c"], "e": ["a"]}
    works = [
        {"id": x, "publication_date": dates[x], "referenced_works": cited[x], "cited_by_count": 50}
        for x in "abcdec"
    ]
    rows = [x | {"referenced_works": "|".join(x["referenced_works"])} for x in works]
    for text in (lines(works), json.dumps({"meta": {}, "results": works}), as_csv(rows)):
        found = counts(save(text), "2y", "5y")
        assert found == {"a": (2, 1), "b": (2, 0), "c": (1, 1), "d": (1, 0)}
    assert read_events(save(works), counting="paths").sizes.tolist() == [3, 2, 2, 1]
    for part in ("undated papers (1)", "year alone: 1", "cascade's root: 1", "that cited_by_count"):
        assert part in said.text
    with pytest.raises(UserError, match="no referenced_works"):
        read_events(save(pd.DataFrame(works).drop(columns="referenced_works").to_csv()))


def test_opencitations_ages_are_its_timespans(save, said):
    rows = [
        "a,x,2014,P1Y",
        "b,x,2014-06-10,P1Y3M5D",
        "c,x,2015-03,P2Y0M",
        "d,x,2012-12,-P0Y3M",
        "e,x,,",
    ]
    path = save("\n".join(["citing,cited,creation,timespan", *rows]))
    table = cascade_jax.describe_events(path, "2y", "5y")
    assert table.iloc[0].tolist()[2:] == [pd.Timestamp("2013-03-05", tz="UTC"), 3, 1]
    assert "undated citations (1), citations dated before what they cite (1)" in said.text
    with pytest.raises(UserError, match="no time of day"):
        counts(path)
