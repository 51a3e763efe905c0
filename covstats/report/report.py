"""A report: results and the author's text, with the methods and checklist that they imply."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from covstats import atomic
from covstats.errors import OptionError, check_choice, examples
from covstats.render import Style, Table
from covstats.render.document import Document
from covstats.render.document_content import Block, Heading, Paragraph
from covstats.report.assembly import MAIN, SECTIONS, Assembly, Entry, Part, Show
from covstats.report.checklist import Checklist
from covstats.report.guideline import guidelines
from covstats.report.participants import Design
from covstats.result import Exhibit, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Results in a document, with its methods, flow diagram and checklist written for you.

    Args:
        title: the paper's.
        guideline: "strobe", "record", "tripod+ai", "strobe+minimar" or None.
        style: a `Style`, "lancet", "jama" or "nejm".
        notice: a line that is printed on every page.
        suppress_below: hide the counts under this, such as 5.
        design: the voice of the text and the form of STROBE: "cohort", "case-control",
            "cross-sectional" or "prediction". By default it follows from the guideline and the main
            model.

    >>> report = cs.Report("Death in hospital", "strobe+minimar").add(fit)
    """

    title: str
    guideline: str | None = None
    _: KW_ONLY
    style: Style | str | None = None
    notice: str = ""
    suppress_below: int = 0
    design: Design | None = None
    _entries: tuple[Entry, ...] = ()
    _statements: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_text("The title", self.title)
        if self.notice != "":
            _check_text("The notice", self.notice)
        guidelines(self.guideline)
        check_choice("design", self.design or "cohort", get_args(Design))
        Style.of(self.style)
        Style(suppress_below=self.suppress_below)

    def add(
        self,
        *parts: Part | Table | Figure,
        section: str = "Results",
        caption: str | None = None,
        show: Show | None = None,
        text: str | None = None,
    ) -> Report:
        """Add results, tables, figures and plain text, in order.

        Args:
            parts: the first model among them is the main one.
            section: Abstract, Introduction, Methods, Results, Discussion, Other information or
                Supplement. Any other name makes a subsection of the results.
            caption: for one result, in place of its first exhibit's.
            show: a result's "table", its "figure" or "both".
            text: for one result, in place of the sentences that would be written of it.

        >>> report.add(hazard, section="Supplement")
        """
        _check_text("section", section)
        section = {name.lower(): name for name in SECTIONS}.get(section.lower(), section)
        check_choice("show", show or "both", get_args(Show))
        if caption is not None:
            _check_text("caption", caption)
        if text is not None and text != "":
            _check_text("text", text)
        if (caption or text) and (len(parts) != 1 or isinstance(parts[0], str)):
            raise OptionError(
                "caption= and text= are for one result, table or figure. Add it alone."
            )
        entries = (Entry(_part(part), section, caption or "", show, text) for part in parts)
        return replace(self, _entries=(*self._entries, *entries))

    def state(self, statements: Mapping[Any, str]) -> Report:
        """Answer checklist items in your own words.

        Args:
            statements: by item, the text, which is printed in the section where it belongs.

        >>> report.state({"22": "There was no funding."})
        """
        guides = (guide.for_design(self.design) for guide in guidelines(self.guideline))
        items = [item.item for guide in guides for item in guide.items]
        if not items:
            raise OptionError("Statements answer a checklist. Give the report guideline='strobe'.")
        if not isinstance(statements, Mapping):
            raise OptionError("Give statements by item, as in .state({'22': 'No funding.'}).")
        stated = {str(item): text for item, text in statements.items()}
        for item, text in stated.items():
            if item not in items:
                near = [x for x in items if x.rstrip("abcdefg") == item.rstrip("abcdefg")]
                raise OptionError(f"There is no item {item!r}. Use {examples(near or items, 80)}.")
            _check_text(f"The statement for item {item}", text)
        return replace(self, _statements={**self._statements, **stated})

    def methods(self) -> Document:
        """The methods section. It displays and saves itself, and `str` gives its text.

        >>> report.methods()
        """
        return Document("", self._assembly.sections["Methods"])

    def results(self) -> Document:
        """The results section, with its tables and figures.

        >>> report.results()
        """
        return Document("", self._assembly.sections["Results"])

    def checklist(self) -> Checklist:
        """The guideline's items, each marked as filled, needing the author, or not done.

        >>> report.checklist()
        """
        if not self.guideline:
            raise OptionError("A checklist needs guideline='strobe' or guideline='tripod+ai'.")
        return self._assembly.checklists[0]

    def minimar(self) -> Checklist:
        """The MINIMAR summary of a prediction study.

        >>> report.minimar()
        """
        if len(guidelines(self.guideline)) < 2:
            raise OptionError("MINIMAR is for prediction studies. Use guideline='tripod+ai'.")
        return self._assembly.checklists[1]

    def save(self, path: str | Path, part: Literal["main", "supplement"] | None = None) -> Path:
        """Write the report, and return its path.

        Args:
            path: a .html, .docx, .md, .tex, .xlsx (the tables), .txt or .bib (the references) file.
            part: only the "main" text, or only the "supplement" with the checklists.

        >>> report.save("paper.docx", "main")
        """
        check_choice("part", part or "main", ("main", "supplement"))
        if atomic.located(path).suffix.lower() == ".bib":
            return atomic.write(path, self._assembly.bibliography.bibtex().encode())
        return self._document(part).save(path)

    def to_quarto(self, section: str, *, bibtex: bool = False) -> str:
        """Markdown to print in a Quarto cell with `output: asis`.

        Args:
            section: one of the report's, "References" or "Checklists".
            bibtex: cite the keys of the report's .bib file, for Quarto to number.

        >>> report.to_quarto("Methods")
        """
        check_choice("section", section, self._assembly.sections)
        blocks = [
            replace(block, citations=()) if isinstance(block, Paragraph) and not bibtex else block
            for block in self._assembly.sections[section]
        ]
        return Document("", blocks).fragment("quarto")

    @cached_property
    def _assembly(self) -> Assembly:
        style, guides = Style.of(self.style).hiding(self.suppress_below), guidelines(self.guideline)
        return Assembly(self._entries, self._statements, guides, style, self.design)

    def _document(self, part: str | None = None) -> Document:
        blocks: list[Block] = []
        for name, section in self._assembly.sections.items():
            if section and part in (
                None,
                "main" if name in (*MAIN, "References") else "supplement",
            ):
                blocks += [Heading(name), *section]
        return Document(self.title, blocks, self.notice)

    def __repr__(self) -> str:
        return repr(self._document())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return self._document()._repr_mimebundle_(**options)


def _part(value: object) -> Part:
    import matplotlib.figure

    from covstats.render.figure import Figure

    if isinstance(value, Result | Exhibit | str):
        return value
    if isinstance(value, Table | Figure):
        return Exhibit(value)
    if isinstance(value, matplotlib.figure.Figure):
        raise OptionError(
            "A figure of your own needs a caption. Draw it on "
            "covstats.render.figure.new_figure(caption).subplots(), and add that figure."
        )
    # The value is never shown, as it may be a frame of patients.
    raise OptionError(
        f"A report cannot hold a {type(value).__name__}. It takes results, their tables and "
        "figures, and text, but never patient rows. For a model, add its .fit(cohort); for a "
        "cohort, its .flow() or cs.table_one(...); for a list, write .add(*results)."
    )


def _check_text(name: str, value: object) -> None:
    if not isinstance(value, str) or not value.strip():
        found = repr(value) if isinstance(value, str) else f"a {type(value).__name__}"
        raise OptionError(f"{name} must be some text, not {found}.")
