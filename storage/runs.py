"""The catalog's record of a training or scoring run."""

from typing import Any

import msgspec
from xxhash import xxh3_128_hexdigest


class DataSet(msgspec.Struct, frozen=True):
    """The data of a run: its `files`, the number of `items`, and the SHA-256 `checksum` of the parsed items."""

    files: list[str]
    items: int
    checksum: str


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """One training or scoring run.

    Attributes:
        id: The unique ID.
        family: A fingerprint shared by runs that differ only in their seeds.
        name: The display name.
        finished: The completion time, in UTC and ISO 8601.
        model: The name or path of the initial model.
        output: The directory of the trained model, if one was saved.
        settings: The run's settings, by name.
        data: The data sets, under the keys `train`, and `dev` or `holdout`.
        sources: The checksums of the graph sources that the model attends to, by source name.
        metrics: The measurements, such as `accuracy` and `losses`.
        predictions: One record per evaluated question.
        note: A free-text note.
    """

    id: str
    family: str
    name: str
    finished: str
    model: str
    output: str | None
    settings: dict[str, Any]
    data: dict[str, DataSet]
    sources: dict[str, str] = {}
    metrics: dict[str, Any]
    predictions: list[dict[str, Any]]
    note: str = ""

    @property
    def evaluation_data(self) -> DataSet | None:
        """The evaluation data set (`dev`, otherwise `holdout`), or None."""
        return self.data.get("dev") or self.data.get("holdout")

    @property
    def accuracy(self) -> float | None:
        """The accuracy on the evaluation data set, or None if it was not measured."""
        return self.metrics.get("accuracy")


def compute_fingerprint(*parts: object) -> str:
    """Return a 128-bit hexadecimal hash of the JSON-serializable `parts`, independent of key order."""
    return xxh3_128_hexdigest(msgspec.json.encode(parts, order="sorted"))
