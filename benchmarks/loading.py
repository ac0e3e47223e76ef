"""Time loading a dump of ConceptNet's size into the embedded graph, and importing its facts into the local Neo4j."""

import shutil
import sys

from harness import (
    BENCHMARK_DIRECTORY,
    WORK_DIRECTORY,
    Timing,
    create_empty_directory,
    measure_median,
    print_comparison,
    run_local_neo4j,
    time_command,
    time_sensegraph,
)

DUMP_PATH, LOADED_HOME = WORK_DIRECTORY / "generated-assertions.csv.gz", WORK_DIRECTORY / "large"


def time_embedded_load() -> Timing:
    """Load the dump into an empty home, and return the timing."""
    return time_sensegraph(create_empty_directory(LOADED_HOME.name), "load", "conceptnet", DUMP_PATH)


def time_neo4j_import() -> Timing:
    """Import the stored facts into an empty, running server, as the baseline does, and return the timing."""
    with run_local_neo4j(home := create_empty_directory("import")):
        shutil.copy(LOADED_HOME / "home.json", home)
        shutil.copytree(LOADED_HOME / "facts", home / "facts", dirs_exist_ok=True)
        return time_sensegraph(home, "migrate", "--graph", "local")


# A subprocess generates the dump, so that its memory is not counted.
time_command(sys.executable, BENCHMARK_DIRECTORY / "generated_dump.py")
print_comparison(
    "load conceptnet", measure_median(time_embedded_load), "gzip -dc", time_command("gzip", "-dc", DUMP_PATH)
)
if "--embedded-only" not in sys.argv:
    with run_local_neo4j(empty_home := create_empty_directory("merge")):
        baseline = time_command(
            sys.executable,
            BENCHMARK_DIRECTORY / "baselines/unwind_merge.py",
            empty_home,
            *(LOADED_HOME / "facts").glob("*.parquet"),
        )
    print_comparison("facts into Neo4j", measure_median(time_neo4j_import), "UNWIND ... MERGE", baseline)
