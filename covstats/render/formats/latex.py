"""LaTeX: a table to `\\input`, or a whole article."""

import functools
import re
import unicodedata

from covstats.render.document_content import Block, Captioned, DocumentContent, Heading, Paragraph
from covstats.render.formats.typesetting import Layout, printed_width
from covstats.render.style import printable
from covstats.render.table_content import TableContent

_SCRIPTS = {"[⁰¹²³⁴-ⁿ]+": "^", "[₀-₎ₐ-ₓₕ-ₜ]+": "_"}
# A Greek letter on its own is a symbol. A word of them is left to lualatex.
_GREEK = r"[\u0370-\u03ff]"
_SYMBOL = re.compile(
    rf"(?<!{_GREEK})[\u03b1-\u03be\u03c0\u03c1\u03c3-\u03c9ΓΔΘΛΞΠΣΦΨΩ](?!{_GREEK})"
)
_ESCAPES = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # after a row's end, these would be its options
    | {
        "_": r"\_\allowbreak{}",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",  # the default encoding has it in no other font
        "−": "$-$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "·": r"${\cdot}$",  # the text font sets wide spaces around it
        "≈": r"$\approx$",
        "≠": r"$\neq$",
        "√": r"$\surd$",
        "\N{PRIME}": "$'$",
        "∞": r"$\infty$",
        "\N{NARROW NO-BREAK SPACE}": r"\,",
    }
)
_PREAMBLE = r"""% Typeset with pdflatex, or with lualatex where labels hold non-Latin letters.
\documentclass[10pt]{article}
\usepackage[textwidth=6.5in, textheight=9in, headheight=24pt]{geometry}
\usepackage{array, booktabs, caption, fancyhdr, graphicx, iftex, longtable, pdflscape}
\ifPDFTeX
  \usepackage[T1]{fontenc}
  \usepackage{lmodern}
\else
  \usepackage{fontspec}
  \IfFontExistsTF{FONT}{\setmainfont{FONT}}{}
\fi
\captionsetup{font=small, labelfont=bf, labelsep=period, singlelinecheck=false}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.6em}
\setcounter{secnumdepth}{0}
\pagestyle{fancy}
\fancyhead{}
\renewcommand{\headrulewidth}{0pt}
\sloppy"""


def write(document: DocumentContent, folder: str) -> bytes:
    body = fragment(document, folder)
    if not document.title:
        return body.encode()
    opening = [
        rf"\fancyhead[C]{{\small\bfseries {_escape(document.notice)}}}",
        r"\begin{document}",
        rf"{{\LARGE\bfseries {_escape(document.title)}\par}}",
    ]
    text = "\n".join([*opening, body, r"\end{document}", ""])
    font = "Noto Serif CJK JP" if re.search("[\u2e80-\ud7af]", text) else "Liberation Serif"
    return f"{_PREAMBLE.replace('FONT', font)}\n{text}".encode()


def fragment(document: DocumentContent, folder: str = "") -> str:
    return "\n\n".join(_block(part, folder) for part in document.blocks) + "\n"


def _escape(text: str) -> str:
    text = printable(text).translate(_ESCAPES).replace("--", "-{}-")
    text = _SYMBOL.sub(_symbol, text)
    for letters, mark in _SCRIPTS.items():
        text = re.sub(letters, functools.partial(_script, mark), text)
    return text


def _symbol(letter: re.Match[str]) -> str:
    name = unicodedata.name(letter[0]).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.lower() if letter[0].islower() else name.title()}$"


def _script(mark: str, run: re.Match[str]) -> str:
    plain = unicodedata.normalize("NFKC", run[0]).replace("−", "-")
    return f"${mark}{{{plain}}}$"


def _block(part: Block, folder: str) -> str:
    if isinstance(part, Heading):
        return rf"\{'sub' * (part.level - 1)}section{{{_escape(part.text)}}}"
    if isinstance(part, Paragraph):
        return (rf"\textbf{{{_escape(part.lead)}}} " if part.lead else "") + _escape(part.text)
    if isinstance(part.content, TableContent):
        panels = enumerate(Layout.of(part.content).panels())
        return "\n\n".join(_table(panel, part, continued=index > 0) for index, panel in panels)
    size = f"width={printed_width(part.content):.2f}in"
    return "\n".join(
        [
            r"\noindent\begin{minipage}{\linewidth}",
            rf"\centerline{{\includegraphics[{size}]{{{folder}/{part.anchor}.pdf}}}}",
            *_numbered("figure", part, continued=part.page > 1),
            rf"\captionof{{figure}}{{{_escape(part.title)}}}\label{{{part.anchor}}}",
            rf"{{\footnotesize {_escape(' '.join(part.content.notes))}\par}}",
            r"\end{minipage}",
        ]
    )


def _numbered(counter: str, part: Captioned, continued: bool) -> list[str]:
    """The number that the text cites, such as S1. A table on its own takes LaTeX's next."""
    if part.label:
        return [rf"\def\the{counter}{{{part.label.split()[-1]}}}"]
    return [rf"\addtocounter{{{counter}}}{{-1}}"] if continued else []


def _table(layout: Layout, part: Captioned, continued: bool) -> str:
    total = sum(layout.inches)

    def column(inches: float, left: bool) -> str:
        align = "raggedright" if left else "centering"
        width = rf"\dimexpr {inches / total:.3f}\linewidth-2\tabcolsep\relax"
        return rf">{{\{align}\arraybackslash}}p{{{width}}}"

    def across(count: int, shape: str, text: str) -> str:
        return rf"\multicolumn{{{count}}}{{{shape}}}{{{text}}}"

    def row(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    head = [r"\toprule"]
    if layout.spans:
        shapes = [column(sum(layout.inches[i : i + n]), False) for _, i, n in layout.spans]
        pairs = zip(layout.spans, shapes, strict=True)
        head.append(row([across(n, shape, _bold(group)) for (group, _, n), shape in pairs]))
        head += [rf"\cmidrule(lr){{{i + 1}-{i + n}}}" for group, i, n in layout.spans if group]
    head += [row([_bold(header) for header in layout.headers]), r"\midrule"]
    body = [
        row(
            [
                r"\quad " * line.indent + (_bold if line.heading else _escape)(line.cells[0]),
                *map(_escape, line.cells[1:]),
            ]
        )
        + ("*" if line.heading else "")
        for line in layout.lines
    ]
    notes = row([across(len(layout.headers), column(total, True), _escape(" ".join(layout.notes)))])
    caption = rf"\caption{{{_escape(part.title)}{' (continued)' if continued else ''}}}"
    lines = [
        r"{\footnotesize\tabcolsep=3pt\def\arraystretch{1.15}",
        *_numbered("table", part, continued),
        rf"\begin{{longtable}}{{{''.join(map(column, layout.inches, layout.wordy))}}}",
        *([row([caption])] if part.title else []),
        *[*head, r"\endfirsthead", *head, r"\endhead", *body, r"\bottomrule"],
        *([r"\addlinespace[3pt]", notes] if layout.notes else []),
        r"\end{longtable}}",
    ]
    return "\n".join(
        [r"\begin{landscape}", *lines, r"\end{landscape}"] if layout.sideways else lines
    )


def _bold(text: str) -> str:
    return rf"\textbf{{{_escape(text)}}}"
