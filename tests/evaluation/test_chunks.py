import threading

import numpy as np
import pytest

from jaxrec.data.ragged import Ragged
from jaxrec.evaluation.chunks import Filters, fetched
from jaxrec.training.devices import on_cpu


@pytest.mark.parametrize("count", [0, 1, 2, 20])
def test_each_chunk_is_fetched_once_and_in_order(count):
    assert list(fetched(np.square, iter(range(count)))) == [n**2 for n in range(count)]


def test_a_slow_chunk_keeps_its_place_and_an_error_reaches_the_caller():
    overtaken = threading.Event()

    def work(number):
        if number == 1 and on_cpu():
            assert overtaken.wait(60)
        if number == 2:
            overtaken.set()
        return 6 // (4 - number)

    found = fetched(work, range(9))
    assert [next(found) for _ in range(3)] == [1, 2, 3]
    with pytest.raises(ZeroDivisionError):
        list(found)


def test_filters_equal_set_operations_on_short_long_and_shared_lists():
    values = np.random.default_rng(0).integers(5000, size=6000)
    barred = Ragged(values, np.array([0, 0, 0, 10, 7]), np.array([3000, 3000, 2000, 20, 7]))
    candidates = Ragged(values, np.array([0, 2500, 1990, 0, 0]), np.array([0, 6000, 2010, 4000, 0]))
    restricted = np.array([False, True, True, True, True])
    allowed = Filters([barred], candidates, restricted).allowed(slice(0, 8), 5000)
    for row in range(5):
        expected = set(candidates.row(row) if restricted[row] else range(5000))
        assert set(np.flatnonzero(allowed[row])) == expected - set(barred.row(row))
