import gzip
import json
from collections import Counter

import pytest
from question_checker import QuestionChecker, has_uniform_labels

from sensegraph.generation import Ams, FactQuestions, Logic, Masked
from sensegraph.graph import Graph, Subgraph, load


@pytest.fixture(scope="module")
def checker(data_directory):
    with gzip.open(data_directory / "conceptnet/english-edges.tsv.gz", "rt", encoding="utf-8") as lines:
        rows = [line.split("\t") for line in lines][1:]
    return QuestionChecker(
        (" ".join(h.replace("_", " ").split()), r, " ".join(t.replace("_", " ").split())) for h, r, t, _ in rows
    )


@pytest.fixture(scope="module")
def graph(real_home):
    with Graph.open(real_home) as graph:
        yield graph


def assert_unbiased(checker, items):
    assert has_uniform_labels(items)
    for name, accuracy in checker.compute_heuristic_accuracies(items).items():
        assert abs(accuracy - 1 / len(items[0].choices)) < 0.07, name


def test_ams_reproduces_the_published_example(graph, write_file):
    text = write_file(
        "t.txt", "The largest city by population is Birmingham, which has long been the most industrialized city."
    )
    questions = [q for seed in range(2) for q in Ams(graph, text, literal=True, seed=seed, relations="AtLocation")]
    question = next(
        q
        for q in questions
        if q.evidence["fact"] == ["population", "AtLocation", "city"] and q.evidence["masked"] == "tail"
    )
    assert (
        question.question
        == "The largest [QW] by population is Birmingham, which has long been the most industrialized city?"
    )
    assert question.choices[question.label] == "city"
    assert set(question.choices) <= set(graph.distractors("population", "AtLocation", "*"))


def test_logic_reproduces_the_published_example(graph):
    question = Logic(graph).question(Subgraph("alone", "Antonym", "people", "CapableOf", "sing in church"), (2,))
    assert question.question == "Which of the following is an antonym of alone and also is capable of sing in church?"
    assert question.choices[question.label] == "people"


def test_literal_ams_questions_have_correct_labels(graph, checker, data_directory):
    items = list(Ams(graph, data_directory / "text/enwiki", literal=True, count=100_000))
    assert len(items) == 100_000
    for item in items:
        checker.check_ams(item)
    assert has_uniform_labels(items)


def test_default_ams_questions_are_correct_and_unbiased(graph, checker, data_directory):
    items = list(
        Ams(
            graph,
            [
                data_directory / "text/enwiki",
                data_directory / "text/mediawiki",
                data_directory / "text/wikiextractor-sample",
            ],
        )
    )
    assert len(items) > 20_000
    for item in items:
        checker.check_ams(item)
    assert_unbiased(checker, items)
    assert max(Counter(tuple(item.evidence["fact"]) for item in items).values()) == 10


def test_logic_questions_are_correct_unbiased_and_balanced_across_forms(graph, checker):
    items = list(Logic(graph, count=100_000))
    assert len(items) == 100_000
    for item in items:
        checker.check_logic(item)
    assert_unbiased(checker, items)
    forms = Counter(tuple(item.evidence["subsets"]) for item in items)
    assert len(forms) == 14
    assert min(forms.values()) > 0.97 * max(forms.values())


def test_qa_questions_are_correct_and_unbiased(graph, checker):
    items = list(FactQuestions(graph, count=20_000))
    for item in items:
        checker.check_qa(item)
    assert_unbiased(checker, items)


def test_both_engines_generate_identical_items(graph, real_home, real_neo4j, data_directory):
    text, options = data_directory / "text/enwiki/AA/wiki_00.gz", {"relations": ["AtLocation", "UsedFor", "Antonym"]}
    with Graph.open(real_home, real_neo4j) as neo4j:
        assert list(Logic(neo4j, count=500, **options)) == list(Logic(graph, count=500, **options))
        assert list(Ams(neo4j, text, **options)) == list(Ams(graph, text, **options))


def test_excluding_commonsenseqa_removes_the_facts_it_was_built_from(graph, data_directory):
    path = data_directory / "tasks/commonsenseqa/dev_rand_split.jsonl"
    rows = [json.loads(line)["question"] for line in path.read_text().splitlines()]
    pairs = {frozenset((row["question_concept"], choice["text"])) for row in rows for choice in row["choices"]}

    def count_leaked_facts(generator):
        return sum(frozenset(item.evidence["fact"][::2]) in pairs for item in generator)

    decontaminated = FactQuestions(graph, relations="AtLocation", exclude=path)
    assert count_leaked_facts(FactQuestions(graph, relations="AtLocation")) > 1000
    assert count_leaked_facts(decontaminated) == 0
    assert decontaminated.dropped["facts: join an excluded question to a choice"] > 1000


def test_atomic_questions_have_the_socialiqa_format(data_directory, home):
    load("atomic", data_directory / "atomic/v4_atomic_dev.csv.gz")
    with Graph.open() as graph:
        generator = FactQuestions(graph, count=5000, exclude=data_directory / "tasks/socialiqa/dev.jsonl")
        items = list(generator)
    assert generator.dropped["facts: an event close to an excluded context"] > 1000
    assert all(item.context.endswith(".") and item.question.endswith("?") for item in items)
    assert not any("Person" in text or "___" in text for item in items for text in item.get_texts())
    assert_unbiased(QuestionChecker([]), items)


def test_filling_the_mask_restores_the_source_sentence(data_directory):
    items = list(Masked(data_directory / "text/mediawiki"))
    assert len(items) > 500
    assert has_uniform_labels(items)
    for item in items:
        sentence, answer = item.evidence["sentence"].lower(), item.choices[item.label].lower()
        assert item.question.lower().replace("[mask]", answer) == sentence
        assert all(choice.lower() in item.question.lower().partition("[mask]")[0] for choice in item.choices)
