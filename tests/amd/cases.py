"""Which archs, variants and types the tests go through."""

from functools import cache

from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space

SPACE = load_space("qmatmul")
TYPES = SPACE.axes[SPACE.axis_names.index("type")].values
# Each arch as a card names it, and the type that is compiled for it. Tests that agree on both share binaries.
CARDS = {
    "gfx900:xnack-": "q6_K",
    "gfx906:sramecc+:xnack-": "iq2_xs",
    "gfx908:sramecc+:xnack-": "q5_K",
    "gfx90a:sramecc+:xnack-": "iq4_nl",
    "gfx942:sramecc+:xnack-": "q4_K",
    "gfx950:sramecc+:xnack-": "nvfp4",
    "gfx1030": "q3_K",
    "gfx1100": "q2_K",
    "gfx1151": "iq2_s",
    "gfx1201": "q8_0",
    "gfx1250": "q5_0",
}
ARCHS = [card.partition(":")[0] for card in CARDS]
# Between them they admit every variant, with the widest mat-vec.
BATCHES = "n=8,40"


@cache
def variants_on(arch):
    conditions = Conditions(SPACE, arch_facts(arch.partition(":")[0]), {})
    return {each.name: each for each in SPACE.variants if conditions.suits_arch(each)}
