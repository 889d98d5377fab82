"""Independent random streams, so that removing one step does not reseed the others."""

from zlib import crc32

from numpy.random import Generator, SeedSequence, default_rng
from thinc.api import fix_random_seed


def derive_rng(rng: Generator, name: str) -> Generator:
    """A generator that depends only on `name` and the seed of `rng`, which is not advanced."""
    state = rng.bit_generator.seed_seq.generate_state(4).tolist()
    return default_rng(SeedSequence(state, spawn_key=[crc32(name.encode())]))


def draw_seed(rng: Generator) -> int:
    """An integer seed for a library that takes no `Generator`."""
    return int(rng.integers(2**32))


def seed_frameworks(rng: Generator) -> None:
    """Seed the global generators, which torch and Thinc use for initial weights and dropout."""
    fix_random_seed(draw_seed(rng))
