"""What an analyst would write in place of our commands, for a window of 1 h and a horizon of 24 h.

python -m benchmarks.peers duckdb EVENTS OUTPUT
python -m benchmarks.peers train EVENTS MODEL
python -m benchmarks.peers predict EVENTS MODEL OUTPUT

The events are `cascade,user,parent,time,followers` in Unix seconds. Nothing checks them.
"""

import sys

lazy import duckdb
lazy import lightgbm
lazy import numpy as np
lazy import pandas as pd

WINDOW, HORIZON = 3600, 86400


def count(events, output):
    duckdb.sql(f"""
        copy (
            with people as (select cascade, "user", min(time) as time from '{events}' group by all),
            starts as (select cascade, min(time) as start from people group by all)
            select cascade, start,
                count(*) filter (time < start + {WINDOW}) as observed,
                count(*) filter (time >= start + {WINDOW} and time < start + {HORIZON}) as growth
            from people join starts using (cascade) group by all
        ) to '{output}'
    """)


def features(path):
    """Timing, shape, followers, the clock, and the author's and participants' earlier activity."""
    rows = pd.read_csv(path, engine="pyarrow").sort_values("time")
    rows = rows.drop_duplicates(["cascade", "user"], ignore_index=True)
    rows["age"] = rows.time - rows.groupby("cascade").time.transform("min")
    rows["earlier"] = rows.groupby("user").cumcount()
    roots = rows.drop_duplicates("cascade").set_index("cascade")
    seen = rows[rows.age < WINDOW]
    seen = seen.assign(direct=seen.parent == seen.cascade.map(roots.user))
    table = seen.groupby("cascade").agg(
        size=("age", "size"),
        median_age=("age", "median"),
        last_age=("age", "max"),
        direct=("direct", "mean"),
        parents=("parent", "nunique"),
        followers=("followers", "sum"),
        most_followers=("followers", "max"),
        earlier=("earlier", "mean"),
    )
    by_bin = seen.groupby(["cascade", seen.age * 8 // WINDOW]).size().unstack(fill_value=0)
    table = table.join(by_bin.add_prefix("bin")).loc[roots.index]
    table["hour"], table["weekday"] = roots.time // 3600 % 24, roots.time // 86400 % 7
    table["root_followers"], table["posts"] = roots.followers, roots.groupby("user").cumcount()
    table["mean_size"] = (table["size"].groupby(roots.user).cumsum() - table["size"]) / table.posts
    growth = rows[rows.age < HORIZON].groupby("cascade").size().loc[roots.index] - table["size"]
    return table, np.log2(growth + 1), roots.time + HORIZON <= rows.time.max()


def train(events, model):
    table, target, complete = features(events)
    table, target, cut = table[complete], target[complete], int(0.85 * complete.sum())
    settings = {"learning_rate": 0.05, "verbose": -1}
    trial = lightgbm.train(
        settings,
        lightgbm.Dataset(table[:cut], target[:cut]),
        2000,
        valid_sets=[lightgbm.Dataset(table[cut:], target[cut:])],
        callbacks=[lightgbm.early_stopping(50)],
    )
    lightgbm.train(settings, lightgbm.Dataset(table, target), trial.best_iteration).save_model(
        model
    )


def predict(events, model, output):
    table = features(events)[0]
    growth = np.exp2(lightgbm.Booster(model_file=model).predict(table)) - 1
    table[["size"]].assign(growth=growth).to_csv(output)


if __name__ == "__main__":
    {"duckdb": count, "train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
