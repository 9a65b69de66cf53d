"""The parts of the ranker's SQL that are written out for each source and value."""

from dataclasses import dataclass

from cfdb.sources.registry import SOURCES, VALUES, Source, Value

_VOTES = [value for source in SOURCES for value in source.votes]
# Each value has this many numbers in the request's `weights`; see _with_ranker.
_NUMBERS = 5


def _numbers(value: Value) -> list[str]:
    return [f"w[{_NUMBERS * VALUES.index(value) + place + 1}]" for place in range(_NUMBERS)]


def _term(value: Value) -> str:
    return f"cfdb._term(v.{value.name}, v.own IS NOT NULL, {', '.join(_numbers(value)[:4])})"


def _share(values: tuple[Value, ...]) -> str:
    """One row's part in the terms of the candidate v."""
    return " + ".join(
        f"coalesce({_term(each)} * part.{each.name} / nullif(v.{each.name}, 0), 0)"
        for each in values
    )


@dataclass(frozen=True)
class Fragments:
    source: Source

    def __getattr__(self, name: str) -> object:
        return getattr(self.source, name)

    @property
    def is_on(self) -> str:
        return f"'{self.name}' = ANY (r.sources)"

    @property
    def vote_names(self) -> str:
        return ", ".join(value.name for value in self.source.votes)

    @property
    def lookup_names(self) -> str:
        return ", ".join(value.name for value in self.source.looks_up)

    @property
    def vote_sums(self) -> str:
        return ", ".join(f"sum({value.name})" for value in self.source.votes)

    @property
    def number(self) -> int:
        return SOURCES.index(self.source) + 1

    @property
    def promise(self) -> str:
        """What its votes add to the rough score that picks the candidates."""
        parts = [
            f"coalesce(sum({each.name}) * {_numbers(each)[4]}, 0)" for each in self.source.votes
        ]
        return " + ".join(parts)

    @property
    def lookup_sums(self) -> str:
        return ", ".join(f"sum({value.name}) AS {value.name}" for value in self.source.looks_up)

    @property
    def vote_columns(self) -> str:
        return ", ".join(
            f"{'' if value in self.source.votes else 'NULL::float8 AS '}{value.name}"
            for value in _VOTES
        )

    @property
    def vote_share(self) -> str:
        return _share(self.source.votes)

    @property
    def lookup_share(self) -> str:
        return _share(self.source.looks_up)

    @property
    def runs(self) -> str:
        return f"r.list = ANY (ARRAY{list(self.source.lists)}) AND {self.source.when}"


LISTS = {
    "ranker_sources": [Fragments(source) for source in SOURCES if source.values],
    "voters": [Fragments(source) for source in SOURCES if source.votes],
    "lookups": [Fragments(source) for source in SOURCES if source.looks_up],
    "proposers": [Fragments(source) for source in SOURCES if source.proposes],
    "values": VALUES,
    "votes": _VOTES,
}
CONSTANTS = {
    "pivoted_votes": ", ".join(
        f"sum(votes[{place}]) FILTER (WHERE source = {number}) AS {value.name}"
        for number, source in enumerate(SOURCES, 1)
        for place, value in enumerate(source.votes, 1)
    ),
    "logit": " + ".join(f"coalesce({_term(value)}, 0)" for value in VALUES),
    "first_weights": ", ".join(
        f"({place}, '{each.name}', {each.scale}::float8, {each.weight}::float8, "
        f"{0.2 / each.scale * each.finds}::float8)"
        for place, each in enumerate(VALUES)
    ),
}
