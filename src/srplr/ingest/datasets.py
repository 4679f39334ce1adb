"""Public datasets by name, downloaded once and checked against their SHA-256."""

import os
from dataclasses import dataclass
from pathlib import Path

from srplr.errors import DataError

_S3REC = (
    "https://raw.githubusercontent.com/RUCAIBox/CIKM2020-S3Rec/"
    "2a81540ae18615d88ef88227b0c066e5b74781e5/data/"
)
_GROUPLENS = "https://files.grouplens.org/datasets/movielens/"


@dataclass(frozen=True)
class Dataset:
    address: str
    file: str
    sha256: str
    members: tuple[str, ...] = ()  # of an archive: the events, then the items
    encoding: str | None = None  # of the items, if it is not UTF-8


DATASETS = {
    "sports": Dataset(
        _S3REC,
        "Sports_and_Outdoors.txt",
        "2a095e0648872beb9982408958290f5d655db5be2911c3756b5446de9f0b8de2",
    ),
    "toys": Dataset(
        _S3REC,
        "Toys_and_Games.txt",
        "176c680c688d497598c4a89a03b402c0fe78d795e5db335c2e78dd5f2d778a3f",
    ),
    "yelp": Dataset(
        _S3REC, "Yelp.txt", "724b219106b81dd2349027da997334ddb6da9fe2f152ad6e0d97a93170f7caed"
    ),
    "beauty": Dataset(
        _S3REC, "Beauty.txt", "226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8"
    ),
    "lastfm": Dataset(
        _S3REC, "LastFM.txt", "9ded486adb5b0fe9dc761950afa0a9a05e93ff018992e0c52bf11afec529f802"
    ),
    "ml-latest-small": Dataset(
        _GROUPLENS,
        "ml-latest-small.zip",
        "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
        ("ml-latest-small/ratings.csv", "ml-latest-small/movies.csv"),
    ),
    "ml-1m": Dataset(
        _GROUPLENS,
        "ml-1m.zip",
        "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
        ("ml-1m/ratings.dat", "ml-1m/movies.dat"),
        "latin-1",
    ),
}


def fetch(name: str) -> tuple[Path, Path | None]:
    """The paths of a dataset's events and, if it has them, its items."""
    import pooch

    dataset = DATASETS[name]
    cache = Path(os.environ.get("SRPLR_DATA") or pooch.os_cache("srplr")).expanduser()
    members = dataset.members or (dataset.file,)
    paths = [cache / member for member in members]
    if not (dataset.members and all(path.exists() for path in paths)):
        url = dataset.address + dataset.file
        unzip = pooch.Unzip(list(members), extract_dir=".") if dataset.members else None
        try:
            pooch.retrieve(url, f"sha256:{dataset.sha256}", dataset.file, cache, unzip)
        except ValueError:
            raise DataError(f"The download of {url} does not match its checksum.") from None
        except OSError as error:
            raise DataError(
                f"Cannot download {url} ({type(error).__name__}). Put that file in {cache}, "
                "or point SRPLR_DATA at a folder that has it."
            ) from None
    return paths[0], paths[1] if dataset.members else None
