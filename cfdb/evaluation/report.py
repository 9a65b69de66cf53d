"""An evaluation as one HTML page that loads nothing else."""

import base64
import io
import os
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from cfdb.errors import InvalidInput, Unavailable
from cfdb.evaluation.evaluate import Evaluation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>cfdb evaluation</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 980px;
       margin: 2em auto; padding: 0 1em }
h2 { margin: 1.8em 0 0.2em }
p { color: #555 }
strong { color: #222; font-size: 17px }
img { width: 100% }
div { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 0.3em 0.6em; text-align: left; white-space: nowrap; border-bottom: 1px solid #ddd }
</style>"""

_COMPARED = (
    "The hit rate is the share of lists that held something the user wanted. nDCG also rewards a "
    "high place. The lead is the 95% interval of the difference in nDCG: above 0, it is beyond chance."
)
_REPLAYED = (
    " Each list knew only what had happened before. A repeat is an item that the user had met "
    "already, and for repeats every list chooses among those alone, unless include_seen is given. "
    "Each rule is shown in the variant that did best, which favors it."
)
_MEANINGS = (
    "nDCG, recall and precision say how many held-out likes the lists found. Coverage is the share "
    "of the catalog that they hold, novelty how rarely rated their items are (in bits), and filler "
    "the share of rows that came from the baseline. RMSE and MAE are errors of predicted ratings."
)


def check_destination(path: Path) -> None:
    """Fails before the evaluation rather than after it."""
    if find_spec("matplotlib") is None:
        raise Unavailable("The report needs Matplotlib. Run: pip install 'cfdb[report]'")
    writable = os.access(path if path.exists() else path.parent, os.W_OK)
    if path.is_dir() or not path.parent.is_dir() or not writable:
        raise InvalidInput(
            f"The report cannot be written to {path}. Name a file in a writable folder."
        )


def write_report(result: Evaluation, schema: str, path: Path) -> None:
    from cfdb.evaluation import plots

    settings = [f"{name}={value}" for name, value in result.settings.items() if value is not None]
    settings += [f"{name}={each.value!s:.200}" for name, each in result.plan.options.items()]
    parts = [
        _HEAD,
        f"<h1>Evaluation of {escape(schema)}</h1>",
        f"<p><strong>{escape(result.verdict)}</strong></p>",
        _paragraph(result.summary()),
    ]
    if not result.comparison.empty:
        shown = (
            result.beside_rivals().rename(columns=str.capitalize).rename(columns={"Ndcg": "nDCG"})
        )
        parts += [
            "<h2>Beside simple rules</h2>",
            _table(shown),
            _paragraph(_COMPARED + _REPLAYED * result.plan.replays),
            _image("Beside simple rules", plots.beside_rivals(result)),
        ]
    if not result.scores.empty:
        parts += [
            "<h2>All methods, on new items</h2>",
            _table(result.readable().replace(plots.LABELS).rename(columns={"metric": ""})),
            _paragraph(_MEANINGS),
            _section(
                "Methods side by side",
                "Bars are 95% intervals. The dotted line is the baseline.",
                plots.side_by_side(result),
            ),
            _section(
                "Accuracy by history length",
                "Compare methods within a group, since some groups are easier to hit than others.",
                plots.by_history(result),
            ),
        ]
    if "coverage" in result.table:
        method = result.plan.methods[0]
        top = result.items.nlargest(10, method)[["title", "raters", "test_likes", method]]
        top.columns = pd.Index(["Title", "Users in training", "Held-out likes", "Lists"])
        parts += [
            _section(
                "Popularity bias",
                "A method above the dashed line favors popular items more than the users do.",
                plots.popularity_bias(result),
            ),
            f"<h2>What {method} lists most</h2>",
            _table(top[top["Lists"] > 0].fillna("").reset_index(names="Item")),
        ]
    parts += ["<h2>Settings</h2>", _paragraph(", ".join([*settings, f"seed={result.plan.seed}"]))]
    try:
        path.write_text("\n".join(parts), "utf-8")
    except OSError as error:
        raise InvalidInput(f"The report cannot be written to {path}: {error.strerror}.") from error


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(frame: pd.DataFrame) -> str:
    return f"<div>{frame.to_html(index=False, border=0, escape=True)}</div>"


def _image(title: str, figure: "Figure") -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg")
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
    return f'<img alt="{title}" src="{source}">'


def _section(title: str, caption: str, figure: "Figure") -> str:
    return f"<h2>{title}</h2>{_paragraph(caption)}{_image(title, figure)}"
