"""What Shang et al. (2021) report, and whether a config is one of their protocols."""

import dataclasses
from collections.abc import Mapping

from cascade_jax import settings
from cascade_jax.config import Config, flatten
from cascade_jax.data.events import Events
from cascade_jax.data.tabular import units

# These say where the data is, or how it is looked at, and not which protocol it follows.
_FREE_FIELDS = ("data.path", "data.window", "data.global_graph", "data.simulation")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Published:
    """One of the paper's data sets.

    Attributes:
        config: The name of its packaged config.
        source_cascades: How many the whole source has, which tells it from an extract.
        values: For each statistic, and each model's MSLE, a value at each of `windows`.
        caveat: What a reader must know before comparing.
    """

    title: str
    config: str
    source_cascades: int
    windows: tuple[str, ...]
    values: Mapping[str, tuple[float, ...]]
    caveat: str

    def covers(self, events: Events) -> bool:
        """Whether these are the whole source, to within 1%."""
        return abs(len(events) / self.source_cascades - 1) < 0.01

    def at(self, window: float, unit_seconds: float | None) -> dict[str, float]:
        """The values for a window in the data's unit; none if the paper did not use it."""
        for column, theirs in enumerate(self.windows):
            if units.parse_duration(theirs, unit_seconds) == window:
                return {name: row[column] for name, row in self.values.items()}
        return {}


WEIBO = Published(
    title="Weibo",
    config="weibo",
    source_cascades=119_313,
    windows=("1h", "2h", "3h"),
    values={
        "cascades": (51_287, 61_448, 66_798),
        "nodes": (1_740_500, 2_190_604, 2_431_607),
        "edges": (3_404_975, 4_454_060, 5_028_177),
        "mean_size": (66.39, 72.49, 75.27),
        "deepcas": (2.958, 2.689, 2.647),
        "deephawkes": (2.441, 2.287, 2.252),
        "cascn": (2.242, 2.036, 1.910),
        "vgraph_mean": (2.379, 2.286, 2.207),
        "vgraph": (2.360, 2.231, 2.164),
        "vtemporal": (2.011, 1.843, 1.798),
        "sage_lstm": (1.931, 1.813, 1.770),
    },
    caveat="The paper gives neither its hours of publication nor its split, so both are "
    "reconstructed, and its cascades are not exactly these.",
)
HEPPH = Published(
    title="HEP-PH",
    config="hepph",
    source_cascades=31_928,
    windows=("3y", "5y", "7y"),
    values={
        "cascades": (9_409, 10_629, 10_983),
        "nodes": (25_973, 27_566, 28_051),
        "edges": (189_590, 255_159, 284_016),
        "mean_size": (20.15, 24.01, 25.86),
        "deepcas": (1.765, 1.538, 1.462),
        "deephawkes": (1.581, 1.470, 1.233),
        "cascn": (1.353, 1.164, 0.851),
        "sage_lstm": (1.251, 1.147, 0.673),
    },
    caveat="The paper gives no recipe, so this one is reconstructed from its counts. It mostly "
    "measures how near a paper is to the end of the data: late papers have no time left to grow, "
    "and user embeddings give the date away. Read each score beside the constant's.",
)


def matching(config: Config) -> Published | None:
    """The paper's data set, if `config.data` reads, filters and splits as its config does."""
    for published in (HEPPH, WEIBO):
        if config.data.name == published.config:
            ours, theirs = flatten(config), flatten(settings.read(published.config))
            fields = [x for x in theirs if x.startswith("data.") and not x.startswith(_FREE_FIELDS)]
            if all(ours[x] == theirs[x] for x in fields):
                return published
    return None
