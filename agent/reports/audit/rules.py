"""The rubrics, as data."""

from collections.abc import Callable
from dataclasses import dataclass

from ....lineage.dbt.project import Node
from ....matrix.terms import Layer
from . import bronze, credentials, gold, silver
from . import determinism as twice
from . import house_rules as house
from . import test_rules as tested
from . import warehouse_checks as counts
from .context import Scene
from .verdicts import Status, Verdict


@dataclass(frozen=True)
class Each:
    """Judges each node that it covers. None from the judge means that the rule has nothing to say of it."""

    covers: Callable[[Scene, Node], bool]
    judge: Callable[[Scene, Node], Verdict | None]


@dataclass(frozen=True)
class Rule:
    id: str
    words: str
    mend: str
    judge: Each | Callable[[Scene], list[Verdict]]
    # Whether it needs the warehouse.
    asks: bool = False

    @property
    def layer(self) -> str:
        return self.id.partition(".")[0]

    def is_on(self, scene: Scene) -> bool:
        """A house rule is turned on by the setting of its name."""
        return self.layer != "house" or bool(getattr(scene.settings, self.id.partition(".")[2]))


def _model(_: Scene, node: Node) -> bool:
    return node.kind == "model"


def _bronze(scene: Scene, node: Node) -> bool:
    return scene.layer(node) is Layer.BRONZE


def _manual(_: Scene) -> list[Verdict]:
    return [Verdict(Status.MANUAL)]


_silver, _gold = Scene.is_silver, Scene.is_gold
_GRAIN = "The description states the grain.", "Start its description with `One row per ...`."
_KEY = "The key has unique and not_null tests.", "Add both tests to the key in the model's YAML."
_MOVE = "Move this to an intermediate model (int_, or an intermediate folder)."
SPOT_CHECK = "silver.spot_check"

RULES = (
    Rule(
        "bronze.registered_sources",
        "Every table that a model reads is registered with dbt.",
        "Declare it as a source, and read it with source() or ref().",
        Each(_model, bronze.registered_sources),
    ),
    Rule(
        "bronze.no_credentials",
        "No credential is written in config.",
        "Read it with env_var('DBT_ENV_SECRET_...'), and change it if it was ever committed.",
        credentials.no_credentials,
    ),
    Rule(
        "bronze.extraction",
        "The extractor's config validates, and its load strategy and file paths suit the source.",
        "Check this in the extraction tool.",
        _manual,
    ),
    Rule(
        "bronze.fidelity",
        "Bronze has the source's columns and values, unaltered, and its record key is documented.",
        "Compare an extract with its bronze table: headers, column count, leading zeros, long ids.",
        _manual,
    ),
    Rule(
        "silver.one_source", "A silver model reads one bronze table.", _MOVE, Each(_silver, silver.one_source)
    ),
    Rule("silver.no_join", "A silver model joins nothing.", _MOVE, Each(_silver, silver.no_join)),
    Rule(
        "silver.no_filter",
        "A silver model drops no rows but duplicates.",
        "Keep the rows, with a flag if need be, and filter them downstream.",
        Each(_silver, silver.no_filter),
    ),
    Rule(
        "silver.no_aggregation",
        "A silver model keeps the grain of bronze.",
        _MOVE,
        Each(_silver, silver.no_aggregation),
    ),
    Rule(
        "silver.explicit_casts",
        "Text becomes a number, a date or a flag by an explicit cast.",
        "Write cast(column as type).",
        Each(_silver, silver.explicit_casts),
    ),
    Rule(
        "silver.row_counts",
        "A silver model has as many rows as bronze, after its dedup.",
        "Build it again; if the counts still differ, find the filter or the join.",
        Each(_silver, counts.row_counts),
        asks=True,
    ),
    Rule(
        "silver.dedup",
        "The dedup suits the source: by record key for events, the latest batch for current state.",
        "Check the key and the order against how the source is loaded.",
        Each(_silver, silver.dedup),
    ),
    Rule("silver.grain", *_GRAIN, Each(_silver, tested.grain)),
    Rule("silver.key_tests", *_KEY, Each(_silver, tested.key_tests)),
    Rule(
        "silver.foreign_keys",
        "Each column with a relationships test has a not_null test.",
        "Add not_null, or waive this for a key that is optional.",
        Each(_silver, tested.foreign_keys),
    ),
    Rule(
        SPOT_CHECK,
        "Rows, distinct keys and nulls look right in three date ranges.",
        "`--format markdown` fills in the figures for you to judge.",
        Each(_silver, lambda *_: Verdict(Status.MANUAL)),
        asks=True,
    ),
    Rule(
        "gold.materialization",
        "Facts, dimensions and aggregates are stored; reports are views.",
        "Change `materialized` or the prefix, or set audit.materializations.",
        Each(_gold, gold.materialization),
    ),
    Rule(
        "gold.reads",
        "Facts read silver, aggregates read facts, and reports read aggregates or facts.",
        "Bring the columns in through the layer that it may read.",
        Each(_gold, gold.reads),
    ),
    Rule("gold.grain", *_GRAIN, Each(_gold, tested.grain)),
    Rule("gold.key_tests", *_KEY, Each(_gold, tested.key_tests)),
    Rule(
        "gold.reference",
        "A test compares the model with a source, a legacy report or a ledger.",
        "Start one with `mac-agent init-matrix MODEL`.",
        Each(_gold, gold.reference),
    ),
    Rule(
        "gold.tests_pass",
        "The model's tests passed in the last run.",
        "`mac-agent triage` finds the cause.",
        Each(_gold, tested.tests_pass),
    ),
    Rule(
        "end_to_end.same_rows",
        "Building twice on fixtures gives the same rows.",
        "Give an incremental model a unique_key, order every pick, and store no clock or random value.",
        Each(_model, twice.same_rows),
    ),
    Rule(
        "end_to_end.tests_pass",
        "Every test from bronze to gold passed in the last run.",
        "`mac-agent triage` finds the cause.",
        tested.suite_passes,
    ),
    Rule(
        "end_to_end.trace",
        "One record has been followed through every layer.",
        "Run `mac-agent trace MODEL KEY=VALUE`.",
        _manual,
    ),
    Rule(
        "end_to_end.reload",
        "Loading the same date again adds no rows to gold.",
        "Run the load twice in the orchestrator, and count.",
        _manual,
    ),
    Rule(
        "house.metadata_columns",
        "A bronze table has the metadata columns.",
        "Add them in the loader.",
        Each(_bronze, house.metadata_columns),
    ),
    Rule(
        "house.text_bronze",
        "Every bronze column is text.",
        "Load it as text, and cast it in silver.",
        Each(_bronze, house.text_bronze),
    ),
    Rule(
        "house.naming",
        "Bronze is source_object, silver has no prefix, gold has one, and each has its folder.",
        "Rename or move it.",
        Each(lambda *_: True, house.naming),
    ),
    Rule(
        "house.roster_filter",
        "Facts and aggregates keep only the people on the roster.",
        "Join the roster, and filter on its flag.",
        Each(_gold, house.roster_filter),
    ),
    Rule(
        "house.replaces",
        "A gold model names the legacy view that it replaces.",
        "Add meta.replaces in the model's YAML.",
        Each(_gold, house.replaces),
    ),
)
