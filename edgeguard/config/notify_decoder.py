"""Decodes `notify` and `heartbeat`, where a URL alone is short for a section with only `url`."""

from edgeguard.config.decoder import SectionT, apply_entries, decode_section
from edgeguard.config.notify import MAX_DESTINATIONS, HeartbeatConfig, NotifyConfig
from edgeguard.config.yaml_parser import ConfigNode


def decode_destinations(node: ConfigNode) -> tuple[NotifyConfig, ...]:
    if node.is_empty or node.is_off:
        return ()
    destinations: dict[str, NotifyConfig] = {}
    for item in node.get_items() if node.is_list else [node]:
        if len(destinations) == MAX_DESTINATIONS:
            item.raise_error(f"exceeds the limit of {MAX_DESTINATIONS} destinations.")
        destination = _decode_url_section(item, NotifyConfig())
        if destination.display_name in destinations:
            item.raise_error("repeats an earlier destination. Remove it, or give it a `name` of its own.")
        destinations[destination.display_name] = destination
    return tuple(destinations.values())


def decode_heartbeat(node: ConfigNode) -> HeartbeatConfig | None:
    return None if node.is_empty or node.is_off else _decode_url_section(node, HeartbeatConfig())


def _decode_url_section(node: ConfigNode, defaults: SectionT) -> SectionT:
    if not node.is_mapping:
        return apply_entries(defaults, {"url": node})
    section = decode_section(node, defaults)
    if "url" not in node.get_entries():
        node.raise_error("needs a url. Indent its other keys to line up with `url`.")
    return section
