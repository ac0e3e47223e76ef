"""Run all speed benchmarks, or those named as arguments. A benchmark is skipped if its baseline is not set up."""

import subprocess
import sys

from harness import BENCHMARK_DIRECTORY

BENCHMARKS = (
    "loading",
    "retrieval",
    "generation",
    "scoring",
    "precision",
    "embedding",
    "indexing",
    "training",
    "scaling",
)

failed_names = []
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, BENCHMARK_DIRECTORY / f"{name}.py"], check=False).returncode:
        failed_names.append(name)
sys.exit(f"failed: {', '.join(failed_names)}" if failed_names else 0)
