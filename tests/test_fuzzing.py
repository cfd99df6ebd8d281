import pytest
from fuzzing import TARGETS, fuzz

COUNTS = {"xplane, native": 5000, "formula": 2000, "HLO text": 150, "Mosaic body": 100}
COUNTS["xplane, sampler and SQL"] = 20


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_input_is_read_or_refused(name):
    if name.startswith("xplane"):
        pytest.importorskip("tpuperf_gap.ingest.timeline._decoder", reason="no C compiler")
    outcomes = fuzz(name, COUNTS.get(name, 400))
    # The bundles' reader skips what it does not know, so it has next to nothing to refuse.
    assert outcomes["read"] and (outcomes["refused"] or name == "LLO bundles")
