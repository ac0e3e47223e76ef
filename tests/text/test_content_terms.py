import shutil

import pytest

from sensegraph.text import content_terms

RULE_MODULES = [
    "text/content_terms.py",
    "text/content_text.py",
    "retrieval/filtering/content_filter.py",
    "retrieval/filtering/content_marks.py",
]


@pytest.mark.parametrize("module", RULE_MODULES)
def test_the_rules_fingerprint_changes_with_each_rule_module(module, tmp_path, monkeypatch):
    for package in ("text", "retrieval"):
        shutil.copytree(content_terms._PACKAGE_ROOT / package, tmp_path / package)
    expected = content_terms.get_rules_fingerprint()
    monkeypatch.setattr(content_terms, "_PACKAGE_ROOT", tmp_path)
    compute_fingerprint = content_terms.get_rules_fingerprint.__wrapped__
    assert compute_fingerprint() == expected
    (tmp_path / module).write_text((tmp_path / module).read_text("utf-8") + "# changed\n", "utf-8")
    assert compute_fingerprint() != expected
