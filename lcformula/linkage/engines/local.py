"""The embedded engine: one process, with a thread for each core."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from tqdm.auto import tqdm

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, check_count
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.chunks import Chunk, Tally, compare_chunk
from lcformula.linkage.blocking.keys import Rule, bucket_codes, rule_codes
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.report import RuleCount
from lcformula.linkage.compare.kernel import Kernel
from lcformula.linkage.engines.interface import T, blank_bits, hash_limit, same_id_labels
from lcformula.linkage.model.scoring import (
    ChunkScorer,
    Frequencies,
    Scored,
    Scorer,
    own_frequencies,
    pair_table,
)
from lcformula.linkage.records.placeholders import COMMONEST, compared_codes, with_placeholders
from lcformula.linkage.records.table import (
    Coded,
    DateOrder,
    Raw,
    Records,
    combine,
    date_styles,
    read_ids,
    repeated_id_error,
)
from lcformula.linkage.records.text import as_arrow, as_text
from lcformula.linkage.resolve.clustering import lone_label
from lcformula.linkage.schema.schema import Column, Schema

# The patterns of compared pairs take a byte or two each. Past this they go to a temporary file.
MEMORY_FOR_PAIRS = 256 * 2**20


class LocalEngine:
    most_pairs = limits.CANDIDATE_PAIRS

    def __init__(
        self,
        frames: Sequence[pd.DataFrame],
        schema: Schema,
        date_order: DateOrder,
        threads: int | None,
    ):
        if threads is not None:
            check_count("threads", threads, least=1)
        self.frames, self.schema, self._date_order = frames, schema, date_order
        self.threads = threads or joblib.cpu_count()
        self.sizes = [len(frame) for frame in frames]
        self._blocks: dict[Rule, Blocks] = {}
        jobs: list[Callable[[], Any]] = [partial(self._ids, file) for file in range(len(frames))]
        jobs += [partial(self._column, column) for column in schema.columns.values()]
        done = list(self.each(lambda job: job(), jobs))
        ids, hashes = zip(*done[: len(frames)], strict=True)
        columns = dict(zip(schema.columns, done[len(frames) :], strict=True))
        self.records = Records(list(ids), np.concatenate(hashes), columns)
        self.schema = with_placeholders(schema, self._commonest)

    def _commonest(self, name: str) -> pd.Series:
        codes, values = self.records.columns[name]
        counts = pd.Series(np.bincount(codes, minlength=1)).iloc[1:].nlargest(COMMONEST)
        return counts.set_axis(values.strings(counts.index.to_numpy()))

    def each(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """``map`` on the threads. Few items are in hand at once, so an interrupt acts quickly."""
        items = iter(items)
        with ThreadPoolExecutor(self.threads) as pool:
            while batch := list(islice(items, 32 * self.threads)):
                yield from pool.map(function, batch)

    def _ids(self, file: int) -> tuple[Any, Array]:
        source = self.schema.sources[file]
        ids, hashes = read_ids(self.frames[file][source.id], source)
        ordered = np.sort(hashes)
        suspects = ids.filter(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
        for entry in pc.value_counts(suspects):
            if entry["counts"].as_py() > 1:
                raise repeated_id_error(source, entry["values"].as_py())
        return ids, hashes

    def _column(self, compared: Column) -> Coded:
        parts = [
            Raw.read(frame[name], name)
            for frame, name in zip(self.frames, compared.headers, strict=True)
        ]
        styles: Sequence[Any] = [None] * len(parts)
        if compared.kind == "date":
            styles = date_styles(
                compared,
                self.schema.sources,
                [part.date_evidence() for part in parts],
                self._date_order,
            )
        return combine(
            [part.cleaned(compared, style) for part, style in zip(parts, styles, strict=True)]
        )

    def blank_sets(self) -> list[pd.Series]:
        by_file = np.split(blank_bits(self.records, self.schema), np.cumsum(self.sizes)[:-1])
        return [pd.Series(bits).value_counts() for bits in by_file]

    @cached_property
    def value_counts(self) -> dict[str, Array]:
        return {
            name: np.bincount(
                compared_codes(self.records, self.schema, name),
                minlength=len(self.records.columns[name].values),
            )
            for name in (own.name for own in self.schema.comparisons)
        }

    def frequencies(self, name: str) -> Frequencies:
        counts = self.value_counts[name][1:]
        shared = counts[counts > 1]
        return own_frequencies(
            int(counts.sum()), int(counts @ counts), shared.min() if len(shared) else None
        )

    def on_sample(self, shares: Sequence[float], function: Callable[[Records], T]) -> T:
        if min(shares) >= 1:
            return function(self.records)
        highest = np.repeat(np.array(list(map(hash_limit, shares)), dtype=np.uint64), self.sizes)
        return function(self.records.take(np.flatnonzero(self.records.hashes >> 1 <= highest)))

    def blocks(self, rules: Sequence[Rule]) -> list[Blocks]:
        for key in {key for rule in rules for key in rule}:
            if str(key.column) not in self.records.columns:
                self.records.columns[str(key.column)] = self._column(
                    self.schema.find(key.column)[1]
                )

        def group(rule: Rule) -> Blocks:
            return self._blocks.get(rule) or Blocks(
                rule_codes(self.records, rule), self.schema.pairing.sides(self.records.sources)
            )

        self._blocks = dict(zip(rules, self.each(group, rules), strict=True))
        return [self._blocks[rule] for rule in rules]

    def count(self, rules: Sequence[Rule]) -> tuple[list[RuleCount], int]:
        counts, reached = [], np.zeros(len(self.records), dtype=bool)
        for rule, blocks in zip(rules, self.blocks(rules), strict=True):
            reached |= blocks.has_key
            if not blocks.pairs:
                counts.append(RuleCount(0))
                continue
            record, size, pairs = blocks.largest()
            columns = [self.records.columns[str(key.column)] for key in rule]
            parts = [
                key.of(c.values.text.take(c.codes[[record]]))[0].as_py()
                for key, c in zip(rule, columns, strict=True)
            ]
            counts.append(RuleCount(blocks.pairs, " + ".join(parts), size, pairs))
        return counts, int((~reached).sum())

    def compare(self, plan: Plan) -> "LocalComparisons":
        return LocalComparisons(self, plan)

    def table(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame

    def rows(self, file: int, ids: Any) -> Array:
        """The row of each id in a file, or -1. Ids are matched as text if their types differ."""
        own, wanted = self.records.ids[file], as_arrow(ids)
        if own.type != wanted.type:
            own, wanted = as_text(own, "id"), as_text(wanted, "id")
        return np.asarray(pc.index_in(wanted, own).fill_null(-1))

    def clusters(self, labels: list[pd.DataFrame]) -> pd.DataFrame:
        frames = []
        for file, (ids, linked) in enumerate(zip(self.records.ids, labels, strict=True)):
            found = pc.index_in(ids, as_arrow(linked["id"]).cast(ids.type))
            alone = lone_label(ids, file) if self.schema.pairing.between else ids
            cluster = pc.coalesce(as_arrow(linked["cluster"]).cast(alone.type).take(found), alone)
            frames.append(pa.table({"id": ids, "cluster": cluster}).to_pandas())
        if not self.schema.pairing.between:
            return frames[0]
        return (
            pd.concat(frames, keys=["left", "right"], names=["file"])
            .reset_index(0)
            .reset_index(drop=True)
        )

    def fetch(self, file: int, ids: pd.Series) -> pd.DataFrame:
        return self.frames[file][
            [self.schema.columns[name].headers[file] for name in self.schema.names]
        ].iloc[self.rows(file, ids)]


class _Stored(NamedTuple):
    blocks: Blocks
    start: int
    offset: int
    patterns: int
    pairs: int


class LocalComparisons:
    """Compares each pair once. Only its pattern is kept: the pair is quick to build again."""

    def __init__(self, engine: LocalEngine, plan: Plan):
        self._engine, records = engine, engine.records
        self._file = tempfile.SpooledTemporaryFile(MEMORY_FOR_PAIRS)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock, self._stored = threading.Lock(), list[_Stored]()
        every = engine.blocks([*plan.rules, *plan.training_only])
        self._blocks = every[: len(plan.rules)]
        kernel, tallies = Kernel(records, engine.schema), [Tally(), Tally(), Tally()]
        labels = [blocks.labels for blocks in every[:-1]]
        passes = [(plan.use(i), blocks, labels[:i]) for i, blocks in enumerate(every)]
        if plan.buckets:
            sample = Blocks(
                bucket_codes(records.hashes, plan.buckets, plan.seed),
                engine.schema.pairing.sides(records.sources),
            )
            passes.append((plan.use(len(every)), sample, same_id_labels(records, plan)))
        jobs = [
            (use, blocks, start, earlier)
            for use, blocks, earlier in passes
            for start in blocks.chunks
        ]

        def compare(job: Any) -> tuple[Chunk, tuple[Array, Array]]:
            chunk = compare_chunk(kernel, *job[1:])
            return chunk, chunk.tally()

        done = _progress(engine.each(compare, jobs), len(jobs), "Comparing")
        for (use, blocks, start, _), (chunk, tally) in zip(jobs, done, strict=True):
            tallies[use].add(*tally)
            if use == 0:
                self._stored.append(_Stored(blocks, start, self._file.tell(), *map(len, chunk)))
                self._file.write(chunk.patterns.tobytes() + chunk.places.tobytes())
        self.candidates, self.training_only, self.sample = (tally.total() for tally in tallies)

    def _load(self, stored: _Stored) -> Chunk:
        dtype = np.min_scalar_type(stored.patterns)
        with self._lock:
            self._file.seek(stored.offset)
            patterns, places = (
                self._file.read(8 * stored.patterns),
                self._file.read(dtype.itemsize * stored.pairs),
            )
        return Chunk(np.frombuffer(patterns, np.int64), np.frombuffer(places, dtype))

    def map_scored(self, scorer: Scorer, wanted: Array, function: Callable[[Scored], T]) -> list[T]:
        bound = ChunkScorer(scorer, self._engine.records, self._engine.value_counts, wanted)

        def apply(stored: _Stored) -> T:
            return function(bound.score(self._load(stored), stored.blocks.build(stored.start)))

        return list(_progress(self._engine.each(apply, self._stored), len(self._stored), "Scoring"))

    def pairs(self, scorer: Scorer, least_probability: float) -> pd.DataFrame:
        wanted = scorer.worth(least_probability)
        advice = "Use pairs_above(), with a probability."
        limits.enforce(
            self.candidates[wanted].sum(), limits.PAIRS_IN_ONE_FRAME, "Pairs in one table", advice
        )
        tables = self.map_scored(scorer, wanted, partial(pair_table, scorer, least_probability))
        return (
            pa.concat_tables(tables)
            .sort_by([("left_id", "ascending"), ("right_id", "ascending")])
            .to_pandas()
        )

    def count_among_candidates(self, scorer: Scorer, pairs: pd.DataFrame) -> int:
        engine = self._engine
        left, right = engine.rows(0, pairs["left_id"]), engine.rows(-1, pairs["right_id"])
        if min(left.min(initial=0), right.min(initial=0)) < 0:
            raise DataError("The truth names an id that is not among the records.")
        right = right + sum(engine.sizes[:-1])
        return int(
            np.any([own.labels[left] == own.labels[right] for own in self._blocks], axis=0).sum()
        )


def _progress(items: Iterable[T], chunks: int, what: str) -> Iterable[T]:
    shape = "{l_bar}{bar}| {elapsed}<{remaining}"
    return tqdm(items, what, chunks, delay=2, disable=None, leave=False, bar_format=shape)
