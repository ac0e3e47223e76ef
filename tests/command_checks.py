"""Check the output of each documented command against values computed from the starter files."""

import csv
import json
import math
import re
import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path

from sensegraph.commands.demo import STARTER
from sensegraph.storage import Home

BENCHMARK_SIZE = 100


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def read_expected_facts(kind, path=None):
    """Return the (head, relation, tail) triples of the starter file of `kind`, or of the triples file at `path`."""
    if kind == "triples":
        return {(row["head"], row["relation"], row["tail"]) for row in read_csv(path)}
    if kind == "conceptnet":
        text = (STARTER / "starter-conceptnet.csv").read_text("utf-8").replace("_", " ")
        rows = re.findall(r"\t/r/(\w+)\t/c/en/([^\t]+)\t/c/en/([^\t]+)\t", text)
        return {(head, relation, tail) for relation, head, tail in rows}
    return {
        (row["event"], relation, tail.lower().rstrip(".").replace("person x", "PersonX"))
        for row in read_csv(STARTER / "starter-atomic.csv")
        for relation in row.keys() - {"event", "prefix", "split"}
        for tail in json.loads(row[relation])
        if tail != "none"
    }


def list_expected_facts(source_names=()):
    """Return the triples of the loaded sources in `source_names` (default: all), parsed from their input files."""
    sources = [source for source in Home().read_manifest().sources if not source_names or source.name in source_names]
    return [fact for source in sources for fact in read_expected_facts(source.kind, source.files[0])]


def count_questions(task):
    """Return the number of questions in `task`, which is a file or the name of a stubbed benchmark."""
    if not Path(task).exists():
        return BENCHMARK_SIZE
    return len(read_csv(task) if task.endswith(".csv") else read_jsonl(task))


@dataclass
class Command:
    """A finished command: its `arguments` after the subcommand, its output, and the facts of each source before it."""

    arguments: list[str]
    stdout: str
    previous_fact_counts: dict[str, int]

    def get_options(self, name):
        return [self.arguments[index + 1] for index, argument in enumerate(self.arguments) if argument == name]

    def get_option(self, name, default=None):
        return next(iter(self.get_options(name)), default)

    def list_facts(self):
        return list_expected_facts(self.get_options("--source"))

    def parse_table(self):
        """Return the cells of each row of the first table in the output."""
        rows = re.search(r"(?m)^--[- ]*\n((?:.+\n)*)", self.stdout)[1]
        return [re.split(r" {2,}", row.strip()) for row in rows.splitlines()]

    def check_html(self, expected_texts):
        if path := self.get_option("--html"):
            html = Path(path).read_text("utf-8")
            assert [text for text in expected_texts if text not in html] == []


def check_load(command):
    kind = command.arguments[0]
    path = command.arguments[1] if kind == "triples" else None
    default_name = Path(path).stem if path else "-".join([kind, *command.get_options("--split")])
    name = command.get_option("--name", default_name)
    assert re.match(rf"{name}: \d+ rows read, {len(read_expected_facts(kind, path))} facts", command.stdout)
    assert name in [source.name for source in Home().read_manifest().sources]


def check_unload(command):
    name = command.arguments[0]
    assert command.stdout == f"{name}: {command.previous_fact_counts[name]} facts removed\n"
    assert name not in [source.name for source in Home().read_manifest().sources]


def check_stats(command):
    facts = command.list_facts()
    concepts = {concept for head, _, tail in facts for concept in (head, tail)}
    assert command.stdout.startswith(f"{len(facts)} facts over {len(concepts)} concepts")


def check_cypher(command):
    match = re.search(r"""\{name: ["']?([$\w ]+)["']?\}\)-(?:\[\w*(?::(\w+))?\])?->""", command.arguments[0])
    assert match, "check_cypher has an expectation only for the outgoing edges of a named concept"
    parameters = dict(f"${assignment}".split("=", 1) for assignment in command.get_options("--param"))
    head = parameters.get(match[1], match[1])
    tails = [fact[2] for fact in command.list_facts() if fact[0] == head and match[2] in (None, fact[1])]
    assert len(command.parse_table()) == len(tails) > 0
    assert [tail for tail in tails if tail not in command.stdout] == []
    command.check_html(tails)


def check_distractors(command):
    pattern = command.arguments[:3]
    expected = {
        fact[pattern.index("*")]
        for fact in command.list_facts()
        if all(part in ("*", value) for part, value in zip(pattern, fact, strict=True))
    }
    assert sorted(command.stdout.splitlines()) == sorted(expected)


def check_subgraphs(command):
    paths, facts = command.parse_table(), set(command.list_facts())
    assert len(set(map(tuple, paths))) == int(command.get_option("--count", 10))
    assert all({tuple(path[:3]), tuple(path[2:])} <= facts for path in paths)


def check_retrieve(command):
    facts = set(command.list_facts())
    if task := command.get_option("--input"):
        for question, record in zip(read_jsonl(task), read_jsonl(command.get_option("--output")), strict=True):
            words = re.findall(r"\w+", question["question"])
            retrieved = {(fact["head"], fact["relation"], fact["tail"]) for fact in record["facts"]}
            assert set() < {fact for fact in facts if fact[0] in words} <= retrieved <= facts
        return
    words, k = re.findall(r"\w+", command.arguments[0].lower()), int(command.get_option("-k", 30))
    rows = command.parse_table()
    scores = [float(row[0]) for row in rows]
    assert 0 < len(rows) <= k
    assert scores == sorted(scores, reverse=True)
    # Each row is a fact of the graph, and the facts whose head is in the text are retrieved if `k` allows it.
    matches = [{fact for fact in facts if fact[1] == row[-2] and fact[0] in row[-1] and fact[2] in row[-1]} for row in rows]  # fmt: skip
    assert all(matches)
    expected = {fact for fact in facts if fact[0] in words and fact[1] != "HasContext"}
    retrieved = expected & set().union(*matches)
    assert retrieved if len(rows) == k else retrieved == expected != set()
    command.check_html(tail for _, _, tail in retrieved)


def check_index(command):
    # The index skips relations about word usage, of which the starter graph has only HasContext.
    fact_count = sum(relation != "HasContext" for _, relation, _ in command.list_facts())
    assert f": {fact_count} facts, {fact_count} embedded" in command.stdout


def check_generated_item(kind, item, facts):
    """Check that `item` from the generator `kind` is supported by `facts` or by the starter text."""
    evidence = item["evidence"]
    if "fact" in evidence:
        assert tuple(evidence["fact"]) in facts
        head, _, tail = evidence["fact"]
    if kind == "corpus":
        assert len(item["text"][slice(*item["head_span"])].split()) == len(head.split())
        assert "Person" in tail or item["text"][slice(*item["tail_span"])] == tail
        return
    answer = item["choices"][item["label"]]
    assert len(set(item["choices"])) == len(item["choices"]) > 1
    if kind == "qa":
        assert re.fullmatch(re.sub("Person[XY]", r"\\w+", re.escape(tail)), answer)
    elif kind == "logic":
        a, r1, b, r2, c = (evidence[key] for key in ("a", "r1", "b", "r2", "c"))
        assert {(a, r1, b), (b, r2, c)} <= facts
        # The question is a Boolean function of the two relations, so no distractor has the answer's truth values.
        truth_values = [((a, r1, choice) in facts, (choice, r2, c) in facts) for choice in item["choices"]]
        assert truth_values.count(truth_values[item["label"]]) == 1
    else:
        sentence = re.sub(r"\[(QW|MASK)\]", answer, item["question"])[:-1]
        assert sentence in (STARTER / "starter-text.txt").read_text("utf-8")


def check_generate(command):
    output, facts = command.get_option("--output"), set(command.list_facts())
    items = read_jsonl(output)
    assert 0 < len(items) <= int(command.get_option("--count", len(items)))
    assert command.stdout.startswith(f"{len(items)} items in {output}")
    for path in command.get_options("--validation"):
        validation_items = read_jsonl(path)
        assert validation_items
        assert not any(item["evidence"] == other["evidence"] for item in items for other in validation_items)
        items += validation_items
    for item in items:
        check_generated_item(command.arguments[0], item, facts)


def check_training(command, default_epoch_count):
    output = Path(command.get_option("--output"))
    assert {"sensegraph.json", "config.json", "model.safetensors"} <= {path.name for path in output.iterdir()}
    initial_weights = Path(command.get_option("--model"), "model.safetensors").read_bytes()
    assert (output / "model.safetensors").read_bytes() != initial_weights
    losses = [float(loss) for loss in re.search(r"Loss by epoch: (.+)", command.stdout)[1].split(", ")]
    epoch_count = int(command.get_option("--epochs", default_epoch_count))
    may_stop_early = any("early" in argument for argument in command.arguments)
    assert len(losses) == epoch_count or (may_stop_early and len(losses) < epoch_count)
    assert all(0 < loss < math.inf for loss in losses)
    if dev := command.get_option("--dev"):
        expected_accuracy = "" if Path(dev).exists() else "50.00%"
        assert f"Accuracy on {count_questions(dev)} questions: {expected_accuracy}" in command.stdout


def check_evaluate(command):
    task = command.arguments[0]
    name, question_count, accuracy, _ = command.parse_table()[0]
    assert (name, int(question_count)) == ("accuracy", count_questions(task))
    if not Path(task).exists():
        assert accuracy == "50.00"
    if output := command.get_option("--output"):
        predictions = read_jsonl(output)
        correct_count = sum(row["scores"][row["label"]] == max(row["scores"]) for row in predictions)
        assert (len(predictions), accuracy) == (int(question_count), f"{100 * correct_count / len(predictions):.2f}")


def check_answer(command):
    question, *choices = command.arguments[: command.arguments.index("--model")]
    scores = {choice: float(score) for score, choice in command.parse_table()}
    assert sorted(scores) == sorted(choices)
    assert command.stdout.startswith(f"{max(scores, key=scores.get)} (")
    if "bark" in question:  # these examples use a pretrained model
        assert command.stdout.startswith("the dog (")
        assert re.search(r"bark\w+ +[\d.]+ +<-", command.stdout)
    command.check_html([max(scores, key=scores.get)])


def read_recipe_stages(path):
    """Return each stage's seed count, and the names of the stages with a `dev` set, from the recipe at `path`."""
    stages = tomllib.loads(Path(path).read_text("utf-8"))["stages"]
    stages = {name: stages.get(stage.get("like"), {}) | stage for name, stage in stages.items()}
    seed_counts = {name: len(stage.get("vary", {}).get("seed", [0])) for name, stage in stages.items()}
    return seed_counts, [name for name, stage in stages.items() if "dev" in stage]


def check_comparison(command, recipe_path):
    seed_counts, scored_stages = read_recipe_stages(recipe_path)
    rows = {row[0]: row for row in command.parse_table()}
    assert scored_stages
    for stage in scored_stages:
        row = rows[f"{Path(recipe_path).stem}/{stage}"]
        assert int(row[1]) == seed_counts[stage]
        assert any(cell.startswith(("+", "-")) for cell in row) == (stage != "baseline")
    if plot := command.get_option("--plot"):
        assert Path(plot).read_bytes().startswith({".png": b"\x89PNG", ".pdf": b"%PDF", ".svg": b"<"}[Path(plot).suffix])  # fmt: skip


def check_experiment(command):
    if "--dry-run" not in command.arguments:
        check_comparison(command, command.arguments[0])
        return
    seed_counts, _ = read_recipe_stages(command.arguments[0])
    expected_jobs = [stage for stage, seed_count in seed_counts.items() for _ in range(seed_count)]
    assert sorted(row[0] for row in command.parse_table()) == sorted(expected_jobs)


def check_neo4j(command):
    is_running = command.arguments[0] != "stop"
    assert command.stdout.startswith("Neo4j is running at bolt://" if is_running else "Neo4j is not running")


CHECKS = {
    "answer": check_answer,
    "cypher": check_cypher,
    "distractors": check_distractors,
    "evaluate": check_evaluate,
    "experiment": check_experiment,
    "generate": check_generate,
    "index": check_index,
    "load": check_load,
    "neo4j": check_neo4j,
    "pretrain": lambda command: check_training(command, default_epoch_count=1),
    "retrieve": check_retrieve,
    "runs": lambda command: check_comparison(command, f"{command.arguments[0]}.toml"),
    "stats": check_stats,
    "subgraphs": check_subgraphs,
    "train": lambda command: check_training(command, default_epoch_count=3),
    "unload": check_unload,
}


def run_command_example(line, cli):
    """Run the shell command `line` with the fixture `cli`, and check its exit code and its result."""
    program, subcommand, *arguments = shlex.split(line, comments=True)
    assert program == "sensegraph", f"{line!r} is neither a sensegraph command nor in SETUP_COMMAND_PREFIXES"
    assert subcommand in CHECKS, f"no expectation for {line!r}; add a function for {subcommand!r} to CHECKS"
    fact_counts = {source.name: len(list_expected_facts([source.name])) for source in Home().read_manifest().sources}
    result = cli(subcommand, *arguments)
    try:
        assert result.code == 0
        CHECKS[subcommand](Command(arguments, result.out, fact_counts))
    except Exception as error:
        error.add_note(f"$ {line}\n{result.out}{result.err}")
        raise
