import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxrec.training.packing import pack


@given(st.lists(st.integers(1, 8), min_size=1, max_size=40))
def test_sequences_neither_overlap_nor_leave_their_row(lengths):
    starts, rows = pack(np.array(lengths), 8)
    cells = [start + i for start, n in zip(starts, lengths, strict=True) for i in range(n)]
    assert len(set(cells)) == len(cells)
    assert max(cells) // 8 == rows - 1
    assert (starts % 8 + lengths <= 8).all()


def test_short_histories_fill_their_rows():
    lengths = np.minimum(2 + np.random.default_rng(0).geometric(0.2, 5000), 50)
    assert lengths.sum() / (64 * pack(lengths, 64)[1]) > 0.97
