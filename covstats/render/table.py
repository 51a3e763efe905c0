"""A publication table, which displays and saves itself."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from covstats.render.document import Document
from covstats.render.document_content import Captioned
from covstats.render.style import Style
from covstats.render.table_content import TableContent

if TYPE_CHECKING:
    from great_tables import GT


@dataclass(frozen=True, repr=False)
class Table(TableContent):
    """Typed cells under a title. It displays itself, and `save` writes it in any format.

    >>> table = fit.table()
    """

    def styled(self, style: Style | str) -> Table:
        """The same table in another style.

        Args:
            style: a `Style`, "lancet", "jama" or "nejm".

        >>> table.styled("lancet")
        """
        return replace(self, style=Style.of(style).hiding(self.style.suppress_below))

    def resting_on(self, fewest: float) -> Table:
        """The table, all of whose statistics rest on at most so many patients or events."""
        return replace(self, fewest=min(self.fewest, fewest))

    def save(self, path: str | Path) -> Path:
        """Write the table, and return its path.

        Args:
            path: a .html, .docx, .md, .tex, .xlsx or .txt file.

        >>> table.save("odds.docx")
        """
        return self._document().save(path)

    def to_html(self) -> str:
        """A `<table>` for a page of your own.

        >>> table.to_html()
        """
        return self._document().fragment("html")

    def to_markdown(self) -> str:
        """A pipe table, with its title and footnotes.

        >>> table.to_markdown()
        """
        return self._document().fragment("markdown")

    def to_latex(self) -> str:
        """A `longtable`, which needs the packages array, booktabs, longtable and pdflscape.

        >>> table.to_latex()
        """
        return self._document().fragment("latex")

    def to_gt(self) -> GT:
        """The table in great-tables, for further styling. It needs the `tables` extra.

        >>> table.to_gt()
        """
        from covstats.render.formats.gt import to_gt

        return to_gt(self)

    def _document(self) -> Document:
        return Document("", [Captioned(self)])

    def __repr__(self) -> str:
        return repr(self._document())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return self._document()._repr_mimebundle_(**options)
