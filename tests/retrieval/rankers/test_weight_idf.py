import gzip
import itertools
import multiprocessing
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
import xxhash

from sensegraph.graph import Graph, load
from sensegraph.graph.engines.ladybug import engine as embedded
from sensegraph.retrieval import Retriever, caching
from sensegraph.storage.errors import ParameterError
from sensegraph.tasks import Question, read_questions

WORDS = ["dog", "cat", "barbecue", "river", "kettle", "violin", "garden", "engine"]


def rank_by_brute_force(facts, idfs, k):
    """Return the top `k` of `facts`, a list of (head, relation, tail, weight), as section 3.1 of the paper defines."""
    scores = {}
    for head, relation, tail, weight in facts:
        for word in {head, tail} & idfs.keys():
            scores[head, relation, tail] = max(scores.get((head, relation, tail), 0), weight * idfs[word])
    order = sorted(scores, key=lambda fact: (-scores[fact], xxhash.xxh3_64_intdigest("\t".join(fact).encode())))
    return [(*fact, round(scores[fact], 4)) for fact in order[:k]]


def to_tuples(facts):
    return [(fact.head, fact.relation, fact.tail, fact.score) for fact in facts]


def make_random_facts(seed):
    rng = random.Random(seed)
    return [
        (rng.choice(WORDS), rng.choice(["IsA", "HasA", "P"]), rng.choice(WORDS), rng.choice([1, 1, 2, 0.5]))
        for _ in range(70)
    ]


@pytest.mark.parametrize("scan", [False, True])
def test_random_graphs_agree_with_brute_force(engine, load_facts, monkeypatch, scan):
    monkeypatch.setattr(embedded.EmbeddedEngine, "estimate_scan_cost", lambda _: 0 if scan else 999)
    load_facts("a", *make_random_facts(0))
    load_facts("b", *make_random_facts(1))
    texts = [" and ".join(words) for size in (1, 3) for words in itertools.combinations(WORDS, size)]
    for k in (1, 4, 30):
        with Retriever.open("paper", k) as retriever:
            for facts in retriever.retrieve_many(texts):
                assert to_tuples(facts) == rank_by_brute_force(
                    make_random_facts(0) + make_random_facts(1), facts.keywords, k
                )


def test_fields_filters_and_choices(engine, load_facts, write_file):
    load_facts("a", ("dog", "AtLocation", "kennel", 2), ("dog", "IsA", "pet", 1), ("cat", "IsA", "pet", 1))
    load_facts("b", ("dog", "AtLocation", "kennel", 3))
    load("atomic", write_file("events.tsv", "dog\tObjectUse\tguard the house\n"))
    question = Question(question="Where are the dogs?", choices=("a cat",))

    def retrieve_rows(**options):
        with Retriever.open("paper", idf_from=[question], **options) as retriever:
            return sorted((f.text, f.weight, f.source, f.keyword, f.score) for f in retriever.retrieve(question))

    cat, dog = ("cat is a kind of pet", 1, "a", "cat", 1), ("dog is a kind of pet", 1, "a", "dog", 1)
    assert retrieve_rows() == [cat, dog, ("dog is found at kennel", 3, "b", "dog", 3)]
    assert retrieve_rows(sources=["a"], choices=False) == [dog, ("dog is found at kennel", 2, "a", "dog", 2)]
    assert retrieve_rows(relations=["isa"]) == [cat, dog]
    assert retrieve_rows(sources="events") == [("dog can be used to guard the house", 1, "events", "dog", 1)]
    for options in ({"k": 0}, {"k": 10_001}, {"sources": "c"}, {"relations": "Nope"}):
        with pytest.raises(ParameterError):
            retrieve_rows(**options)


@pytest.mark.parametrize("ranker", ["paper", "graph"])
def test_many_single_calls_trigger_a_prefetch(engine, load_facts, monkeypatch, ranker):
    load_facts("a", *make_random_facts(0))
    with Retriever.open(ranker) as retriever:
        expected = list(retriever.retrieve_many(WORDS))
    monkeypatch.setattr(caching, "_MIN_PREFETCH_THRESHOLD", 2)
    monkeypatch.setattr(Graph, "estimate_scan_cost", lambda _: 2)
    with Retriever.open(ranker) as retriever:
        results = [retriever.retrieve(word) for word in WORDS[:3]]
        retriever.graph.fetch_neighbors = None  # the rest needs no query
        assert results + [retriever.retrieve(word) for word in WORDS[3:]] == expected


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_can_scan_after_its_parent_has(load_facts, monkeypatch):
    load_facts("a", *make_random_facts(0))
    monkeypatch.setattr(embedded.EmbeddedEngine, "estimate_scan_cost", lambda _: 0)
    context = multiprocessing.get_context("fork")
    with Retriever.open("paper") as used, Retriever.open("paper") as unused:
        expected, results = list(map(to_tuples, used.retrieve_many(WORDS))), context.Queue()
        context.Process(target=run_worker, args=(unused, results), daemon=True).start()
        assert results.get(timeout=120) == expected


def test_results_are_correct_when_the_cache_is_full(load_facts, monkeypatch):
    monkeypatch.setattr(caching, "_MAX_CACHED_FACTS", 8)
    load_facts("a", *make_random_facts(0))
    with Retriever.open("paper", 4) as retriever:
        for facts in map(retriever.retrieve, map(" and ".join, itertools.pairwise(WORDS))):
            assert to_tuples(facts) == rank_by_brute_force(make_random_facts(0), facts.keywords, 4)


def test_retrieve_many_is_lazy(load_facts):
    load_facts("a", ("dog", "IsA", "pet", 1))
    with Retriever.open("paper") as retriever:
        results = retriever.retrieve_many(itertools.cycle(["dog", "the"]))
        assert [len(facts) for facts in itertools.islice(results, 3)] == [1, 0, 1]


def run_worker(retriever, results):
    results.put([to_tuples(facts) for facts in retriever.retrieve_many(WORDS)])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("ranker", ["paper", "graph"])
def test_concurrent_threads_and_processes_get_the_same_results(engine, load_facts, ranker):
    load_facts("a", *make_random_facts(0))
    with Retriever.open(ranker) as retriever:
        expected = [to_tuples(retriever.retrieve(word)) for word in WORDS]
    with Retriever.open(ranker) as retriever:
        retriever.retrieve("dog")
        for context in map(multiprocessing.get_context, ("fork", "spawn")):
            results = context.Queue()
            workers = [context.Process(target=run_worker, args=(retriever, results), daemon=True) for _ in range(4)]
            for worker in workers:
                worker.start()
            with ThreadPoolExecutor(8) as pool, Retriever.open(ranker) as cold:
                assert list(map(to_tuples, pool.map(cold.retrieve, WORDS * 5))) == expected * 5
            assert [results.get(timeout=120) for _ in workers] == [expected] * 4
            for worker in workers:
                worker.join(120)
                assert worker.exitcode == 0


def test_socialiqa_dev_agrees_with_brute_force_on_both_engines(data_directory, real_home, real_neo4j):
    facts_by_concept = defaultdict(list)
    with gzip.open(data_directory / "conceptnet/english-edges.tsv.gz", "rt", encoding="utf-8") as lines:
        for line in itertools.islice(lines, 1, None):
            head, relation, tail, weight = line.rstrip("\n").split("\t")
            head, tail = head.replace("_", " "), tail.replace("_", " ")
            fact = (head, relation, tail, float(weight or 1))
            facts_by_concept[head].append(fact)
            facts_by_concept[tail].append(fact)
    questions = list(read_questions(data_directory / "tasks/socialiqa/dev.jsonl"))
    results = []
    for graph in ("embedded", real_neo4j):
        with Retriever.open("paper", home=real_home, graph=graph) as retriever:
            results.append(list(retriever.retrieve_many(questions)))
        with Retriever.open("paper", home=real_home, graph=graph) as retriever:
            assert [retriever.retrieve(question) for question in questions[::-10]] == results[-1][::-10]
    assert len(results[0]) == 1954
    assert results[0] == results[1]
    for facts in results[0]:
        candidates = [fact for word in facts.keywords for fact in facts_by_concept[word]]
        assert to_tuples(facts) == rank_by_brute_force(candidates, facts.keywords, 30)
