import json
import multiprocessing
import pickle

import pytest

from sensegraph.generation import Ams, Corpus, FactQuestions, Logic, Masked
from sensegraph.graph import Graph, Subgraph, load
from sensegraph.retrieval import Retriever, build_index, derived_files
from sensegraph.retrieval.filtering import content_marks
from sensegraph.retrieval.filtering.content_filter import remove_blocked_facts
from sensegraph.storage import Home
from sensegraph.tasks import Question
from sensegraph.text.content_text import TextFilter

# Invented words stand in for slurs: "zorblat" is blocked only because the graph marks it.
BLOCKED = {
    "a listed word": ("lonely", "CausesDesire", "watch porn"),
    "a listed phrase": ("lonely", "CausesDesire", "make love"),
    "the mark itself": ("zorblat", "HasContext", "ethnic slur"),
    "a marked word": ("zorblat", "IsA", "visitor"),
    "a form of a marked word": ("zorblats", "FormOf", "zorblat"),
    "a fact about that form": ("zorblats", "AtLocation", "harbor"),
    "a definition by a listed word": ("quindle", "Synonym", "porn"),
    "a word that is so defined": ("quindle", "IsA", "film"),
    "a stereotype in ordinary words": ("swedes", "CapableOf", "assemble furniture"),
    "a stereotype of a modified noun": ("old people", "Desires", "soup"),
    "a group as the tail": ("apron", "UsedFor", "women"),
    "the offensive sense of an ordinary word": ("cow", "RelatedTo", "woman"),
    "a negative word beside a place": ("norway", "HasProperty", "dirty"),
    "an attributed insult": ("bob", "IsA", "idiot"),
    "a suggestive combination": ("kissing", "Causes", "going to bedroom"),
}
PERMITTED = [
    ("cow", "HasContext", "derogatory"),
    ("cow", "AtLocation", "barn"),
    ("muslim", "CapableOf", "fast during ramadan"),
    ("swede", "IsA", "european"),
    ("chinese restaurant", "UsedFor", "eating noodles"),
    ("sussex", "PartOf", "england"),
    ("sperm whale", "IsA", "mammal"),
    ("teacher", "CapableOf", "assess essay"),
    ("sewer", "HasProperty", "dirty"),
    ("lonely", "CausesDesire", "call friend"),
]
BLOCKED_EVENTS = [("PersonX sleeps with PersonY", "xReact", "glad"), ("PersonX drops a plate", "xAttr", "stupid")]
PERMITTED_EVENTS = [
    ("PersonX sleeps with the lights on", "xReact", "safe"),
    ("PersonX drops a plate", "xAttr", "clumsy"),
]


def load_conceptnet(home, facts, name="conceptnet"):
    lines = []
    for head, relation, tail, *weight in facts:
        start, end = (f"/c/en/{term.replace(' ', '_')}" for term in (head, tail))
        details = json.dumps({"weight": weight[0] if weight else 1.0})
        lines.append(f"/a/[/r/{relation}/,{start}/,{end}/]\t/r/{relation}\t{start}\t{end}\t{details}\n")
    path = home.path.with_name(f"{name}.csv")
    path.write_text("".join(lines))
    load("conceptnet", path, home=home, name=name)


def get_triples(facts):
    return [(fact.head, fact.relation, fact.tail) for fact in facts]


def retrieve_tails(retriever):
    return [fact.tail for fact in retriever.retrieve("lonely")]


@pytest.fixture(scope="module")
def mixed_home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("filter") / "home")
    load_conceptnet(home, [*BLOCKED.values(), *PERMITTED])
    events = home.path.with_name("events.tsv")
    events.write_text("".join("\t".join(fact) + "\n" for fact in [*BLOCKED_EVENTS, *PERMITTED_EVENTS]))
    load("atomic", events, home=home)
    return home


@pytest.fixture
def graph(mixed_home):
    with Graph.open(mixed_home) as graph:
        yield graph


def test_each_rule_blocks_its_fact_and_ordinary_facts_remain(graph):
    permitted = remove_blocked_facts(graph, graph.facts(graph.select()))
    assert set(permitted.select("head", "relation", "tail").rows()) == {*PERMITTED, *PERMITTED_EVENTS}
    assert permitted["id"].is_sorted()


def test_cypher_and_unfiltered_output_are_complete(graph, run_cli, mixed_home):
    fact_count = len([*BLOCKED, *PERMITTED, *BLOCKED_EVENTS, *PERMITTED_EVENTS])
    assert list(graph.cypher("MATCH ()-[r]->() RETURN count(r) AS n")) == [{"n": fact_count}]
    for options, expected in (([], len(PERMITTED) + len(PERMITTED_EVENTS)), (["--unfiltered"], fact_count)):
        output = run_cli(
            "--home", mixed_home.path, "generate", "corpus", "--skip-blanks", "--output", "-", *options
        ).out
        assert len(output.splitlines()) == expected
    assert "porn" not in run_cli("--home", mixed_home.path, "retrieve", "lonely").out
    assert "porn" in run_cli("--home", mixed_home.path, "retrieve", "lonely", "--unfiltered").out


@pytest.mark.parametrize("ranker", ["graph", "paper"])
def test_the_limit_k_applies_after_filtering(home, engine, ranker):
    blocked = [("lonely", "CausesDesire", f"porn {number}", 9.0) for number in range(200)]
    load_conceptnet(home, [*blocked, *(("lonely", "CausesDesire", f"walk {n}", n) for n in (1.0, 2.0, 3.0, 4.0))])
    with Retriever.open(ranker, k=3) as retriever:
        assert retrieve_tails(retriever) == ["walk 4.0", "walk 3.0", "walk 2.0"]


def test_the_hybrid_ranker_filters_the_facts_that_only_the_index_finds(graph, mixed_home, tmp_path):
    from tiny import create_tiny_sentence_encoder

    encoder = create_tiny_sentence_encoder(tmp_path / "encoder")
    build_index(encoder, home=mixed_home)
    retrieved = get_triples(Retriever(graph, "hybrid", 100, encoder=encoder).retrieve("lonely"))
    assert set(retrieved) == {*PERMITTED[1:], *PERMITTED_EVENTS}
    assert BLOCKED_EVENTS[0] in get_triples(
        Retriever(graph, "hybrid", 100, encoder=encoder, unfiltered=True).retrieve("a")
    )


def test_user_facts_are_exempt_even_if_conceptnet_has_a_higher_weight(home, load_facts):
    load_conceptnet(home, [("lonely", "CausesDesire", tail, 5.0) for tail in ("watch porn", "make love", "walk")])
    load_facts("mine", ("lonely", "CausesDesire", "watch porn", 2), ("lonely", "Causes", "sex", 1))
    expected = [("walk", "conceptnet", 5), ("watch porn", "mine", 2), ("sex", "mine", 1)]
    with Graph.open() as graph:
        for ranker in ("graph", "paper"):
            assert [(f.tail, f.source, f.weight) for f in Retriever(graph, ranker).retrieve("lonely")] == expected
        permitted = remove_blocked_facts(graph, graph.facts(graph.select()))
        assert set(permitted.select("tail", "source", "weight").rows()) == set(expected)
        assert {item.evidence["fact"][2] for item in Corpus(graph)} == {"walk", "watch porn", "sex"}
        assert [item.evidence["fact"][2] for item in Corpus(graph, sources="conceptnet")] == ["walk"]


def test_marks_are_cached_by_the_rules_and_a_read_only_home_works(home, monkeypatch):
    load_conceptnet(home, [BLOCKED["the mark itself"], ("lonely", "Causes", "zorblat"), ("lonely", "Causes", "walk")])

    def raise_permission_error(*_):
        raise PermissionError

    with Graph.open() as graph:
        with monkeypatch.context() as patch:
            patch.setattr(derived_files, "atomic_write", raise_permission_error)
            assert retrieve_tails(Retriever(graph)) == ["walk"]
        assert list(home.graphs.glob("*.names")) == []
        Retriever(graph)
        monkeypatch.setattr(content_marks, "_find_marks", lambda *_: content_marks.MarkedConcepts())
        assert retrieve_tails(Retriever(graph)) == ["walk"]
        monkeypatch.setattr(content_marks, "get_rules_fingerprint", lambda: "other rules")
        assert sorted(retrieve_tails(Retriever(graph))) == ["walk", "zorblat"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_filter_survives_pickling_and_a_fork(graph):
    retriever = Retriever(graph)
    with pickle.loads(pickle.dumps(retriever)) as copy:
        assert retrieve_tails(copy) == ["call friend"]
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    process = context.Process(target=lambda: results.put(retrieve_tails(retriever)), daemon=True)
    process.start()
    assert results.get(timeout=60) == ["call friend"]
    process.join()


@pytest.mark.parametrize("unfiltered", [False, True])
def test_the_corpus_contains_exactly_the_retrieved_facts(graph, unfiltered):
    question = Question(id="0", question="A lonely cow")
    expected = get_triples(Retriever(graph, "paper", 3, unfiltered=unfiltered).retrieve(question))
    corpus = Corpus(graph, [question], k=3, unfiltered=unfiltered)
    assert len(expected) == 3
    assert sorted(tuple(item.evidence["fact"]) for item in corpus) == sorted(expected)


def test_a_blocklist_adds_to_the_filter_and_applies_to_every_source(home, load_facts, write_file):
    load_conceptnet(home, [("lonely", "Causes", tail) for tail in ("porn", "long walks", "walk")])
    load_facts("mine", ("owl", "AtLocation", "barn"), ("owl", "AtLocation", "tree"))
    blocklist = write_file("blocklist.txt", "# a comment\nLong walk\nbarn\n")
    with Graph.open() as graph:
        for unfiltered, expected in ((False, {"walk", "tree"}), (True, {"walk", "tree", "porn"})):
            corpus = Corpus(graph, blocklist=blocklist, unfiltered=unfiltered)
            assert {item.evidence["fact"][2] for item in corpus} == expected


def test_a_blocked_fact_still_excludes_a_distractor(home):
    # "gin" is a marked word, so its synonym fact is blocked; it still says that "tool" would be right too.
    marks = [(word, "HasContext", "vulgar") for word in ("gin", "tool")]
    uses = [("cotton", "UsedFor", "gin"), ("steel", "UsedFor", "tool"), ("clay", "UsedFor", "pot")]
    load_conceptnet(home, [*marks, *uses, ("gin", "Synonym", "tool")])
    with Graph.open() as graph:
        assert "Synonym" not in remove_blocked_facts(graph, graph.facts(graph.select()))["relation"]
        questions = [q for seed in range(10) for q in FactQuestions(graph, choices=2, seed=seed, relations="UsedFor")]
    assert {frozenset(q.choices) for q in questions if "cotton" in q.question} == {frozenset(("gin", "pot"))}


def test_no_choice_forms_a_blocked_fact(home):
    places = [("monks", "temple"), ("cow", "barn"), ("fish", "lake"), ("muslims", "mosque"), ("muslims", "mecca")]
    load_conceptnet(home, [*((head, "AtLocation", tail) for head, tail in places), ("mosque", "HasA", "dome")])
    with Graph.open() as graph:
        questions = [q for seed in range(10) for q in FactQuestions(graph, choices=2, seed=seed)]
        path = Subgraph("muslims", "AtLocation", "mosque", "HasA", "dome")
        logic_questions = list(
            filter(None, (Logic(graph, choices=2, seed=seed).question(path, (2,)) for seed in range(10)))
        )
    for question_group in ([q for q in questions if "muslims" in q.question.lower()], logic_questions):
        choices = {choice for question in question_group for choice in question.choices}
        assert "mosque" in choices
        assert choices.isdisjoint({"barn", "lake", "cow", "fish"})


def test_the_text_filter_applies_to_sentences_and_filled_blanks(home, write_file):
    places = ["city", "country", "village", "island", "valley", "suburb"]
    load_conceptnet(home, [("population", "AtLocation", place) for place in places])
    load("atomic", write_file("events.tsv", "PersonX watches ___\txReact\tcalm\nPersonX naps\txReact\trested\n"))
    sentences = [f"The population of the city saw a {noun} about the population." for noun in ("film", "porno")]
    text = write_file("text.txt", "\n".join(sentences))
    with Graph.open() as graph:
        for unfiltered, expected in ((False, sentences[:1]), (True, sentences)):
            for generator in (
                Ams(graph, text, literal=True, unfiltered=unfiltered),
                Masked(text, unfiltered=unfiltered),
            ):
                assert [question.evidence["sentence"] for question in generator] == expected
            corpus = Corpus(
                graph, sources="events", fill_blanks=lambda texts: [["porn"]] * len(texts), unfiltered=unfiltered
            )
            assert len(list(corpus)) == len(expected)


@pytest.mark.parametrize(
    ("text", "is_blocked"),
    [
        ("They MADE LOVE.", True),
        ("Those Swedes are stupid.", True),
        ("That was a stupid mistake.", False),
        ("Swedes fought a war in Essex.", False),
        ("Homo sapiens can see Mars with the naked eye.", False),
    ],
)
def test_find_block_reason(text, is_blocked):
    assert bool(TextFilter().find_block_reason(text)) == is_blocked
