"""The pages. Ids travel in the query, where any text is safe."""

from collections.abc import Callable
from concurrent.futures import wait
from functools import wraps
from typing import Any

from flask import Blueprint, current_app, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from cfdb.dashboard import plots
from cfdb.dashboard.form import FIELDS, chosen_options
from cfdb.dashboard.reader import Reader
from cfdb.errors import InvalidInput
from cfdb.evaluation import audit as auditing
from cfdb.placements.calls import CALLS
from cfdb.ranking.options import ExplainOptions
from cfdb.results import NOT_VIA_ITEMS

pages = Blueprint("pages", __name__)

_MOST_FOUND = 50
_HISTORY_ROWS = 15
_EXPLAINING = {"method", *ExplainOptions.__annotations__}

View = Callable[[Reader], dict[str, Any]]


def _page(path: str) -> Callable[[View], View]:
    """Fills the template that has the view's name."""

    def register(view: View) -> View:
        @pages.get(path)
        @wraps(view)
        def show() -> str:
            with current_app.config["DATABASE"].reading() as reader:
                values = view(reader)
            return render_template(f"{view.__name__}.html", plots=plots, **values)

        return view

    return register


def _lists(reader: Reader, subjects: dict[str, Any]) -> dict[str, list[Any]]:
    """By heading, each list that is about one of these subjects, other than `recommend`."""
    return {
        call.name.replace("_", " ").capitalize(): getattr(reader.rec, call.name)(
            subjects[call.subject], 10
        )
        for call in CALLS
        if call.subject in subjects and call.name != "recommend"
    }


@_page("/")
def health(reader: Reader) -> dict[str, Any]:
    return {
        "status": reader.rec.status(),
        "traffic": reader.traffic(),
        "trending": reader.rec.trending(8),
        "active": reader.active_users(),
    }


@_page("/search")
def search(reader: Reader) -> dict[str, Any]:
    text = request.args.get("q", "").strip()
    items, users = reader.find(text, _MOST_FOUND)
    return {"text": text, "items": items, "users": users, "most": _MOST_FOUND}


@_page("/user")
def user(reader: Reader) -> dict[str, Any]:
    id, rec = request.args.get("id", ""), reader.rec
    if not id:
        raise InvalidInput("The address names no user. Search for one.")
    others, rows, problem = _lists(reader, {"user": id}), [], None
    try:
        options = chosen_options(request.args)
        explaining = {name: value for name, value in options.items() if name in _EXPLAINING}
        rows = [
            (row, rec.explain(id, row.item_id, **explaining))
            for row in rec.recommend(id, **options)
        ]
    except InvalidInput as error:
        problem = error
    history, shown = reader.history(id, _HISTORY_ROWS), reader.shown_to(id)
    named = [part.via for _, parts in rows for part in parts]
    named += [row[0] for each in (history, *others.values()) for row in each]
    named += [item for each in shown for item in each["item_ids"]]
    return {
        "id": id,
        "rows": rows,
        "problem": problem,
        "fields": FIELDS,
        "history": history,
        "shown": shown,
        "others": others,
        "titles": reader.titles(named),
        "not_via_items": NOT_VIA_ITEMS,
    }


@_page("/item")
def item(reader: Reader) -> dict[str, Any]:
    id = request.args.get("id", "")
    if (found := reader.item(id)) is None:
        raise InvalidInput(f"There is no item {id!r:.80}.")
    lists = _lists(reader, {"item": id, "items": [id]})
    titles = reader.titles(row[0] for rows in lists.values() for row in rows)
    return {"item": found, "lists": lists, "titles": titles}


@_page("/placements")
def placements(reader: Reader) -> dict[str, Any]:
    return {"placements": reader.rec.placements().to_dict("records")}


@_page("/placement")
def placement(reader: Reader) -> dict[str, Any]:
    name, kind = request.args.get("name", ""), request.args.get("kind") or "purchase"
    number = request.args.get("experiment", type=int)
    results = reader.rec.results(name, kind, number).to_dict("records")
    experiments = {each["experiment"]: each for each in reader.experiments(name)}
    number = max(experiments) if number is None else number
    return {
        "name": name,
        "kind": kind,
        "kinds": sorted({kind, *reader.kinds()}),
        "experiments": experiments,
        "chosen": experiments[number],
        "results": results,
        "lines": plots.running_rates(reader.daily_results(name, number, kind)),
    }


@pages.get("/audit")
def audit() -> ResponseReturnValue:
    running = current_app.config["DATABASE"].audit(again="again" in request.args)
    if "again" in request.args:
        return redirect(url_for(".audit"))
    wait([running], 0.3)
    values: dict[str, Any] = {"running": not running.done(), "limits": auditing}
    if running.done() and running.exception():
        values["problem"] = running.exception()
    elif running.done():
        values["report"], values["made_at"] = running.result()
    return render_template("audit.html", **values)
