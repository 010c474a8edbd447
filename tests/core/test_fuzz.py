"""The fuzzer's targets on their seeds, on seeded damage to those, and on what it has found."""

import pytest

from fuzz.targets import TARGETS
from steepest._io.models.codec import Decoder

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_read_or_refused(name, rng, tmp_path):
    target, seeds = TARGETS[name]
    seeds = seeds()
    for trial in range(300):
        data = bytearray(seeds[trial % len(seeds)])
        place = rng.integers(1, len(data))
        data[place : place + trial % 3] = rng.choice(
            [b"9", b"-1", b" ", b"\xff", b"\n", b"", b"1e400"]
        ).item()
        assert target(bytes(data), tmp_path) is None


@pytest.mark.parametrize("tag", ["type", "dtype"])
def test_a_type_that_numpy_would_parse_as_python_is_refused(tag):
    with pytest.raises(ValueError, match="no type of number"):
        Decoder({}).decode({tag: ",f8"})
