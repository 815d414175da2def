"""The reader fuzzer's quick mode. CONTRIBUTING.md gives the long one."""

from collections import Counter

import pytest

from tests.fuzz.readers import FORMATS, Reached, run_case


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_is_refused_or_runs(format, tmp_path):
    reached = Counter(run_case(format, seed, tmp_path) for seed in range(30))
    assert min(reached[Reached.NOTHING], reached[Reached.CALLED]) >= 2  # the damage is neither none nor total
