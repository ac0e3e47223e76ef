import json
import pickle

import pytest

from sensegraph.graph import unload
from sensegraph.retrieval import AnswerRecall, Retriever
from sensegraph.retrieval.rankers.neighbor_score import Weights
from sensegraph.tasks import Question, read_questions


def retrieve_triples(text, **options):
    with Retriever.open("graph", **options) as retriever:
        return [(fact.head, fact.relation, fact.tail) for fact in retriever.retrieve(text)]


def test_phrases_match_across_inflections_but_not_punctuation_or_names(engine, load_facts):
    load_facts("a", ("playing guitar", "Causes", "blisters"), ("take nap", "Causes", "rest"), ("mouse", "HasA", "tail"),
               ("ice cream", "IsA", "dessert"), ("robin", "IsA", "bird"), ("take", "Antonym", "give"))  # fmt: skip
    triples = retrieve_triples("Robin plays her guitar, took a nap and fed the mice on ice. Cream for robin!")
    assert sorted(tail for _, _, tail in triples) == ["blisters", "rest", "tail"]


def test_scores_are_summed_and_each_neighbor_appears_once(engine, load_facts):
    load_facts("a", ("violin", "AtLocation", "orchestra"), ("trumpet", "PartOf", "orchestra"), ("violin", "MadeOf", "wood"),
               ("trumpet", "MadeOf", "brass"), ("violin", "RelatedTo", "fiddle"), ("violin", "UsedFor", "violin"))  # fmt: skip
    assert retrieve_triples("a violin and a trumpet")[0][2] == "orchestra"
    assert sorted(tail for _, _, tail in retrieve_triples("a violin and a trumpet")) == ["brass", "orchestra", "wood"]
    assert retrieve_triples("a violin", relations="RelatedTo") == [("violin", "RelatedTo", "fiddle")]


def test_score_matches_the_formula(load_facts):
    load_facts("a", ("owl", "HasA", "wing", 2), ("bat", "HasA", "wing", 3), ("tree", "HasA", "owl", 1))
    weights = Weights()
    with Retriever.open("graph", idf_from=[Question(question="owl bat")]) as retriever:  # every idf is 1
        scores = {(fact.head, fact.tail): fact.score for fact in retriever.retrieve("owls and bats")}
    wing = (2**weights.weight * 2**weights.concept_degree + 3**weights.weight) * 2**weights.neighbor_degree
    assert scores == pytest.approx(
        {("bat", "wing"): wing, ("tree", "owl"): 2**weights.concept_degree * weights.incoming}, abs=1e-4
    )


def test_the_name_index_is_rebuilt_after_a_load_or_corruption(home, load_facts):
    load_facts("a", ("owl", "HasA", "wing"))
    assert retrieve_triples("bats") == []
    load_facts("b", ("bat", "HasA", "wing"))
    assert retrieve_triples("bats") == [("bat", "HasA", "wing")]
    (cache_file,) = home.graphs.glob("*.names")
    cache_file.write_bytes(cache_file.read_bytes()[:50])
    with Retriever.open() as retriever, pickle.loads(pickle.dumps(retriever)) as copy:
        assert len(copy.retrieve("bats")) == 1
    unload("b")
    assert retrieve_triples("bats") == []


def test_recall_is_reported_and_invalid_labels_only_warn(load_facts, write_file, run_cli):
    load_facts("a", ("fish", "AtLocation", "deep water"))
    rows = "question,A,B,label\nWhere are fish?,Deep water,sky,A\nWhere are owls?,trees,sea,"
    result = run_cli("retrieve", "--input", write_file("t.csv", rows + "A"), "--no-choices")
    assert "right answer in 50.0%, and word overlap with the facts picks it in 75.0%" in result.err
    result = run_cli("retrieve", "--input", write_file("t.csv", rows + "positive"))
    assert [json.loads(line)["id"] for line in result.out.splitlines()] == ["0", "1"]
    assert "Recall counts no label" in result.err


def test_commonsenseqa_recall_on_both_engines(data_directory, real_home, real_neo4j):
    questions = list(read_questions(data_directory / "tasks/commonsenseqa/dev_rand_split.jsonl"))
    with Retriever.open(home=real_home, choices=False) as retriever:
        results = list(retriever.retrieve_many(questions))
    with Retriever.open(home=real_home, graph=real_neo4j, choices=False) as retriever:
        assert [retriever.retrieve(question) for question in questions[::-10]] == results[::-10]
    recall, hit_count = AnswerRecall(), 0
    for question, facts in zip(questions, results, strict=True):
        recall.add(question, facts)
        hit_count += any(question.choices[question.label].lower() in (fact.head, fact.tail) for fact in facts)
    assert recall.recall == hit_count / 1221 >= 0.5
