"""One table for the terminal, CSV, Markdown and LaTeX. Text stays text in each of them."""

import csv
import io
import re
import unicodedata
from typing import NamedTuple

import rich.table
from rich import box
from rich.text import Text

from csilab.reporting.means import Mean

Cell = str | int | Mean | None

OVER_SEEDS = (
    "± is a 95 % interval over the seeds, by Student's t. Seeds share one test set, so it leaves "
    "out that set's sampling error."
)
OVER_SAMPLES = (
    "† marks a 95 % interval over the test samples, where there is one seed or the seed changes "
    "nothing. It leaves out the randomness of training."
)
LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the \\ that ends a row, LaTeX would read these as its options.
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "÷": r"$\div$",
    "×": r"$\times$",
}
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class Column(NamedTuple):
    """`key` heads the CSV and `title` the rest. A column with no `form` holds text."""

    key: str
    title: str
    form: str = ""


class Table(NamedTuple):
    title: str
    columns: list[Column]
    rows: list[list[Cell]]
    remark: str = ""

    def without_empty_columns(self) -> "Table":
        cells = zip(*self.rows, strict=True)
        kept = [i for i, column in enumerate(cells) if any(c not in (None, "") for c in column)]
        rows = [[row[i] for i in kept] for row in self.rows]
        return self._replace(columns=[self.columns[i] for i in kept], rows=rows)

    def notes(self) -> list[str]:
        """The remark, and what each kind of interval in the table means."""
        means = [cell for row in self.rows for cell in row if isinstance(cell, Mean)]
        over_seeds = any(mean.over_seeds for mean in means)
        over_samples = any(mean.over_samples and not mean.over_seeds for mean in means)
        return [n for n in (self.remark, OVER_SEEDS * over_seeds, OVER_SAMPLES * over_samples) if n]

    def texts(self) -> list[list[str]]:
        forms = [column.form for column in self.columns]
        return [list(map(_shown, row, forms)) for row in self.rows]


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _shown(cell: Cell, form: str) -> str:
    if not isinstance(cell, Mean):
        return "" if cell is None else _one_line(format(cell, form))
    if cell.over_seeds:
        return f"{cell.value:{form}} ± {cell.over_seeds:{form}}"
    half = f" ± {cell.over_samples:{form}}†" if cell.over_samples else ""
    return f"{cell.value:{form}}{half}"


def for_terminal(table: Table) -> rich.table.Table:
    shown = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        shown.add_column(Text(_one_line(column.title)), justify="right" if column.form else "left")
    for row in table.texts():
        shown.add_row(*map(Text, row))
    return shown


def _no_formula(cell: Cell) -> Cell:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(cell, str) or NUMBER.fullmatch(cell):
        return cell
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def as_csv(table: Table) -> str:
    """Unrounded. A mean takes three columns: its value and its two intervals."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    means = [any(isinstance(c, Mean) for c in cells) for cells in zip(*table.rows, strict=True)]
    endings = ("", "_ci95_seeds", "_ci95_samples")
    writer.writerow(
        _no_formula(column.key + ending)
        for column, mean in zip(table.columns, means, strict=True)
        for ending in endings[: 3 if mean else 1]
    )
    for row in table.rows:
        fields: list[object] = []
        for cell, mean in zip(row, means, strict=True):
            fields += cell[:3] if isinstance(cell, Mean) else [_no_formula(cell)] * (1 + 2 * mean)
        writer.writerow(fields)
    return text.getvalue()


def markdown_text(text: str) -> str:
    # An underscore inside a word marks nothing.
    return re.sub(r"([\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", _one_line(text))


def as_markdown(table: Table) -> str:
    rule = ["---:" if column.form else "---" for column in table.columns]
    texts = [[column.title for column in table.columns], *table.texts()]
    head, *rows = [list(map(markdown_text, row)) for row in texts]
    lines = ["| " + " | ".join(row) + " |" for row in (head, rule, *rows)]
    return "\n\n".join(["\n".join(lines), *map(markdown_text, table.notes())]) + "\n"


def _latex_text(text: str) -> str:
    if text.startswith("-") and NUMBER.match(text):
        return "$-$" + _latex_text(text[1:])
    # macOS stores an accent apart from its letter, which pdfLaTeX refuses.
    escaped = "".join(LATEX.get(c, c) for c in unicodedata.normalize("NFC", _one_line(text)))
    # Two hyphens would become a dash.
    return re.sub("-(?=-)", "-{}", escaped)


def as_latex(table: Table) -> str:
    """A `tabular` for the booktabs package, with the notes as comments for its caption."""
    texts = [[column.title for column in table.columns], *table.texts()]
    head, *rows = [" & ".join(map(_latex_text, row)) + r" \\" for row in texts]
    alignment = "".join("r" if column.form else "l" for column in table.columns)
    lines = [f"% {_latex_text(note)}" for note in table.notes()]
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
