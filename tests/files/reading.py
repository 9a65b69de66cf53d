from cfdb.files.ratings import read_ratings


def parse(source, implicit=False, scale=None, **options):
    return read_ratings(source, implicit=implicit, scale=scale, **options)


def rows(source, **options):
    """Tuples of user, item, value and, where the source has times, a datetime or None."""
    parsed = parse(source, **options)
    columns = [
        parsed.users.distinct.take(parsed.users.rows).to_pylist(),
        parsed.items.distinct.take(parsed.items.rows).to_pylist(),
        parsed.values.tolist(),
    ]
    if parsed.times is not None:
        columns.append(parsed.times.tolist())
    return list(zip(*columns, strict=True))
