"""XML as TORQUE and Moab print it: several documents in a row, with bytes that XML forbids."""

import re

from lxml import etree

from torquewatch.system.errors import CutOffError, ReadError
from torquewatch.system.text import clip

Element = etree._Element

_FORBIDDEN = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_NEEDS_CLEANING = re.compile("[^\0!-~]")
_DECLARATION = re.compile(r"<\?xml [^<>]*\?>")


def as_xml_text(text: str) -> str:
    return _FORBIDDEN.sub("\ufffd", text)


def as_xml_fields(text: str) -> list[str]:
    """Splits at NUL, and gives each field as it would come out of XML."""
    if _NEEDS_CLEANING.search(text):
        return [as_xml_text(field).strip() for field in text.split("\0")]
    return text.split("\0")


def parse_documents(text: str, command: str) -> list[Element]:
    """The <Data> elements. Parsing is strict, so cut-off output is never taken for less."""
    start = text.find("<")
    if start < 0:
        if text.strip():
            raise ReadError(f"{command} printed no XML: {clip(text.strip(), 100)}")
        return []
    body = as_xml_text(_DECLARATION.sub("", text[start:]))
    # Inside one root, a DOCTYPE is a syntax error, so no entity can be declared.
    parser = etree.XMLParser(huge_tree=True, resolve_entities=False, remove_comments=True)
    try:
        root = etree.fromstring(f"<all>{body}</all>".encode(), parser)
    except etree.XMLSyntaxError as error:
        raise CutOffError(f"{command} printed cut-off or broken XML: {error}") from None
    if not len(root) or any(document.tag != "Data" for document in root):
        raise CutOffError(f"{command} printed XML that is no <Data> document")
    return list(root)
