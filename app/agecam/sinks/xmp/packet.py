"""Edit an XMP packet in place, preserving all content that is not explicitly changed.

RDF has several serializations of the same value: a property is an attribute or an element, and the
fields of a struct are on the property itself or on a nested `rdf:Description`. This module reads
all of them. Names are prefixed, as in "dc:subject", with the prefixes of `NAMESPACES`.
"""

from collections.abc import Mapping

from lxml import etree

type Element = etree._Element

NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "MP": "http://ns.microsoft.com/photo/1.2/",
    "MPRI": "http://ns.microsoft.com/photo/1.2/t/RegionInfo#",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "agecam": "urn:agecam:xmp:1.0/",
}

_EMPTY_PACKET = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="{NAMESPACES["x"]}"><rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}"/></x:xmpmeta>
<?xpacket end="w"?>""".encode()
_ARRAY_TAGS = tuple(f"{{{NAMESPACES['rdf']}}}{name}" for name in ("Bag", "Seq", "Alt"))
_LANGUAGE_ATTRIBUTE = "{http://www.w3.org/XML/1998/namespace}lang"


class InvalidXmpError(ValueError):
    """The data is not XMP, or cannot be edited without loss."""


class XmpPacket:
    """A parsed XMP packet.

    Args:
        data: The serialized packet. The default is an empty one.

    Raises:
        InvalidXmpError: `data` is not well-formed XMP.
    """

    def __init__(self, data: bytes = _EMPTY_PACKET) -> None:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True)
        try:
            self._tree = etree.fromstring(data, parser).getroottree()
        except etree.XMLSyntaxError as error:
            raise InvalidXmpError(f"malformed XML ({error.msg})") from error
        if self._tree.docinfo.doctype:
            raise InvalidXmpError("XMP must not have a DOCTYPE declaration")
        rdf = next(self._tree.iter(expand_name("rdf:RDF")), None)
        if rdf is None:
            raise InvalidXmpError("expected an rdf:RDF element, found none")
        self._rdf = rdf

    def find_property(self, name: str) -> Element | None:
        """Return a top-level struct or array property, or None if it is absent."""
        return self._rdf.find(f"*/{expand_name(name)}")

    def has_property(self, name: str) -> bool:
        """Return whether a top-level property exists, as an element or an attribute."""
        return self._find_parent(name) is not None

    def ensure_struct(self, name: str) -> Element:
        """Return a top-level struct property, creating it if it is absent."""
        struct = self.find_property(name)
        return add_struct(self._ensure_description(), name) if struct is None else struct

    def ensure_array(self, name: str, array_type: str = "Bag") -> Element:
        """Return the container of a top-level array property. See `ensure_array_field`."""
        parent = self._find_parent(name)
        if parent is None:
            parent = self._ensure_description()
        return ensure_array_field(parent, name, array_type)

    def get_text_items(self, name: str) -> list[str]:
        """Return the items of a top-level text array. A plain text value counts as one item."""
        parent = self._find_parent(name)
        items = list_array_items(find_field(parent, name))
        if items:
            return [item.text or "" for item in items]
        text = get_field_text(parent, name)
        return [text] if text else []

    def to_canonical_form(self) -> list[str]:
        """Return a value that is equal for packets that differ only in whitespace and order."""
        return sorted(
            etree.canonicalize(element, strip_text=True, rewrite_prefixes=True)
            for element in self._rdf.iterfind("*/*")
        )

    def to_bytes(self) -> bytes:
        """Serialize the packet as indented UTF-8."""
        etree.indent(self._tree, " ")
        return etree.tostring(self._tree, encoding="utf-8", pretty_print=True)

    def _find_parent(self, name: str) -> Element | None:
        for description in self._rdf.iterchildren("{*}*"):
            if has_field(description, name):
                return description
        return None

    def _ensure_description(self) -> Element:
        description = self._rdf.find(expand_name("rdf:Description"))
        if description is None:
            description = add_element(self._rdf, "rdf:Description")
            description.set(expand_name("rdf:about"), "")
        return description


def expand_name(name: str) -> str:
    """Convert "prefix:local" to lxml's "{namespace}local"."""
    prefix, _, local_name = name.partition(":")
    return f"{{{NAMESPACES[prefix]}}}{local_name}"


def find_field(struct: Element | None, name: str) -> Element | None:
    """Return a field that is serialized as an element, or None."""
    if struct is None:
        return None
    return _get_field_parent(struct).find(expand_name(name))


def has_field(struct: Element, name: str) -> bool:
    """Return whether `struct` has the field, as an element or an attribute."""
    is_attribute = expand_name(name) in _get_field_parent(struct).attrib
    return is_attribute or find_field(struct, name) is not None


def get_field_text(struct: Element | None, name: str) -> str:
    """Return the stripped text of a field, or "" if it is absent."""
    if struct is None:
        return ""
    parent = _get_field_parent(struct)
    tag = expand_name(name)
    return (parent.get(tag) or parent.findtext(tag) or "").strip()


def list_array_items(array_property: Element | None) -> list[Element]:
    """Return the `rdf:li` elements of an array property."""
    if array_property is None:
        return []
    return array_property.findall(f"*/{expand_name('rdf:li')}")


def add_element(parent: Element, name: str, text: str | None = None) -> Element:
    """Append a child element to `parent` and return it."""
    namespaces = _get_undeclared_namespaces(parent, [name])
    element = etree.SubElement(parent, expand_name(name), nsmap=namespaces)
    element.text = text
    if parent.tag == expand_name("rdf:Alt"):
        element.set(_LANGUAGE_ATTRIBUTE, "x-default")
    return element


def add_struct(parent: Element, name: str, fields: Mapping[str, str] | None = None) -> Element:
    """Append a struct with the text `fields` to a struct or an array container, and return it.

    Raises:
        InvalidXmpError: `parent` is neither of those.
    """
    fields = fields or {}
    namespaces = _get_undeclared_namespaces(parent, [name, *fields])
    struct = etree.SubElement(_prepare_field_parent(parent), expand_name(name), nsmap=namespaces)
    struct.set(expand_name("rdf:parseType"), "Resource")
    for field_name, text in fields.items():
        add_element(struct, field_name, text)
    return struct


def ensure_array_field(struct: Element, name: str, array_type: str = "Bag") -> Element:
    """Return the container element of an array field, creating it if it is absent.

    Args:
        struct: The struct that has the field.
        name: The field's name. If it has a plain text value, that becomes the first item.
        array_type: "Bag", "Seq" or "Alt"; used only for a new container.

    Raises:
        InvalidXmpError: The field exists and is not an array.
    """
    parent = _prepare_field_parent(struct)
    text = get_field_text(struct, name)
    field = find_field(struct, name)
    if field is None:
        parent.attrib.pop(expand_name(name), "")
        field = add_element(parent, name)
    container = field.find("*")
    if container is None:
        field.text = None
        container = add_element(field, f"rdf:{array_type}")
        if text:
            add_element(container, "rdf:li", text)
    elif container.tag not in _ARRAY_TAGS:
        raise InvalidXmpError(f"{name} must be an array; got {etree.QName(container).localname}")
    return container


def remove_element(element: Element | None) -> None:
    """Remove `element` from its parent. None is ignored."""
    if element is None:
        return
    parent = element.getparent()
    if parent is not None:
        parent.remove(element)
        if len(parent) == 0:
            parent.text = None  # only indentation remains


def _get_undeclared_namespaces(parent: Element, names: list[str]) -> dict[str, str]:
    prefixes = sorted({name.partition(":")[0] for name in names})
    declared = parent.nsmap.values()
    return {prefix: NAMESPACES[prefix] for prefix in prefixes if NAMESPACES[prefix] not in declared}


def _get_field_parent(struct: Element) -> Element:
    description = struct.find(expand_name("rdf:Description"))
    return struct if description is None else description


def _prepare_field_parent(struct: Element) -> Element:
    """Return the element to which fields can be appended.

    A struct in the attribute-only serialization must not have children, so its attributes move to
    a nested `rdf:Description`.
    """
    parent = _get_field_parent(struct)
    is_node = parent.tag in (expand_name("rdf:Description"), *_ARRAY_TAGS)
    if is_node or parent.get(expand_name("rdf:parseType")):
        return parent
    if parent.find("*") is not None or (parent.text or "").strip():
        raise InvalidXmpError(f"{etree.QName(parent).localname} must be a struct")
    description = add_element(parent, "rdf:Description")
    description.attrib.update(parent.attrib)
    parent.attrib.clear()
    return description
