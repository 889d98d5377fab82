from threading import Barrier

import pytest
import torch
from threadpoolctl import ThreadpoolController

from spacy_pu_ner.models.threads import limit_threads, map_in_threads


@pytest.fixture(autouse=True)
def _two_threads():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(thread_count)


def test_tasks_run_concurrently_on_single_threaded_workers():
    barrier = Barrier(2, timeout=60)

    def run_task(index):
        barrier.wait()
        return index, torch.get_num_threads()

    expected = [(index, 1) for index in range(4)]
    assert map_in_threads(run_task, range(4)) == expected
    with limit_threads():
        assert map_in_threads(run_task, range(4)) == expected
    assert torch.get_num_threads() == 2


def test_thread_counts_are_restored_after_an_error():
    blas = ThreadpoolController().select(user_api="blas")
    with blas.limit(limits=2):
        with pytest.raises(ZeroDivisionError), limit_threads():
            assert torch.get_num_threads() == 1
            assert all(library["num_threads"] == 1 for library in blas.info())
            map_in_threads(lambda divisor: 1 / divisor, [1, 0])
        assert torch.get_num_threads() == 2
        assert all(library["num_threads"] == 2 for library in blas.info())
