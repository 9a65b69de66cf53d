"""The parts of the ranker's SQL that are written out for each source and value."""

from dataclasses import dataclass

from cfdb.sources.registry import SOURCES, VALUES, Source, Value

_LINKED = [value for source in SOURCES if source.has_links for value in source.votes]
# Each value has this many numbers in the request's `weights`; see _weights_for.
_NUMBERS = 5


def _numbers(value: Value) -> list[str]:
    return [f"w[{_NUMBERS * VALUES.index(value) + place + 1}]" for place in range(_NUMBERS)]


def _term(value: Value) -> str:
    return f"cfdb._term(v.{value.name}, v.is_own, {', '.join(_numbers(value)[:4])})"


def _share(values: tuple[Value, ...]) -> str:
    """One row's part in the terms of the candidate v."""
    return " + ".join(
        f"coalesce({_term(each)} * part.{each.name} / nullif(v.{each.name}, 0), 0)"
        for each in values
    )


def _sums(values: tuple[Value, ...]) -> str:
    return ", ".join(f"sum({value.name}) AS {value.name}" for value in values)


@dataclass(frozen=True)
class Fragments:
    source: Source

    def __getattr__(self, name: str) -> object:
        return getattr(self.source, name)

    @property
    def runs(self) -> str:
        return f"r.list = ANY (ARRAY{list(self.source.lists)}) AND {self.source.when}"

    @property
    def is_on(self) -> str:
        return f"'{self.name}' = ANY (r.sources)"

    @property
    def vote_names(self) -> str:
        return ", ".join(value.name for value in self.source.votes)

    @property
    def vote_sums(self) -> str:
        return _sums(self.source.votes)

    @property
    def vote_types(self) -> str:
        return ", ".join(f"{value.name} float8" for value in self.source.votes)

    @property
    def weighed_votes(self) -> str:
        return ", ".join(f"{value.name} * weight" for value in self.source.votes)

    @property
    def factors(self) -> str:
        """What a row of its links adds to each linked value, per unit of weight."""
        return ", ".join(each.name if each in self.source.votes else "NULL" for each in _LINKED)

    @property
    def vote_terms(self) -> str:
        return " + ".join(map(_term, self.source.votes))

    @property
    def vote_share(self) -> str:
        return _share(self.source.votes)

    @property
    def promise(self) -> str:
        """What its votes add to the rough score that picks the candidates."""
        return " + ".join(
            f"coalesce(v.{each.name} * {_numbers(each)[4]}, 0)" for each in self.source.votes
        )

    @property
    def lookup_names(self) -> str:
        return ", ".join(value.name for value in self.source.looks_up)

    @property
    def lookup_sums(self) -> str:
        return _sums(self.source.looks_up)

    @property
    def lookup_totals(self) -> str:
        return self.lookup_sums if self.source.itemizes else self.lookup_names

    @property
    def lookup_terms(self) -> str:
        return " + ".join(map(_term, self.source.looks_up))

    @property
    def lookup_share(self) -> str:
        return _share(self.source.looks_up)


# `repeats` comes first, since the others' terms depend on which items it calls the asker's own.
_VOTERS = sorted((Fragments(s) for s in SOURCES if s.votes), key=lambda s: s.name != "repeats")
LISTS = {
    "ranker_sources": [Fragments(source) for source in SOURCES if source.values],
    "voters": _VOTERS,
    "plain_voters": [voter for voter in _VOTERS if not voter.has_links],
    "linkers": [voter for voter in _VOTERS if voter.has_links],
    "lookups": [Fragments(source) for source in SOURCES if source.looks_up],
    "proposers": [Fragments(source) for source in SOURCES if source.proposes],
}
_FIRST = [(1 / v.scale, v.weight, 0, 0, 0.2 / v.scale * v.finds) for v in VALUES]
CONSTANTS = {
    "link_sums": ", ".join(
        f"sum(weight * factors[{place}]) AS {value.name}" for place, value in enumerate(_LINKED, 1)
    ),
    "value_names": f"ARRAY{[value.name for value in VALUES]}",
    "first_weights": f"ARRAY{[number for numbers in _FIRST for number in numbers]}::float8[]",
}
