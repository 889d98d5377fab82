import subprocess
import sys

import pytest

PROGRAM = """
import resource
import numpy as np
from spacy_pu_ner import InputError
from spacy_pu_ner.baselines.teixeira2011.crf import LinearChainCrf

rng = np.random.default_rng(0)
data = rng.integers(99, size=(200, 2), dtype=np.uint64), rng.integers(3, size=200)
starts = np.arange(200) % 5 == 0
train = lambda: LinearChainCrf.train(*data, starts, tag_count=3, iterations=2, l2=1)
expected = train().weights
for limit in [0, 10, *range(100, 400_000, 9_000)]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        print(np.array_equal(train().weights, expected))
    except InputError as error:
        print("TMPDIR" in str(error) and "refused")
"""


def test_a_write_failure_at_any_size_gives_an_error_and_no_crash():
    pytest.importorskip("resource")
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert set(output.split()) == {"refused", "True"}
