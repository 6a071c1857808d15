import pytest

import jaxrec


def folder(path, files):
    for name, text in files.items():
        (path / name).write_text(text)
    return path


def triples(data):
    entities, relations = data.graph.entities.names, data.graph.relations.names
    return [(entities[h], relations[r], entities[t]) for h, r, t in data.graph.triples]


RIPPLENET = {"ratings_final.txt": "0\t5\t1\n0\t6\t0\n\n1 5 1\r\n", "KG_final.txt": "9\t0\t5\n"}
MOVIELENS = {
    "ratings.csv": "userId,movieId,rating,timestamp\n1,300,4.0,9\n2,7,2.5,9\n",
    "movies.csv": 'movieId,title,genres\n300,"A, The",War|Drama\n7,B,(no genres listed)\n8,C,\n',
    "tags.csv": "userId,movieId,tag,timestamp\n2,7,300,1\n9,7,Sad,1\n1,7,,1\n",
    "links.csv": "movieId,imdbId,tmdbId\n7,01,2\n",
}
HETREC = {
    "user_artists.dat": "userID\tartistID\tweight\n2\t51\t13883\n2\t52\t1\n",
    "artists.dat": 'id\tname\turl\n51\t"Weird Al" Y\tx\n52\tB\ty\n',
    "kg.txt": "52\tmusic.artist.origin\t99\r\n",
    "item_index2entity_id.txt": "51\t52\r\n",
}


def test_ripplenets_sampled_negatives_are_no_events(tmp_path):
    data = jaxrec.load_data(folder(tmp_path, RIPPLENET))
    assert (data.items.names, data.interactions.item.tolist()) == (["5", "6"], [0, 0])
    assert data.negatives.tolist() == [[0, 1]] and data.interactions.rating is None
    assert triples(data) == [("9", "0", "5")] and data.summary()["items_outside_graph"] == 1


def test_an_empty_ripplenet_file_has_no_events(tmp_path):
    data = jaxrec.load_data(folder(tmp_path, {"ratings_final.txt": ""}))
    assert data.summary()["interactions"] == 0


def test_movielens_genres_and_tags_make_its_graph(tmp_path):
    data = jaxrec.load_data(folder(tmp_path, MOVIELENS))
    tails = ["genre: War", "genre: Drama", "tag: 300", "tag: sad"]
    assert [tail for *_, tail in triples(data)] == tails
    assert data.graph.author.tolist() == [-1, -1, 1, -1]
    assert data.attributes.names == ["Drama", "War"] and data.titles == ["A, The", "B", "C"]
    assert data.summary()["items_outside_graph"] == 1
    assert data.not_read["the folder"] == ("links.csv",)


def test_movielens_tables_may_spell_an_id_as_a_float(tmp_path):
    data = jaxrec.load_data(
        folder(tmp_path, MOVIELENS | {"tags.csv": "user,item,tag\n1.0,7.0,B\n"})
    )
    assert triples(data)[-1] == ("7", "tag", "tag: b") and data.graph.author[-1] == 0


@pytest.mark.parametrize(
    ("ratings_name", "separator", "movies_name", "movies"),
    [
        ("u.data", "\t", "u.item", "7|Léon (1994)|01-Jan-1994||url|0|1|0|0|0|0|1" + "|0" * 12),
        ("ratings.dat", "::", "movies.dat", "7::Léon (1994)::Action|Crime"),
    ],
)
def test_classic_movielens_needs_no_flag(tmp_path, ratings_name, separator, movies_name, movies):
    ratings = "1 7 4 978300760\n1 9 2 978300000\n".replace(" ", separator)
    (tmp_path / ratings_name).write_text(ratings)
    (tmp_path / movies_name).write_bytes(f"{movies}\n".encode("latin-1"))
    data = jaxrec.load_data(tmp_path)
    assert (data.titles, data.attributes.names) == (["Léon (1994)", "9"], ["Action", "Crime"])
    assert (data.interactions.item.tolist(), data.interactions.rating.tolist()) == ([1, 0], [2, 4])


def test_hetrec_artists_reach_the_graph_only_by_their_links(tmp_path):
    data = jaxrec.load_data(folder(tmp_path, HETREC))
    assert data.titles == ['"Weird Al" Y', "B"] and data.interactions.rating is None
    assert data.graph.item_entity.tolist() == [0, -1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (RIPPLENET | {"ratings_final.txt": "0 5 1\n0 6 4\n"}, "row 2.*not a label of 0 or 1"),
        (RIPPLENET | {"KG_final.txt": "9 0 5\n9 0\n"}, "line 2: expected 3 columns"),
        (RIPPLENET | {"ratings_final.txt": "0 4.250 1\n"}, "line 1: expected 3 columns"),
        (
            {
                "opendialkg.csv": "Messages\n[]\n",
                "opendialkg_triples.txt": '"a"\t"written_by"\t"b"',
            },
            "no triple with the relation",
        ),
        (RIPPLENET | {"interactions.csv": "user,item\n"}, "of different layouts"),
        ({k: v for k, v in HETREC.items() if "index" not in k}, "needs item_index2entity_id"),
    ],
)
def test_a_broken_layout_names_the_cause(tmp_path, files, message):
    with pytest.raises(jaxrec.InputError, match=message):
        jaxrec.load_data(folder(tmp_path, files))


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("book-crossing", [17_860, 14_967, 69_873, 151_500, 0]),
        ("movielens-small", [610, 9_742, 100_836, 25_733, 33]),
        ("hetrec-lastfm", [1_892, 17_632, 92_834, 15_518, 13_786]),
    ],
)
def test_the_published_datasets(real_data, name, counts):
    summary = jaxrec.load_data(real_data / name).summary()
    kinds = ("users", "items", "interactions", "triples", "items_outside_graph")
    assert [summary[kind] for kind in kinds] == counts
