import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sensegraph.retrieval import caching


class RecordingFetcher:
    def __init__(self):
        self.calls = []

    def __call__(self, keys):
        self.calls.append(keys)
        return [key.upper() for key in keys]


@pytest.fixture
def fetcher():
    return RecordingFetcher()


@pytest.fixture
def cache(fetcher, monkeypatch):
    """A cache with a capacity of two entries."""
    monkeypatch.setattr(caching, "_MAX_CACHED_FACTS", 8)
    return caching.KeywordCache(4, fetcher)


def test_only_the_oldest_entry_is_evicted(cache, fetcher):
    for keys in ("aba", "ab", "c", "bc", "a"):
        assert cache.get_or_fetch_many(keys) == {key: key.upper() for key in keys}
    assert fetcher.calls == [["a", "b"], ["c"], ["a"]]


def test_a_batch_larger_than_the_capacity_is_returned_in_full(cache, fetcher):
    for _ in range(2):
        assert cache.get_or_fetch_many("abcd") == {"a": "A", "b": "B", "c": "C", "d": "D"}
    assert fetcher.calls == [["a", "b", "c", "d"], ["a", "b"]]


def test_a_pickled_cache_keeps_its_entries(cache, fetcher):
    cache.get_or_fetch_many("a")
    cache_copy, fetcher_copy = pickle.loads(pickle.dumps((cache, fetcher)))
    assert cache_copy.get_or_fetch_many("ab") == {"a": "A", "b": "B"}
    assert fetcher_copy.calls == [["a"], ["b"]]


def test_threads_get_correct_values_during_eviction(cache):
    batches = ["abc", "cde", "efa"] * 500
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(cache.get_or_fetch_many, batches))
    assert results == [{key: key.upper() for key in keys} for keys in batches]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_the_lock_is_held_does_not_deadlock(cache):
    caching._CACHE_LOCK.acquire()
    threading.Timer(0.2, caching._CACHE_LOCK.release).start()
    process = multiprocessing.get_context("fork").Process(target=cache.get_or_fetch_many, args=("a",), daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
