"""The Cypher shell in a pseudo-terminal, HTML pages in a browser, name suggestions, Neo4j Browser and py2neo."""

import csv
import io
import json
import os
import re
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import pexpect
import pytest
from tiny import create_tiny_bert

from sensegraph.graph import Graph
from sensegraph.graph.engines.neo4j.process import Neo4jProcess
from sensegraph.models import train
from sensegraph.retrieval import Retriever
from sensegraph.storage import SensegraphError
from sensegraph.tasks import Question

MANAGE_SCRIPT = Path(__file__).parents[2] / "manage.py"
FACTS = [("dog", "IsA", "pet", 4), ("dog", "AtLocation", "kennel", 1), ("cat", "IsA", "pet", 2)]
SPECIAL_CHARACTER_NAMES = ["</script><script>window.ran = 1</script>", "<img src=x onerror='window.ran = 1'>", "=1+1", "`$name`", '"{{ 7*7 }}" <!--']  # fmt: skip
SLOW_QUERY = "MATCH (a:Concept), (b:Concept), (c:Concept), (d:Concept) WHERE a.name + b.name = c.name + d.name + 'x' RETURN count(*);"


def test_shell_supports_completion_cancellation_and_history(engine, home, load_facts, tmp_path):
    load_facts("a", *FACTS, *((f"h{index}", "HasA", f"t{index}", 1) for index in range(400)))

    def spawn_shell():
        environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        return pexpect.spawn(
            sys.executable, [str(MANAGE_SCRIPT), "cypher"], env=environment, encoding="utf-8", timeout=60
        )

    def send_at_prompt(keys, *expected):
        shell.expect("cypher>")
        shell.send(keys)
        for text in expected:
            shell.expect(text)

    shell = spawn_shell()
    send_at_prompt("MATCH (h:Con\t", "cept")
    shell.send(")-[:AtL\t")
    shell.expect("ocation")
    shell.send("]->(t)\rRETURN t.name AS location, 'a;b';\r")
    shell.expect(r"kennel +a;b\s+1 rows in [\d.]+ s")
    send_at_prompt(f"COPY (MATCH (c:Concept) RETURN c.name) TO '{tmp_path / 'out.csv'}';\r", "error:")
    send_at_prompt("MATCH (c) DETACH DELETE c;\r", "error:")
    send_at_prompt(SLOW_QUERY + "\r", r"\x1b\[\?2004l")  # bracketed paste is off, so the query is running
    time.sleep(1)
    shell.sendintr()
    shell.expect("Cancelled")
    send_at_prompt("MATCH (c:Concept) RETURN count(c) + 1000;\r", "1804")
    send_at_prompt(":exit\r", pexpect.EOF)
    assert (shell.wait(), (tmp_path / "out.csv").exists()) == (0, False)
    shell = spawn_shell()
    send_at_prompt("\x1b[A", ":exit")
    shell.send("\x1b[A")
    shell.expect("1000")
    shell.send("\r")
    shell.expect("1804")
    send_at_prompt("\x04", pexpect.EOF)


def test_cypher_reads_stdin_script_and_converts_to_data_frames(engine, load_facts, run_cli, monkeypatch):
    load_facts("a", *FACTS)
    for encoding in ("utf-8-sig", "utf-16"):
        script = "RETURN 'é' AS a;\r\nRETURN $n AS b".encode(encoding)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(script)))
        assert run_cli("cypher", "--format", "json", "--param", "n=x").out == '[{"a":"é"}]\n[{"b":"x"}]\n'
    assert "encoding" in run_cli("cypher", "RETURN $n", "--param", "n=caf\udce9").err
    with Graph.open() as graph:
        result = graph.cypher("MATCH (h:Concept)-[r:IsA]->() RETURN h.name AS name, r.weight AS weight ORDER BY name")
        assert graph.cypher("MATCH (h:Concept {name: 'x'}) RETURN h.name AS name").to_polars().columns == ["name"]
        for call in ("apoc.`export`.csv.all('facts.csv', {})", "apoc.cypher.run($query, {})"):
            with pytest.raises(SensegraphError, match=r"only reads"):
                graph.cypher(f"CALL {call}")
    expected = {"name": ["cat", "dog"], "weight": [2.0, 4.0]}
    assert result.to_polars().to_dict(as_series=False) == result.to_pandas().to_dict("list") == expected


def test_unknown_names_produce_suggestions(engine, load_facts, run_cli):
    load_facts("a", *FACTS)
    for arguments, hint in [
        (["distractors", "dgo", "IsA", "*"], "no concept is named 'dgo'; try dog"),
        (["distractors", "dog", "AtLocaton", "*"], "no relation is named 'AtLocaton'; try AtLocation"),
        (["cypher", "MATCH (c:Concept {name: 'Kennel'}) RETURN c"], "try kennel"),
        (["cypher", "MATCH (c:Concept) WHERE c.name = $n RETURN c", "--param", "n=pett"], "try pet"),
        (["cypher", "MATCH ()-[r:AtLocaton]->() RETURN r"], "try AtLocation"),
        (["retrieve", "a kennell"], "try kennel"),
    ]:
        assert hint in run_cli(*arguments).err
    assert run_cli("distractors", "cat", "AtLocation", "*").err == "No fact matches.\n"


@pytest.fixture
def render_page(open_browser_page, tmp_path):
    """Yield a function that opens an HTML file offline and returns its text, highlighted nodes and edges."""
    with open_browser_page() as tab:
        errors = []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        tab.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:", "about:")) or errors.append(request.url),
        )

        def render_page(name, in_frame=False):
            tab.goto((tmp_path / name).as_uri())
            frame = tab.frames[in_frame]
            rendered = {"text": frame.inner_text("body"), "highlighted": set(), "edges": {}}
            if frame.locator("#graph").count():
                frame.wait_for_selector("#graph[data-drawn]")
                rendered["highlighted"] = set(frame.evaluate("Object.values(network.body.nodes).filter(n => n.options.color.background == '#ffd27a').map(n => n.options.label)"))  # fmt: skip
                edges = frame.evaluate("Object.values(network.body.edges).map(e => [e.from.options.label, e.options.label, e.to.options.label, e.options.width])")  # fmt: skip
                rendered["edges"] = {tuple(edge[:3]): edge[3] for edge in edges}
                assert frame.evaluate("(c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(v => v))(document.querySelector('canvas'))")  # fmt: skip
            assert (errors, frame.evaluate("window.ran")) == ([], None)
            return rendered

        yield render_page


def test_html_pages_render_query_and_retrieval_results(engine, load_facts, run_cli, render_page, tmp_path):
    load_facts("a", *FACTS, *(("owl", text, text, 1) for text in SPECIAL_CHARACTER_NAMES))
    for return_clause in ("r", "p", "h.name, type(r), t.name", "t.name, type(r), h.name"):
        run_cli(
            "cypher",
            f"MATCH p = (t:Concept {{name: 'pet'}})<-[r]-(h) RETURN {return_clause}",
            "--html",
            tmp_path / "q.html",
        )
        assert render_page("q.html")["edges"].keys() == {("dog", "IsA", "pet"), ("cat", "IsA", "pet")}
    run_cli("cypher", "RETURN {relation: 'IsA', id: 'own', weight: 'map'} AS m", "--html", tmp_path / "q.html")
    assert "'id': 'own'" in render_page("q.html")["text"]
    run_cli("retrieve", "Dogs bark", "--ranker", "paper", "--html", tmp_path / "r.html")
    page = render_page("r.html")
    assert page["highlighted"] == {"dog"}
    assert page["edges"]["dog", "IsA", "pet"] > page["edges"]["dog", "AtLocation", "kennel"]

    with Retriever.open("paper") as retriever:
        (tmp_path / "notebook.html").write_text(
            retriever.retrieve("owl").page(SPECIAL_CHARACTER_NAMES[0])._repr_html_()
        )
    page = render_page("notebook.html", in_frame=True)
    assert {tail for _, _, tail in page["edges"]} == set(SPECIAL_CHARACTER_NAMES)
    assert all(text in page["text"] for text in SPECIAL_CHARACTER_NAMES)
    rows = csv.reader(io.StringIO(run_cli("cypher", "MATCH (:Concept {name: 'owl'})-[r]->(t) RETURN type(r), t.name", "--format", "csv").out))  # fmt: skip
    assert ["'=1+1", "'=1+1"] in list(rows)


def test_html_pages_render_answer_explanations(load_facts, run_cli, render_page, tmp_path):
    load_facts("a", *FACTS)
    model = create_tiny_bert(tmp_path / "bert", ["dog", "pet", "barks"])
    result = run_cli(
        "answer", "the _ barks <b>", "dog", "pet", "--model", model, "--html", tmp_path / "a.html", "--json"
    )
    word, ratio = json.loads(result.out)["ratios"][0]
    assert re.search(rf"{word}\s+{ratio:.2f}\s+<", render_page("a.html")["text"])
    train(
        [Question(question="dog", choices=("a", "b"), label=0)],
        model,
        tmp_path / "out",
        attention="retrofit",
        sources=["a"],
        epochs=1,
    )
    result = run_cli(
        "answer", "what is a dog", "a", "b", "--model", tmp_path / "out", "--html", tmp_path / "a.html", "--json"
    )
    top_fact, page = json.loads(result.out)["facts"][0], render_page("a.html")
    assert max(page["edges"], key=page["edges"].get) == (top_fact["head"], top_fact["relation"], top_fact["tail"])


def test_neo4j_browser_is_served(neo4j_server, neo4j_home, run_cli):
    browser_url = Neo4jProcess(neo4j_home).browser or pytest.skip("Neo4j Browser cannot be fetched")
    assert browser_url in run_cli("neo4j", "status", "--home", neo4j_home.path).out
    with urlopen(browser_url) as response:
        assert b"<title>Neo4j Browser</title>" in response.read()


def test_py2neo_connects_to_same_server_and_converts_retrieved_facts(neo4j_server, load_facts):
    load_facts("a", *FACTS, graph=neo4j_server.url)
    with Retriever.open("paper", graph=neo4j_server.url) as retriever:
        graph, subgraph = retriever.graph.to_py2neo(), retriever.retrieve("a dog").to_py2neo()
    assert graph.evaluate("MATCH (:Concept {name: $name})-[:IsA]->(t) RETURN t.name", name="cat") == "pet"
    edges = {(edge.start_node["name"], type(edge).__name__, edge.end_node["name"], edge["weight"]) for edge in subgraph.relationships}  # fmt: skip
    assert (edges, len(subgraph.nodes)) == (set(FACTS[:2]), 3)
    with Graph.open() as embedded, pytest.raises(SensegraphError, match="needs a Neo4j server"):
        embedded.to_py2neo()
