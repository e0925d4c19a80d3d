"""The partitions of a table, and the interface for applying a function to each of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from densel.preprocessing.containers import as_table, get_dimensions, is_pandas
from densel.sources.fingerprints import INPUT_CHANGED_MESSAGE


@dataclass(frozen=True)
class Partition:
    """Consecutive rows of a table, in the containers that the user passed."""

    X: Any
    y: Any
    start: int
    """The index of the first row in the whole table, for messages about rows without labels."""

    def convert_features(self) -> Any:
        """Return `as_table(X)`. A DataFrame that this creates is indexed from `start`."""
        table = as_table(self.X)
        if is_pandas(table) and table is not self.X:
            table.index += self.start
        return table


class PartitionMapper(Protocol):
    """Applies a function to every partition of a table. Each call is one pass over the data.

    The function and its arguments must be picklable, since they may be sent to Dask workers.
    """

    def map[ResultT](self, function: Callable[[Partition], ResultT]) -> Iterable[ResultT]:
        """Return `function(partition)` for each partition, in order."""

    def map_with_arguments[ArgumentT, ResultT](
        self, function: Callable[[Partition, ArgumentT], ResultT], arguments: Sequence[ArgumentT]
    ) -> Iterable[ResultT]:
        """Return `function(partition, arguments[i])` for each partition i, in order."""


class StreamMapper:
    """A `PartitionMapper` that reads the `(X, y)` pairs of a re-iterable `parts` one at a time."""

    def __init__(self, parts: Iterable[tuple[Any, Any]]) -> None:
        if iter(parts) is parts:
            raise TypeError(
                "parts is read several times, so it cannot be an iterator; got "
                f"{type(parts).__name__}. Pass a list or another re-iterable object."
            )
        self._parts = parts

    def map[ResultT](self, function: Callable[[Partition], ResultT]) -> Iterator[ResultT]:
        for partition in self._iter_partitions():
            yield function(partition)

    def map_with_arguments[ArgumentT, ResultT](
        self, function: Callable[[Partition, ArgumentT], ResultT], arguments: Sequence[ArgumentT]
    ) -> Iterator[ResultT]:
        n_partitions = 0
        for partition in self._iter_partitions():
            if n_partitions == len(arguments):
                raise ValueError(INPUT_CHANGED_MESSAGE)
            yield function(partition, arguments[n_partitions])
            n_partitions += 1
        if n_partitions < len(arguments):
            raise ValueError(INPUT_CHANGED_MESSAGE)

    def _iter_partitions(self) -> Iterator[Partition]:
        start = 0
        for X, y in self._parts:
            yield Partition(X, y, start)
            start += get_dimensions(X)[0]
