import pytest

from jaxrec import InputError, load_data


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "Toys.txt").write_text("1 10 2 3\n\n2 3 10\n")
    (tmp_path / "Toys_sample.txt").write_text("1 7 8\n")
    (tmp_path / "Toys_item2attributes.json").write_text('{"10": [5, 5, 6], "2": [6], "4": []}')
    return tmp_path


def test_the_first_number_is_the_user_and_attributes_are_distinct(folder):
    data = load_data(folder)
    assert [data.items.names[i] for i in data.interactions.item] == ["10", "2", "3", "3", "10"]
    assert data.items.names == ["10", "2", "3", "4"]
    assert data.item_attributes.lengths.tolist() == [2, 1, 0, 0]
    assert load_data(folder / "Toys.txt").fingerprint() == data.fingerprint()


def test_a_line_that_is_not_numbers_is_refused(folder):
    (folder / "Toys.txt").write_text("1 10 2\n2,3,10\n")
    with pytest.raises(InputError, match=r"Toys\.txt, line 2"):
        load_data(folder)


@pytest.mark.parametrize(
    ("name", "counts"),
    [("lastfm", (1090, 3646, 52551, 388)), ("beauty", (22363, 12101, 198502, 637))],
)
def test_the_published_datasets_have_their_published_sizes(real_data, name, counts):
    summary = load_data(real_data / name).summary()
    assert tuple(summary[k] for k in ("users", "items", "interactions", "attributes")) == counts
