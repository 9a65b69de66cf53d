"""Placements and experiments."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from cfdb.choices import refuse_unknown
from cfdb.errors import InvalidInput
from cfdb.placements.calls import SERVED_OPTIONS
from cfdb.ranking.options import Id
from cfdb.repository.arguments import invocation, one_or_many, text, typed
from cfdb.repository.base import Base
from cfdb.results import Recommendation

if TYPE_CHECKING:
    import pandas as pd

_OPTIONS = [option.name for option in SERVED_OPTIONS]
_ESTIMATES = """rate low high lift lift_low lift_high
    value value_low value_high value_lift value_lift_low value_lift_high"""
RESULTS = ["variant", "users", "shown", *_ESTIMATES.split(), "warning"]
PLACEMENTS = ["placement", "experiment", "options", "variants", "window_hours", "started_at"]

_SERVED = """ARRAY(
    SELECT (r.item_id, score, source, (SELECT title FROM cfdb.items WHERE item_id = r.item_id))
    FROM {} r)"""


def _variants(variants: Any) -> str:
    if not isinstance(variants, Mapping) or not all(
        isinstance(options, Mapping) for options in variants.values()
    ):
        raise InvalidInput("variants must map names to options, such as {'a': {}, 'b': {'n': 5}}.")

    def converted(options: Mapping[str, Any]) -> dict[str, Any]:
        refuse_unknown(options, ["call", "share", *_OPTIONS])
        return {
            name: json.loads(value) if sql_type == "jsonb" else value
            for name, value, sql_type in typed({}, options)
        }

    return json.dumps(
        {text(name, "A variant's name"): converted(options) for name, options in variants.items()}
    )


class Placing(Base):
    def put_placement(
        self,
        /,
        name: str,
        call: str = "recommend",
        variants: Mapping[str, Mapping[str, Any]] | None = None,
        window_hours: float = 24,
        **options: Any,
    ) -> int:
        """Stores a list's call and options under a name. Each variant lays its own over those, and
        the first is the control. Any change starts a new experiment. Returns its number."""
        refuse_unknown(options, _OPTIONS)
        options["variants"] = None if variants is None else _variants(variants)
        required = {"name": name, "call": call, "window_hours": window_hours}
        return int(self._write("put_placement", required, options))

    def delete_placement(self, name: str) -> None:
        """Deletes a placement with its experiments and impressions."""
        self._write("delete_placement", {"name": name})

    def placements(self) -> "pd.DataFrame":
        """Each placement with its current experiment."""
        import pandas as pd

        with self._link() as link:
            rows = link.call(f"SELECT {', '.join(PLACEMENTS)} FROM cfdb.placements")
        return pd.DataFrame(rows, columns=PLACEMENTS)

    def serve(
        self,
        /,
        placement: str,
        user: Id | None = None,
        items: Iterable[Id] | Id | None = None,
        **options: Any,
    ) -> list[Recommendation]:
        """A placement's list under the user's variant. Logs what was shown. `items` are those of
        the page or the cart."""
        refuse_unknown(options, _OPTIONS)
        items = None if items is None else one_or_many(items)
        call, parameters = invocation(
            "serve", {"placement": placement}, {"user_id": user, "item_ids": items, **options}
        )
        with self._link() as link:
            if link.outside_transaction:  # An impression is not worth waiting for the disk.
                call = f"set_config('synchronous_commit', 'off', true), {call}"
            return [Recommendation(*row) for row in link.write(_SERVED.format(call), parameters)]

    def variant_of(self, placement: str, user: Id) -> str:
        """The name of the variant that this user gets. Logs nothing."""
        return str(self._call("variant_of", {"placement": placement, "user_id": user})[0][0])

    def results(
        self, placement: str, kind: str = "purchase", experiment: int | None = None
    ) -> "pd.DataFrame":
        """For each variant, the share of its users with an event of this kind on an item soon after
        it was shown to them, the value of those events per user, and the lift of each over the
        control, with 95% intervals. By default, for the current experiment."""
        import pandas as pd

        asked = {"placement": placement, "kind": kind}
        rows = self._call("results", asked, {"experiment": experiment})
        frame = pd.DataFrame(rows, columns=RESULTS, dtype=object)
        types: dict[str, Any] = {"variant": "str", "users": int, "shown": int}
        return frame.astype(types | dict.fromkeys(_ESTIMATES.split(), float))
