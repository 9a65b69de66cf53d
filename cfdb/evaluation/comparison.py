"""The first method beside the others and the simple rivals, on new items and on repeats."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from cfdb.evaluation import metrics
from cfdb.evaluation.plan import Plan

_COLUMNS = "part, list, rival, users, hit_rate, ndcg, low, high, lead, lead_low, lead_high"
# With fewer, an interval is itself a matter of chance.
_LEAST_USERS = 30


def compare(lists: pd.DataFrame, test: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """A row for each part and list. `lead` is the first method's nDCG less this list's."""
    rows = []
    for part, repeat in ("new items", False), ("repeats", True):
        cases = test[(test["case"] >= 0) & (test["repeat"] == repeat)]
        if not cases.empty:
            rows += [(part, *row) for row in _rows(lists[lists["repeat"] == repeat], cases, plan)]
    return pd.DataFrame(rows, columns=_COLUMNS.split(", "))


def _rows(lists: pd.DataFrame, cases: pd.DataFrame, plan: Plan) -> Iterator[tuple[Any, ...]]:
    scored = {
        name: metrics.cases_by_user(lists[lists["method"] == name], cases, plan.n)
        for name in dict.fromkeys([*plan.methods, *lists["method"].unique()])
    }
    # A rival is shown in its best variant, which favors it.
    variants = pd.Series({name: users["ndcg"].mean() for name, users in scored.items()})
    variants = variants.drop(list(plan.methods))
    rivals = list(variants.groupby(lambda name: name.partition(" (")[0]).idxmax())
    for name in [*plan.methods, *rivals]:
        users = scored[name]
        _, *ndcg = metrics.ratio("ndcg", users["ndcg"])
        # Paired by user, which cancels the noise of who happens to be easy to serve.
        leads = scored[plan.methods[0]]["ndcg"] - users["ndcg"]
        lead, margin = leads.mean(), metrics.Z * leads.std() / len(leads) ** 0.5
        is_rival = name in ("baseline", *rivals) and name != plan.methods[0]
        yield (
            name,
            is_rival,
            len(users),
            users["hit"].mean(),
            *ndcg,
            lead,
            lead - margin,
            lead + margin,
        )


def verdict(comparison: pd.DataFrame, plan: Plan) -> str:
    """A sentence for each part, on the first method and its strongest rival."""
    sentences = []
    for part, rivals in comparison[comparison["rival"].astype(bool)].groupby("part"):
        best = rivals.nlargest(1, "ndcg").iloc[0]
        method, rival = plan.methods[0], best["list"].replace("baseline", "the baseline")
        if len(rivals) > 1:
            rival = f"the best simple rule, {rival},"
        if best["users"] < _LEAST_USERS:
            finding = f"too few users ({best['users']}) were scored to tell {method} from {rival}"
        elif best["lead_low"] > 0:
            finding = f"{method} beats {rival} beyond chance"
        elif best["lead_high"] < 0:
            finding = f"{method} loses to {rival} beyond chance"
        else:
            finding = f"{method} is not clearly better or worse than {rival}"
        figures = f"nDCG {best['ndcg'] + best['lead']:.3f} against {best['ndcg']:.3f}"
        sentences.append(f"On {part}, {finding.rstrip(',')}: {figures}.")
    return " ".join(sentences)


def readable(comparison: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """The first method and the rivals, as text."""
    shown = comparison[comparison["rival"] | (comparison["list"] == plan.methods[0])]
    rows = [
        (
            row["part"],
            row["list"],
            f"{row['users']:,}",
            f"{row['hit_rate']:.1%}",
            f"{row['ndcg']:.3f}" + f" ±{row['high'] - row['ndcg']:.3f}" * (row["users"] > 1),
            f"{row['lead_low']:+.3f} to {row['lead_high']:+.3f}"
            * (row["rival"] and row["users"] > 1),
        )
        for row in shown.to_dict("records")
    ]
    columns = ["part", "list", "users", "hit rate", "ndcg", f"lead of {plan.methods[0]}"]
    return pd.DataFrame(rows, columns=columns)
