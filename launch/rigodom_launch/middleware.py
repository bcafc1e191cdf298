"""The environment in which a bag's images get from the player to the node. docs/middleware.md gives the reasons."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rigodom_launch.arguments import CONFIG
from rigodom_launch.output import temporary_file, warn

PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
SHIPPED = CONFIG / "fastdds.xml"
DEFAULT_PARTICIPANT = "participant[@is_default_profile='true']"


def environments() -> tuple[dict[str, str], dict[str, str]]:
    """What to add to the player's, and to the node's."""
    if "fastrtps" not in (os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"):
        return {}, {}
    exported = os.environ.get(PROFILE)
    if not exported:
        shipped = {PROFILE: str(SHIPPED)}
        # This variable can take shared memory away from the node.
        return shipped, shipped if os.environ.get("FASTDDS_BUILTIN_TRANSPORTS") else {}
    try:
        profiles = read_profiles(Path(exported))
    except (OSError, ValueError, ElementTree.ParseError) as error:
        raise RuntimeError(f"{PROFILE} names {exported}, which is unusable ({error}): mend or unset it") from error
    if sizes_shared_memory(profiles):
        return {}, {}
    add_shared_memory(profiles)
    amended = {PROFILE: temporary_file(".xml", ElementTree.tostring(profiles, encoding="unicode"))}
    warn(
        f"{exported}, which {PROFILE} names, has no shared memory for images: the player and the node get a copy "
        "that has. See docs/middleware.md"
    )
    return amended, amended


def read_profiles(path: Path) -> Element:
    """The file's <profiles>, without XML namespaces."""
    # Fast DDS takes a file with several roots, and that of Isaac ROS has two.
    body = re.sub(r"<\?xml.*?\?>|<!--.*?-->", "", path.read_text(encoding="utf-8-sig"), flags=re.DOTALL)
    document = ElementTree.fromstring(f"<document>{body}</document>")
    for element in document.iter():
        element.tag = element.tag.rpartition("}")[2]
    profiles = document.find(".//profiles")
    if profiles is None:
        raise ValueError("it has no <profiles>")
    return profiles


def sizes_shared_memory(profiles: Element) -> bool:
    """Whether the default participant has a segment whose size someone chose."""
    used = {(each.text or "").strip() for each in profiles.iterfind(f"{DEFAULT_PARTICIPANT}/rtps/userTransports/*")}
    sized = profiles.iterfind("transport_descriptors/transport_descriptor[segment_size]")
    return any(descriptor.findtext("transport_id", "").strip() in used for descriptor in sized)


def add_shared_memory(profiles: Element) -> None:
    """Adds the shipped transport. The rest stays, since it may keep traffic off a network or name a server."""
    shipped = read_profiles(SHIPPED)
    descriptors = child(profiles, "transport_descriptors")
    descriptors.extend(shipped.iterfind("transport_descriptors/*"))
    participant = profiles.find(DEFAULT_PARTICIPANT)
    if participant is None:
        profiles.extend(shipped.iterfind(DEFAULT_PARTICIPANT))
    else:
        # Of several shared-memory transports, the first one sends.
        child(child(participant, "rtps"), "userTransports")[:0] = shipped.findall(".//userTransports/*")


def child(parent: Element, tag: str) -> Element:
    """Made the first one if there is none: a transport must be described before it is used."""
    found = parent.find(tag)
    if found is None:
        found = Element(tag)
        parent.insert(0, found)
    return found
