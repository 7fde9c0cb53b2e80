"""The tier rule. It is decided here and nowhere else, never by a language model."""

from typing import NamedTuple

from .terms import Basis, Layer, Tier

_BY_BASIS = {
    Basis.SOURCE: Tier.STOP,
    Basis.PRODUCTION: Tier.PAUSE,
    Basis.RECONCILIATION: Tier.PAUSE,
    Basis.TEMPORAL: Tier.PAUSE,
    Basis.HUMAN: Tier.GO,
}
_BY_LAYER = {Layer.BRONZE: Tier.GO, Layer.SILVER: Tier.PAUSE, Layer.GOLD: Tier.STOP}


class TierRuling(NamedTuple):
    """A failure's tier, and in words the rule that gave it."""

    tier: Tier
    rule: str


ERRORED_TEST = TierRuling(Tier.PAUSE, "a test that errors")
STALE_SOURCE = TierRuling(Tier.PAUSE, "a stale source")
NO_RESULTS = TierRuling(Tier.STOP, "a run that could not build gold")


def tier_of_test(
    stated: Tier | None, basis: Basis, layer: Layer, *, warned: bool = False, skipped_models: bool = False
) -> TierRuling:
    if stated:
        return TierRuling(stated, "tier stated on the test")
    if basis is Basis.ABSOLUTE:
        tier, rule = _BY_LAYER[layer], f"absolute check in {layer}"
    else:
        tier, rule = _BY_BASIS[basis], f"{basis} check"
    if warned and tier is Tier.STOP:
        return TierRuling(Tier.PAUSE, f"{rule}, but dbt only warned")
    if skipped_models and tier is Tier.GO:
        return TierRuling(Tier.PAUSE, f"{rule}, but dbt skipped models for it")
    return TierRuling(tier, rule)


def tier_of_build(*, reaches_gold: bool, unit_test: bool = False) -> TierRuling:
    what = "failed unit test" if unit_test else "failed build"
    if reaches_gold:
        return TierRuling(Tier.STOP, f"{what} that is or feeds gold")
    return TierRuling(Tier.PAUSE, f"{what} that does not feed gold")
