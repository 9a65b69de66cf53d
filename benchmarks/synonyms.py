"""Seeded synonyms: items split in two, the copy under an altered title."""

import re
import string

import numpy as np
import pandas as pd

SUFFIXES = [
    " (Special Edition)",
    ": Director's Cut",
    " [Blu-ray]",
    " - Remastered",
    " (Hardcover)",
    ", Paperback",
    " (25th Anniversary Edition)",
    " (Alternate Cover)",
    " [Import]",
    " (Criterion Collection)",
]
_NAME_AND_YEAR = re.compile(r"(.*?)(\s*\(\d{4}\)\s*)?", re.DOTALL)


def _case(name, rng):
    return rng.choice([name.upper(), name.lower()])


def _article(name, rng):
    """Moves the article to the other end, or drops it."""
    moved = rng.random() < 0.5
    if found := re.fullmatch(r"(.+), (The|An|A)", name):
        return f"{found[2]} {found[1]}" if moved else found[1]
    if found := re.fullmatch(r"(The|An|A) (.+)", name):
        return f"{found[2]}, {found[1]}" if moved else found[2]
    return name


def _punctuation(name, rng):
    return re.sub(r"[^\w\s]", rng.choice(["", " "]), name)


def _suffix(name, rng):
    return name + rng.choice(SUFFIXES)


def _typo(name, rng):
    """Drops, doubles or changes any letter, or swaps it with the next character."""
    letters = [i for i, character in enumerate(name) if character.isalpha()]
    if not letters:
        return name
    i = rng.choice(letters)
    letter, following = name[i], name[i + 1 : i + 2]
    wrong = rng.choice(list(string.ascii_lowercase))
    slips = [following, 2 * letter + following, wrong + following, following + letter]
    return name[:i] + rng.choice(slips) + name[i + 2 :]


ALTERATIONS = [_case, _article, _punctuation, _suffix, _typo]


def alter(title, rng):
    """The title with one of the alterations that change it. The year stays."""
    name, year = _NAME_AND_YEAR.fullmatch(title).groups("")
    altered = [str(alteration(name, rng)) for alteration in ALTERATIONS]
    return str(rng.choice([text for text in altered if text != name])) + year


def split_items(ratings, items, seed, count=100, min_ratings=10):
    """New ratings and items, and the planted pairs as a frame of `item_id, other_id`.

    Each rater of a split item goes to one of its two copies, by the toss of a coin.
    """
    rng = np.random.default_rng(seed)
    audience = items["item_id"].map(ratings["item_id"].value_counts())
    originals = items[audience >= min_ratings].sample(count, random_state=rng)
    copies = originals.assign(
        item_id=originals["item_id"] + "-copy",
        title=[alter(title, rng) for title in originals["title"]],
    )
    ids = ratings["item_id"]
    moved = ids.isin(originals["item_id"]) & (rng.random(len(ratings)) < 0.5)
    return (
        ratings.assign(item_id=ids.mask(moved, ids + "-copy")),
        pd.concat([items, copies], ignore_index=True),
        pd.DataFrame({"item_id": originals["item_id"], "other_id": copies["item_id"]}),
    )
