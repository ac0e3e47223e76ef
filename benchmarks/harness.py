"""Helpers that time commands and calls, prepare the benchmark graphs and print comparisons with a baseline."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

BENCHMARK_DIRECTORY = Path(__file__).parent
WORK_DIRECTORY = Path(os.environ.get("SENSEGRAPH_BENCHMARK_WORK", BENCHMARK_DIRECTORY / "work"))


@dataclass(frozen=True, order=True)
class Timing:
    """Wall time in `seconds`, peak memory in `gigabytes`, and the formatted range of repeated runs."""

    seconds: float
    gigabytes: float | None = None
    range_text: str = ""

    def __str__(self) -> str:
        """Return the time, followed by the range and the peak memory if they were measured."""
        duration = f"{1000 * self.seconds:.2f} ms" if self.seconds < 0.1 else f"{self.seconds:.2f} s"
        return duration + self.range_text + (f", {self.gigabytes:.2f} GB" if self.gigabytes else "")

    def format_growth(self, smaller: Timing) -> str:
        """Return this timing's time and memory as multiples of those of `smaller`."""
        time_ratio = f"{self.seconds / smaller.seconds:.1f}x the time"
        return f"{time_ratio}, {self.gigabytes / smaller.gigabytes:.1f}x the memory" if self.gigabytes else time_ratio


def get_required_path(variable: str, description: str) -> Path:
    """Return the path in the environment `variable`; if it is unset, print `description` and skip the benchmark."""
    if variable not in os.environ:
        print(f"skipped: set {variable} to {description}")
        sys.exit(0)
    return Path(os.environ[variable])


def get_data_directory() -> Path:
    """Return the directory of real graphs and tasks, from `SENSEGRAPH_TEST_DATA`."""
    return get_required_path("SENSEGRAPH_TEST_DATA", "the directory of real graphs and tasks")


def get_spacy_python() -> Path:
    """Return the interpreter for the spaCy baselines, from `SENSEGRAPH_SPACY_PYTHON`."""
    return get_required_path("SENSEGRAPH_SPACY_PYTHON", "a Python interpreter with spaCy and en_core_web_sm")


def time_command(*command: object) -> Timing:
    """Run `command`, and return its wall time and the peak resident memory of its largest process."""
    start = time.perf_counter()
    process = subprocess.Popen([str(argument) for argument in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"command {command} failed with wait status {status}")
    return Timing(time.perf_counter() - start, usage.ru_maxrss / 1e6)


def time_call[**P, R](function: Callable[P, R], *arguments: P.args, **options: P.kwargs) -> tuple[R, float]:
    """Call `function` with `arguments` and `options`, and return its result and the elapsed seconds."""
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def measure_median(function: Callable[..., Timing], *arguments: object) -> Timing:
    """Call `function` with `arguments` three times, and return the median timing with the range."""
    timings = sorted(function(*arguments) for _ in range(3))
    return replace(timings[1], range_text=_format_range([timing.seconds for timing in timings]))


def format_median_and_range(values: Iterable[float]) -> str:
    """Format `values` as `MEDIAN (MIN to MAX)`."""
    values = list(values)
    return f"{median(values):.2f}{_format_range(values)}"


def _format_range(values: list[float]) -> str:
    """Format `values` as ` (MIN to MAX)`."""
    return f" ({min(values):.2f} to {max(values):.2f})"


def time_sensegraph(home: Path, *arguments: object) -> Timing:
    """Run the sensegraph command with `arguments` on `home`, and return its timing."""
    return time_command(sys.executable, BENCHMARK_DIRECTORY.parent / "manage.py", "--home", home, *arguments)


def create_empty_directory(name: str) -> Path:
    """Create the directory `name` in the work directory, deleting any previous contents, and return its path."""
    shutil.rmtree(WORK_DIRECTORY / name, ignore_errors=True)
    (WORK_DIRECTORY / name).mkdir(parents=True)
    return WORK_DIRECTORY / name


def prepare_conceptnet_home() -> Path:
    """Return a home that contains the source english-edges."""
    time_sensegraph(
        WORK_DIRECTORY / "real", "load", "triples", get_data_directory() / "conceptnet/english-edges.tsv.gz"
    )
    return WORK_DIRECTORY / "real"


def prepare_combined_home() -> Path:
    """Return a home that contains english-edges and the dev and test splits of ATOMIC v4."""
    home = WORK_DIRECTORY / "both"
    time_sensegraph(home, "load", "triples", get_data_directory() / "conceptnet/english-edges.tsv.gz")
    time_sensegraph(
        home, "load", "atomic", *(get_data_directory() / f"atomic/v4_atomic_{split}.csv.gz" for split in ("dev", "tst"))
    )
    return home


def prepare_indexed_home() -> Path:
    """Return the home of `prepare_combined_home`, with its embedding index built."""
    time_sensegraph(prepare_combined_home(), "index")
    return WORK_DIRECTORY / "both"


@contextmanager
def run_local_neo4j(home: Path) -> Iterator[None]:
    """Run the local Neo4j server of `home` for the duration of the context."""
    time_sensegraph(home, "neo4j", "start")
    try:
        yield
    finally:
        time_sensegraph(home, "neo4j", "stop")


def print_comparison(label: str, timing: Timing, baseline_name: str, baseline: Timing) -> None:
    """Print `timing` under `label`, `baseline` under `baseline_name`, and the speedup over the baseline."""
    print(f"{label}: {timing} | {baseline_name}: {baseline} | {baseline.seconds / timing.seconds:.2f}x", flush=True)
