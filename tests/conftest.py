import functools
import http.server
import logging
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from sensegraph.commands import main
from sensegraph.graph import load, migrate
from sensegraph.graph.engines.neo4j.jars import FetchError
from sensegraph.graph.engines.neo4j.process import Neo4jProcess
from sensegraph.storage import Home

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _isolate_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SENSEGRAPH_HOME", str(tmp_path_factory.mktemp("unused")))
        patch.setenv("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1")  # short-lived servers do not gain from the C2 JIT
        for name in ("SENSEGRAPH_GRAPH", "SENSEGRAPH_CATALOG", "NEO4J_USERNAME", "NEO4J_PASSWORD"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def data_directory():
    if "SENSEGRAPH_TEST_DATA" not in os.environ:
        pytest.skip("SENSEGRAPH_TEST_DATA does not name the directory of real graphs and tasks")
    return Path(os.environ["SENSEGRAPH_TEST_DATA"])


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SENSEGRAPH_HOME", str(tmp_path / "home"))
    return Home()


@pytest.fixture
def write_file(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def run_cli(home, capsys):
    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code
        logging.getLogger("sensegraph").handlers = []  # their stream closes with the test
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture
def http_server_url(tmp_path):
    """The address of a loopback server for the files in tmp_path."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("SENSEGRAPH_REQUIRE_PROGRAMS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def open_browser_page():
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or skip_or_fail("Chromium is not installed")

    @contextmanager
    def open_page():
        with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
            yield browser.new_page(viewport={"width": 1200, "height": 900})

    return open_page


@pytest.fixture
def postgresql_url():
    """The URL of a temporary PostgreSQL server that listens on a Unix socket."""
    pg_ctl = max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None) or skip_or_fail(
        "PostgreSQL is not installed"
    )
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run(*arguments):
            subprocess.run([pg_ctl, "-s", "-D", f"{directory}/data", *arguments], user=user, cwd=directory, check=True)

        run("initdb", "-o", "-U sensegraph -A trust -E UTF8 --no-sync")
        run("start", "-l", f"{directory}/log", "-o", f"-h '' -k {directory}")
        yield f"postgresql+psycopg://sensegraph:hunter2@/postgres?host={directory}"
        run("stop", "-m", "immediate")


@contextmanager
def run_neo4j(home):
    process = Neo4jProcess(home)
    with socket.create_server(("127.0.0.1", 0)) as listener:  # not the default port, which another test run may take
        port = listener.getsockname()[1]
    try:
        process.start(port)
    except FetchError as error:
        skip_or_fail(f"Neo4j cannot be fetched: {error}")
    try:
        yield process
    finally:
        process.stop()


@pytest.fixture(scope="session")
def neo4j_home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("neo4j home"))
    with run_neo4j(home):
        yield home


@pytest.fixture
def neo4j_server(neo4j_home):
    """A real Neo4j without data: its `url`, and `run` to act on it as another program would."""
    server_info = Neo4jProcess(neo4j_home).get_server()
    with server_info.create_driver() as driver:

        def run(query):
            return [record.values() for record in driver.execute_query(query).records]

        run("MATCH (n) DETACH DELETE n")
        yield SimpleNamespace(url=server_info.address.replace("//", f"//neo4j:{server_info.password}@"), run=run)


@pytest.fixture(params=["embedded", "neo4j"])
def engine(request, home, monkeypatch):
    """Runs a test once with each engine as the default."""
    if request.param == "neo4j":
        monkeypatch.setenv("SENSEGRAPH_GRAPH", request.getfixturevalue("neo4j_server").url)
    return request.param


@pytest.fixture
def load_facts(home, write_file):
    def load_facts(name, *facts, **options):
        lines = ["head\trelation\ttail\tweight", *("\t".join(map(str, fact)) for fact in facts)]
        return load("triples", write_file(f"{name}.tsv", "\n".join(lines)), **options)

    return load_facts


@pytest.fixture(scope="session")
def real_home(data_directory, tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("real"))
    load("triples", data_directory / "conceptnet/english-edges.tsv.gz", home=home, graph="embedded")
    return home


@pytest.fixture(scope="session")
def real_neo4j(real_home):
    with run_neo4j(real_home):
        migrate(home=real_home, graph="local")
        yield "local"


@pytest.fixture(params=["embedded", "neo4j"])
def real_graph_options(request, real_home):
    """`home` and `graph` arguments for english-edges on each engine."""
    return {
        "home": real_home,
        "graph": "embedded" if request.param == "embedded" else request.getfixturevalue("real_neo4j"),
    }
