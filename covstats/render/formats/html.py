"""HTML: one file that needs nothing else, on screen or on paper."""

import base64
import functools
from typing import TYPE_CHECKING, Any

import jinja2

from covstats.render.document_content import DocumentContent
from covstats.render.formats.typesetting import Layout
from covstats.render.style import printable

if TYPE_CHECKING:
    from covstats.render.figure import Figure


def write(document: DocumentContent) -> bytes:
    return _templates().get_template("page.html").render(document=document).encode()


def fragment(document: DocumentContent) -> str:
    return str(macros().blocks(document.blocks, notice=document.notice))


def macros() -> Any:
    return _templates().get_template("blocks.html").module


def data_address(figure: "Figure") -> str:
    return "data:image/png;base64," + base64.b64encode(figure.to_bytes()).decode()


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(
        layout=Layout.of,
        printable=printable,
        data_address=data_address,
        kind=lambda value: type(value).__name__,
        css_string=lambda text: "".join(f"\\{ord(letter):06x} " for letter in printable(text)),
    )
    return templates
