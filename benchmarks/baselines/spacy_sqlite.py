"""A script version of the paper's retrieval: spaCy without its parser and NER, indexed SQLite, and a cache.

Arguments: the database, then optionally a questions file and an output file. Without these two, it reads one text
per line from standard input and prints the elapsed seconds for each.
"""

import gzip
import json
import sqlite3
import sys
import time
from functools import cache

import spacy

database_path, *files = sys.argv[1:]
connection = sqlite3.connect(database_path)
IDF = dict(connection.execute("SELECT word, idf FROM idf"))


@cache
def fetch_facts(word: str) -> list[dict]:
    """Return the 30 facts of highest weight whose head or tail is `word`."""
    rows = connection.execute(
        "SELECT head, relation, tail, weight FROM facts WHERE head = ?1 OR tail = ?1 ORDER BY weight DESC LIMIT 30",
        (word,),
    )
    return [
        {"head": head, "relation": relation, "tail": tail, "weight": weight, "source": "edges", "keyword": word}
        | {"score": weight * IDF.get(word, 16), "text": f"{head} {relation} {tail}"}
        for head, relation, tail, weight in rows
    ]


def retrieve_facts(doc: spacy.tokens.Doc) -> dict:
    """Return the keywords of `doc` and its 30 highest-scoring facts."""
    words = {token.lemma_.lower() for token in doc if token.pos_ in ("NOUN", "VERB", "ADJ") and not token.is_stop}
    top_facts = {}
    for fact in sorted((fact for word in words for fact in fetch_facts(word)), key=lambda fact: -fact["score"]):
        top_facts.setdefault((fact["head"], fact["relation"], fact["tail"]), fact)
        if len(top_facts) == 30:
            break
    return {"keywords": {word: IDF.get(word, 16) for word in words}, "facts": list(top_facts.values())}


nlp = spacy.load("en_core_web_sm", exclude=["parser", "ner"])
if not files:
    for text in sys.stdin:
        start = time.perf_counter()
        retrieve_facts(nlp(text.strip()))
        print(time.perf_counter() - start, flush=True)
    sys.exit()
questions_path, output_path = files
with gzip.open(questions_path, "rt") as lines, open(output_path, "w") as output_file:  # noqa: PTH123
    texts = (" ".join(json.loads(line).values()) for line in lines)
    for index, doc in enumerate(nlp.pipe(texts, batch_size=256)):
        print(json.dumps({"id": index, **retrieve_facts(doc)}), file=output_file)
