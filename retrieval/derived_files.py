"""Cache data that is derived from the facts, such as the index of concept names, in the home's graph directory."""

from collections.abc import Callable
from contextlib import suppress

import msgspec
from xxhash import xxh3_128_hexdigest

from ..storage import Home
from ..storage.files import atomic_write


def load_or_build[Value](home: Home, key: object, value_type: type[Value], build: Callable[[], Value]) -> Value:
    """Return the `value_type` that `home` caches under `repr(key)`, calling `build` if it is missing or damaged.

    If `home` is read-only, the result of `build` is returned without being cached.
    """
    path = home.graphs / f"{xxh3_128_hexdigest(repr(key).encode())}.names"
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=value_type)
    except OSError, msgspec.DecodeError:
        value = build()
    with suppress(OSError), atomic_write(path) as stream:
        stream.write(msgspec.msgpack.encode(value, order="deterministic"))
    return value
