"""Keywords for the genders and age bands in an image, such as `agecam|Apparent age 30-39`."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from agecam.analytics.categories import AGE_BANDS, get_age_band_index
from agecam.core.types import Label
from agecam.sinks.xmp.packet import XmpPacket, add_element, list_array_items, remove_element


class _Hierarchy(NamedTuple):
    """A property that holds hierarchical keywords."""

    name: str
    array_type: str
    prefix: str


_DEFAULT_HIERARCHIES = (
    _Hierarchy("digiKam:TagsList", "Seq", "agecam/"),
    _Hierarchy("lr:hierarchicalSubject", "Bag", "agecam|"),
)
_HIERARCHIES = (
    *_DEFAULT_HIERARCHIES,
    _Hierarchy("MicrosoftPhoto:LastKeywordXMP", "Bag", "agecam/"),
)
_FLAT_PROPERTY = "dc:subject"
# Lists the flat keywords that agecam added, since they have no prefix to identify them by.
_GENERATED_PROPERTY = "agecam:Keywords"

_GENDER_KEYWORDS = {"female": "Apparently female", "male": "Apparently male"}
_AGE_KEYWORDS = [f"Apparent age {band}".replace("\u2013", "-") for band in AGE_BANDS]


def update_keywords(packet: XmpPacket, labels: Iterable[Label]) -> None:
    """Replace the keywords that agecam wrote earlier with those for `labels`."""
    keywords = set()
    for label in labels:
        keywords.add(_AGE_KEYWORDS[get_age_band_index(label.age)])
        if label.gender in _GENDER_KEYWORDS:
            keywords.add(_GENDER_KEYWORDS[label.gender])
    _remove_generated_keywords(packet)
    _add_keywords(packet, sorted(keywords))


def _remove_generated_keywords(packet: XmpPacket) -> None:
    flat_keywords = packet.get_text_items(_GENERATED_PROPERTY)
    _remove_items(packet, _FLAT_PROPERTY, flat_keywords)
    _remove_items(packet, _GENERATED_PROPERTY, flat_keywords)
    all_keywords = (*_GENDER_KEYWORDS.values(), *_AGE_KEYWORDS)
    for hierarchy in _HIERARCHIES:
        paths = [hierarchy.prefix + keyword for keyword in all_keywords]
        _remove_items(packet, hierarchy.name, paths)


def _remove_items(packet: XmpPacket, name: str, texts: Collection[str]) -> None:
    """Remove `texts` from an array property, and the property too if that empties it."""
    array_property = packet.find_property(name)
    items = list_array_items(array_property)
    matching_items = [item for item in items if item.text in texts]
    for item in matching_items:
        remove_element(item)
    if matching_items and len(matching_items) == len(items):
        remove_element(array_property)


def _add_keywords(packet: XmpPacket, keywords: list[str]) -> None:
    existing_keywords = packet.get_text_items(_FLAT_PROPERTY)
    # digiKam reads only the first list that it finds, so a new list would hide existing keywords.
    hierarchies = [hierarchy for hierarchy in _HIERARCHIES if packet.get_text_items(hierarchy.name)]
    if not hierarchies and not existing_keywords:
        hierarchies = list(_DEFAULT_HIERARCHIES)
    for hierarchy in hierarchies:
        for keyword in keywords:
            container = packet.ensure_array(hierarchy.name, hierarchy.array_type)
            add_element(container, "rdf:li", hierarchy.prefix + keyword)
    new_keywords = [keyword for keyword in keywords if keyword not in existing_keywords]
    for name in (_FLAT_PROPERTY, _GENERATED_PROPERTY):
        for keyword in new_keywords:
            add_element(packet.ensure_array(name), "rdf:li", keyword)
