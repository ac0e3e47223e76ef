"""Named benchmarks and their official downloads."""

import logging
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..storage import Home, InputError
from ..storage.downloads import Download, DownloadError
from ..storage.files import StrPath, atomic_write, iter_input_files
from .hub_mirrors import HUB_MIRRORS

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Benchmark:
    """A benchmark split that can be downloaded.

    Attributes:
        download: The official file.
        members: For an archive, the members to extract: the questions, then any labels file.
        question_limit: If set, only the first `size` questions belong to the benchmark.
        mirror: A fallback with the same questions, as one table.
    """

    download: Download
    members: tuple[str, ...] = ()
    question_limit: int | None = None
    mirror: Download | None = None

    def fetch(self, home: Home) -> Path:
        """Return the path of the questions in `home`. Raises DownloadError if no source gives a valid file."""
        if not self.mirror:
            return self._fetch_official(home)
        # Keep using a cached mirror, so that runs are reproducible and work offline.
        if self.mirror.get_path(home.downloads).exists() and not self.download.get_path(home.downloads).exists():
            with suppress(DownloadError):
                return self.mirror.fetch(home.downloads)
        try:
            return self._fetch_official(home)
        except DownloadError as official_error:
            log.warning("%s failed; trying the mirror at %s", self.download.url, self.mirror.url)
            try:
                return self.mirror.fetch(home.downloads)
            except DownloadError as mirror_error:
                raise DownloadError(f"{official_error}. The mirror also failed: {mirror_error}") from None

    def _fetch_official(self, home: Home) -> Path:
        path = self.download.fetch(home.downloads)
        if not self.members:
            return path
        directory = path.with_suffix("")
        for member in self.members:
            for file in [] if (directory / member).exists() else iter_input_files(path, member.__eq__):
                with file.open_binary() as source, atomic_write(directory / member) as target:
                    shutil.copyfileobj(source, target)
        return directory / self.members[0]


_AI2 = "https://storage.googleapis.com/ai2-mosaic/public"
_CSQA = "https://s3.amazonaws.com/commensenseqa"  # the bucket name is misspelled
_WSCR = "https://s3.amazonaws.com/datasets.huggingface.co/definite_pronoun_resolution"
_SOCIALIQA = Download(
    f"{_AI2}/socialiqa/socialiqa-train-dev.zip", "ee073914a0fc33265cfbcfc50ec20df9b2e07809c3f420f599138d1f394ef5c3"
)
_WINOGRANDE = Download(
    f"{_AI2}/winogrande/winogrande_1.1.zip", "3619ab104d8be2977b25c90ff420cb42d491707dcc75362a1e5d22bc082b7318"
)
_WSC = Download(
    "https://cs.nyu.edu/faculty/davise/papers/WinogradSchemas/WSCollection.xml",
    "98c845a5b33c109f2c49742e726fac592bbb1fdc3b3706b604de12f9c9f58c91",
)
_SINGLE_FILES = {
    "commonsenseqa:train": (
        f"{_CSQA}/train_rand_split.jsonl",
        "58ffa3c8472410e24b8c43f423d89c8a003d8284698a6ed7874355dedd09a2fb",
    ),
    "commonsenseqa:dev": (
        f"{_CSQA}/dev_rand_split.jsonl",
        "3210497fdaae614ac085d9eb873dd7f4d49b6f965a93adadc803e1229fd8a02a",
    ),
    "wscr:train": (f"{_WSCR}/train.c.txt", "c310158d0cbac1a556e3284e6c167f4478271d8d50b0b9d15dfe428c905a0867"),
    "wscr:test": (f"{_WSCR}/test.c.txt", "cf1cf025e1d59a5b363e6dcfbd5a13aae8a9830831ac16fd7f865aca7a1559d8"),
}
_WINOGRANDE_SPLITS = ("train_xs", "train_s", "train_m", "train_l", "train_xl", "train_debiased", "dev", "test")

_OFFICIAL_BENCHMARKS = {
    "wsc273": Benchmark(_WSC, question_limit=273),
    "wsc285": Benchmark(_WSC),
    **{name: Benchmark(Download(*url_and_checksum)) for name, url_and_checksum in _SINGLE_FILES.items()},
    **{
        f"socialiqa:{split}": Benchmark(_SOCIALIQA, (f"{split}.jsonl", f"{split}-labels.lst"))
        for split in ("train", "dev")
    },
    **{f"winogrande:{split}": Benchmark(_WINOGRANDE, (f"{split}.jsonl",)) for split in _WINOGRANDE_SPLITS},
}
BENCHMARKS = {
    name: replace(benchmark, mirror=HUB_MIRRORS.get(name)) for name, benchmark in _OFFICIAL_BENCHMARKS.items()
}


def resolve_task_path(path: StrPath, home: StrPath | Home | None) -> tuple[StrPath, int | None]:
    """Return the file for `path`, a path or a benchmark name, and the number of questions to read (None: all).

    A benchmark is downloaded into `home`. Raises `InputError` for an unknown split, and `DownloadError` if the download
    fails.
    """
    name = str(path).lower()
    if Path(path).is_file():
        return path, None
    if name in BENCHMARKS:
        return BENCHMARKS[name].fetch(Home(home)), BENCHMARKS[name].question_limit
    if splits := [
        benchmark_name for benchmark_name in BENCHMARKS if benchmark_name.startswith(name.partition(":")[0] + ":")
    ]:
        raise InputError(path, f"is neither a file nor a benchmark; try {', '.join(splits)}")
    return path, None
