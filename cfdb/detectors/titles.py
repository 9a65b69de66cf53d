"""Pairs of titles that may name one product. Titles meet through shared keys, never all pairs."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import combinations, permutations
from typing import NamedTuple

ARTICLES = {"the", "a", "an"}
ROMAN = {"ii": "2", "iii": "3", "iv": "4", "vi": "6", "vii": "7", "viii": "8", "ix": "9"}
# Words that tell the members of a series or a product line apart, as do digits and single letters.
SERIAL_WORDS = {
    *("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("part", "vol", "volume", "episode", "chapter", "season", "book", "size"),
    *("xi", "xii", "xiii", "xs", "xxs", "xl", "xxl", "xxxl"),
}
EDITION_WORDS = {
    *("edition", "cut", "version", "remaster", "remastered", "reissue", "reprint", "restored"),
    *("anniversary", "deluxe", "extended", "unrated", "uncut", "unabridged", "illustrated"),
    *("cover", "hardcover", "hardback", "paperback", "softcover", "ebook", "audiobook"),
    *("dvd", "vhs", "bluray", "4k", "uhd", "imax", "widescreen", "fullscreen", "vinyl"),
}


class TitlesConfig(NamedTuple):
    """Chosen by judgment."""

    max_sharers: int = 12  # A title that more items share, such as "Untitled", identifies none.
    max_typo_uses: int = 2  # A word that more titles use is not a misspelling.
    min_typo_length: int = 4  # Shorter words are often codes, as in "AA" and "AAA".


CONFIG = TitlesConfig()

_YEAR = re.compile(r"[(\[]\s*((?:18|19|20)\d\d)\s*[)\]]")
_BREAK = re.compile(r"[()\[\]]|[:,;]\s|\s[-\u2013\u2014/|]\s")
_LATIN_ACCENT = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")
_SILENT = re.compile(r"['\u2019`]|(?<=\d),(?=\d{3})|(?<=blu)[- ](?=ray)")
# Keeps what tells "1.5" from "15" and "C++" from "C", and the vowel signs of Asian scripts.
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u1dff\u3099\u309a]|(?<=\d)[./](?=\d))+[+#]*")


class Likeness(StrEnum):
    """How two titles differ, apart from case, accents, articles and punctuation."""

    SAME = "same title"
    EDITION = "same title but for the edition"
    SLIP = "same title but for a doubled or swapped letter"
    LETTER = "same title but for one letter"
    NOTE = "same title but for a note in brackets"
    SUBTITLE = "same title but for a subtitle"


class Match(NamedTuple):
    likeness: Likeness
    years: int  # how many of the two titles give one; titles of different years never match
    letters: int  # the length of the text that they share


# A title's words, grouped as its brackets, colons, commas and dashes group them.
_Parts = list[list[str]]
_Spellings = dict[str, list[tuple[str, Likeness]]]


class _Title(NamedTuple):
    parts: _Parts
    year: str | None
    ends_in_bracket: bool


def match_titles(titles: Sequence[str | None]) -> dict[tuple[int, int], Match]:
    """The closest likeness of each pair of positions, the lower position first."""
    parsed = {item: _parse(title) for item, title in enumerate(titles) if title}
    matches: dict[tuple[int, int], Match] = {}
    for item, other, likeness, key in _candidates(parsed):
        years = [year for year in (parsed[item].year, parsed[other].year) if year]
        if item != other and len(set(years)) < 2:
            pair = min(item, other), max(item, other)
            matches.setdefault(pair, Match(likeness, len(years), len(key)))
    return matches


def _candidates(titles: dict[int, _Title]) -> Iterator[tuple[int, int, Likeness, str]]:
    """Two items, their likeness and the key that they share; the closer likenesses first."""
    owners: dict[str, dict[int, Likeness]] = {}
    for item, title in titles.items():
        for key in _keys(title.parts):
            owners.setdefault(key, {})[item] = Likeness.SAME
        if (plain := _without_editions(title.parts)) != title.parts:
            for key in _keys(plain):
                owners.setdefault(key, {}).setdefault(item, Likeness.EDITION)
    owners = {key: items for key, items in owners.items() if len(items) <= CONFIG.max_sharers}

    for key, items in owners.items():
        for item, other in combinations(items, 2):
            same = items[item] == items[other] == Likeness.SAME
            yield item, other, Likeness.SAME if same else Likeness.EDITION, key
    spellings = _spellings(titles.values())
    for item, title in titles.items():
        for likeness, variant in _variants(title, spellings):
            for key in _keys(variant):
                yield from ((item, other, likeness, key) for other in owners.get(key, ()))


def _parse(title: str) -> _Title:
    text = _LATIN_ACCENT.sub("", unicodedata.normalize("NFKD", title).casefold())
    years = _YEAR.findall(text)
    text = _SILENT.sub("", _YEAR.sub(" ", text)).replace("&", " and ")
    parts = [[ROMAN.get(word, word) for word in _WORD.findall(p)] for p in _BREAK.split(text)]
    year = years[-1] if years else None
    return _Title([part for part in parts if part], year, text.rstrip().endswith((")", "]")))


def _keys(parts: _Parts) -> list[str]:
    """The title run together: with its articles, then without. "Vitamin A" keeps its "a"."""
    words = [word for part in parts for word in part]
    bare = [word for part in parts for word in _without_article(part) if word != "the"]
    keys = ("".join(word for word in chosen if word != "and") for chosen in (words, bare))
    return [key for key in dict.fromkeys(keys) if key]


def _without_article(part: list[str]) -> list[str]:
    return part[1:] if part[0] in ARTICLES else part


def _is_serial(word: str) -> bool:
    return len(word) == 1 or word in SERIAL_WORDS or any(c.isdigit() or c in "+#" for c in word)


def _without_editions(parts: _Parts) -> _Parts:
    """Drops a suffix such as "Special Edition", but not "Part 2 Special Edition"."""

    def is_edition(part: list[str]) -> bool:
        others = [word for word in part if word not in EDITION_WORDS]
        return part[-1] in EDITION_WORDS and not any(
            _is_serial(word) and not word.endswith(("1st", "2nd", "3rd", "th")) for word in others
        )

    return parts[:1] + [part for part in parts[1:] if not is_edition(part)]


def _variants(title: _Title, spellings: _Spellings) -> Iterator[tuple[Likeness, _Parts]]:
    """What the title would be with one rare word respelled, or with its last parts cut off."""
    parts = title.parts
    for p, part in enumerate(parts):
        for w, word in enumerate(part):
            for spelling, likeness in spellings.get(word, ()):
                respelled = [*part[:w], spelling, *part[w + 1 :]]
                yield likeness, [*parts[:p], respelled, *parts[p + 1 :]]
    for end in range(len(parts) - 1, 0, -1):
        if any(map(_is_serial, _without_article(parts[end]) or parts[end])):
            break
        is_note = title.ends_in_bracket and end == len(parts) - 1
        yield Likeness.NOTE if is_note else Likeness.SUBTITLE, parts[:end]


def _spellings(titles: Iterable[_Title]) -> _Spellings:
    """For each rare word, the words that are one typo away."""
    uses = Counter(word for title in titles for part in title.parts for word in part)
    by_deletion = defaultdict(list)
    for word in uses:
        # One character of a wide script, such as Chinese, is a word and not a letter.
        if not _is_serial(word) and unicodedata.east_asian_width(word[0]) != "W":
            for deletion in {word, *(word[:i] + word[i + 1 :] for i in range(len(word)))}:
                by_deletion[deletion].append(word)
    spellings = defaultdict(set)
    for words in by_deletion.values():
        for word, other in permutations(words, 2):
            if uses[word] <= CONFIG.max_typo_uses and (typo := _typo(word, other)):
                spellings[word].add((other, typo))
    return {word: sorted(others) for word, others in spellings.items()}


def _typo(word: str, other: str) -> Likeness | None:
    """How two words differ that are equal after dropping at most one letter from each."""
    short, long = sorted((word, other), key=len)
    if len(long) < CONFIG.min_typo_length and "the" not in (word, other):
        return None
    if len(short) < len(long):
        doubled = any(short[: i + 1] + short[i:] == long for i in range(len(short)))
        return Likeness.SLIP if doubled else Likeness.LETTER
    first, *rest = (i for i in range(len(word)) if word[i] != other[i])
    if not rest:
        return Likeness.LETTER
    swapped = word[:first] + word[first + 1] + word[first] + word[first + 2 :]
    return Likeness.SLIP if swapped == other else None
