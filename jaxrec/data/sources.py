"""The datasets that have a name: where their files are, and on what terms."""

from typing import NamedTuple


class File(NamedTuple):
    """A download, its SHA-256 if that is known, and the `members` to take if it is a zip."""

    url: str
    sha256: str | None = None
    members: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


class Source(NamedTuple):
    files: tuple[File, ...]
    licence: str
    citation: str


_GITHUB = "https://raw.githubusercontent.com"
_S3REC = f"{_GITHUB}/RUCAIBox/CIKM2020-S3Rec/2a81540ae18615d88ef88227b0c066e5b74781e5/data"
_BOOKS = f"{_GITHUB}/CCIIPLab/MCCLK/4b0d2843b73adbe816a7a5bb1788b4f4bcd777f4/data/book"
_KGSF = f"{_GITHUB}/Lancelot39/KGSF/a10c02cf31dd70d55e972c9ad046df16886f88e1/data"
_OPENDIALKG = f"{_GITHUB}/facebookresearch/opendialkg/e596daeaf599028aba82c71a488f7abce3099d80/data"
_HETREC = (
    f"{_GITHUB}/teg-lad/CA4015-LastFM-Recommender/040fda322687e68eb14969f16a39e48e3acf06b6"
    "/hetrec2011-lastfm-2k"
)
_KGCN = f"{_GITHUB}/hwwang55/KGCN/2363ca2ddc66a79860629b2e0ec6ad23c57697c8/data/music"
_INSTRUMENTS = (
    f"{_GITHUB}/zyni2001/Anomaly-detection-LLM/79081d9bdb1acbf94ff191bcf94ac13fd9f2b360/Data"
)
_SNAP = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"

_AMAZON_TERMS = "for research, with a request to cite; no formal licence"
_AMAZON = "McAuley, Targett, Shi and van den Hengel, SIGIR 2015; He and McAuley, WWW 2016"
_LASTFM_TERMS = "non-commercial use only, with credit to https://www.last.fm"
_LASTFM = "Cantador, Brusilovsky and Kuflik, HetRec 2011"


def _amazon(category: str, folder: str = _SNAP, sha256: str | None = None) -> Source:
    return Source((File(f"{folder}/reviews_{category}_5.json.gz", sha256),), _AMAZON_TERMS, _AMAZON)


def _movielens(name: str, sha256: str) -> Source:
    url = f"https://files.grouplens.org/datasets/movielens/{name}.zip"
    return Source(
        (File(url, sha256, ("ratings.csv", "movies.csv", "tags.csv")),),
        "for research, with acknowledgement; no commercial use without GroupLens's permission",
        'Harper and Konstan, "The MovieLens Datasets: History and Context", ACM TiiS 2015',
    )


SOURCES = {
    "beauty": Source(
        (
            File(
                f"{_S3REC}/Beauty.txt",
                "226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8",
            ),
            File(
                f"{_S3REC}/Beauty_item2attributes.json",
                "129e40f67486f6877eff0f5318cfa8530ee8ac23d8b0d1de04e1bb7a2ba0b2d4",
            ),
        ),
        _AMAZON_TERMS,
        f'Zhou et al., "S3-Rec", CIKM 2020; {_AMAZON}',
    ),
    "lastfm": Source(
        (
            File(
                f"{_S3REC}/LastFM.txt",
                "9ded486adb5b0fe9dc761950afa0a9a05e93ff018992e0c52bf11afec529f802",
            ),
            File(
                f"{_S3REC}/LastFM_item2attributes.json",
                "a4ccd678dc9ff6d43fe5073f491db5c9b02eb98dfa4f8c0382913a784be217ef",
            ),
        ),
        _LASTFM_TERMS,
        f'Zhou et al., "S3-Rec", CIKM 2020; {_LASTFM}',
    ),
    "redial": Source(
        (
            File(
                "https://github.com/ReDialData/website/raw/data/redial_dataset.zip",
                "b48756681ec6f84e0af36979c5e9baa21ea8d9e7036b8764ea9b787bb0baf69b",
                ("train_data.jsonl", "test_data.jsonl", "movies_with_mentions.csv"),
            ),
            File(
                f"{_KGSF}/subkg.pkl",
                "843aebff87af71a595789bc4d25929a8f584299644d93f3bb6fe40cacaaca72b",
            ),
            File(
                f"{_KGSF}/entity2entityId.pkl",
                "ec3ac62ad968a130bc902747ca505f63c142e417b5205887be80955a16163483",
            ),
            File(
                f"{_KGSF}/id2entity.pkl",
                "415231d92dfdd4692f16812d7c4fcb58fea880291a3c952ec1f55f8e50cf07b9",
            ),
        ),
        "CC BY 4.0; the graph is from DBpedia, CC BY-SA 3.0",
        'Li et al., "Towards Deep Conversational Recommendations", NeurIPS 2018; the graph: '
        "Chen et al., KBRD, EMNLP 2019, and Zhou et al., KGSF, KDD 2020",
    ),
    "opendialkg": Source(
        (File(f"{_OPENDIALKG}/opendialkg.csv"), File(f"{_OPENDIALKG}/opendialkg_triples.txt")),
        "CC BY-NC 4.0: non-commercial use only",
        'Moon, Shah, Kumar and Subba, "OpenDialKG", ACL 2019',
    ),
    "book-crossing": Source(
        (
            File(
                f"{_BOOKS}/ratings_final.npy",
                "d223b814c1a2c313eb030767d8b828ffad6f6341111b1911e485e008885071ba",
            ),
            File(
                f"{_BOOKS}/kg_final.txt",
                "60a4a2c2e6f101fbbd5763c72be3ed4f565498e7f6c8660eb19fe598dc7158b2",
            ),
        ),
        "for research, with acknowledgement; the graph is an extract of Microsoft Satori",
        'Ziegler, McNee, Konstan and Lausen, WWW 2005; Wang et al., "RippleNet", CIKM 2018; '
        "Zou et al., SIGIR 2022",
    ),
    "hetrec-lastfm": Source(
        (
            File(
                f"{_HETREC}/user_artists.dat",
                "254272fa721c3935e8be286d28c051b206844307128698ab4eaa41d483379416",
            ),
            File(
                f"{_HETREC}/artists.dat",
                "c173881362c6b28551368fecb3c0be5a6a30a6cd859e1f5775413dfe46d48648",
            ),
            File(
                f"{_KGCN}/kg.txt",
                "f62bbc8f717c9f68e66dff6faeaa71025092acc11a0f1b4878b953eb05f946a9",
            ),
            File(
                f"{_KGCN}/item_index2entity_id.txt",
                "f9693bdde538f755d09b9931b0be662a98965e538658a00c2050912c0adf487b",
            ),
        ),
        _LASTFM_TERMS,
        f"{_LASTFM}; the graph: Wang, Zhao, Xie, Li and Guo, KGCN, WWW 2019",
    ),
    "movielens-small": _movielens(
        "ml-latest-small", "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436"
    ),
    "movielens-20m": _movielens(
        "ml-20m", "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3"
    ),
    "amazon-instruments": _amazon(
        "Musical_Instruments",
        _INSTRUMENTS,
        "03f9cc27ae13a454cb4ea6cb620fb10546cc1194ef921441d1c5f34addff2748",
    ),
    "amazon-office": _amazon("Office_Products"),
    "amazon-grocery": _amazon("Grocery_and_Gourmet_Food"),
    "amazon-video-games": _amazon("Video_Games"),
    "amazon-sports": _amazon("Sports_and_Outdoors"),
}
