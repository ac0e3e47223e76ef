"""Generate training data from the graph and from text.

The exported names are imported on first use, so that `--help` can import `config` without the graph engines.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..tasks import FactSentence
    from .generators.ams import Ams
    from .generators.base import Generator
    from .generators.corpus import Corpus
    from .generators.logic import Logic
    from .generators.masked import Masked
    from .generators.qa import FactQuestions

__all__ = ["Ams", "Corpus", "FactQuestions", "FactSentence", "Generator", "Logic", "Masked"]

_EXPORT_MODULES = {
    "Ams": ".generators.ams",
    "Corpus": ".generators.corpus",
    "FactQuestions": ".generators.qa",
    "FactSentence": "..tasks",
    "Generator": ".generators.base",
    "Logic": ".generators.logic",
    "Masked": ".generators.masked",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORT_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
