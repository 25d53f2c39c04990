"""Publishes discovery messages, and removes the devices and entities that the config no longer has."""

from collections.abc import Sequence
from functools import partial

from edgeguard.config.schema import Config, Place
from edgeguard.mqtt.client import MqttClient
from edgeguard.mqtt.discovery import build_discovery_messages, build_removal_message, get_entity_platforms
from edgeguard.mqtt.messages import build_erase_messages
from edgeguard.mqtt.session import PublishResult
from edgeguard.schemas.topics import Message
from edgeguard.storage.database import DEVICE_KIND, ENTITIES_KIND
from edgeguard.storage.startup_read import read_stored_values
from edgeguard.storage.state_store import StateStore


class DiscoveryPublisher:
    def __init__(self, client: MqttClient, store: StateStore, device_id: str, discovery_prefix: str) -> None:
        self._client, self._store, self._device_id, self._discovery_prefix = client, store, device_id, discovery_prefix
        self._slugs_by_topic = read_stored_values(store, DEVICE_KIND, str)
        """The discovery topics that the broker may still retain."""
        self._platforms_by_slug = read_stored_values(store, ENTITIES_KIND, dict[str, str])
        """The entities last announced. Earlier releases stored none for a place with only a microphone."""

    def publish_devices(self, config: Config) -> bool:
        """Publish every place's discovery. Return True if an entity may have moved from one topic to another."""
        allows_size = self._client.limits.allows_size
        messages_by_slug = {
            place.slug: build_discovery_messages(
                place, config.registry, self._device_id, self._discovery_prefix, allows_size
            )
            for place in config.places
        }
        current_topics = {message.topic for messages in messages_by_slug.values() for message in messages}
        # Removals go first: an entity may move to another topic, and Home Assistant ignores a duplicate unique ID.
        obsolete_topics = self._slugs_by_topic.keys() - current_topics
        has_merged_parts = any(self._slugs_by_topic[topic] in messages_by_slug for topic in obsolete_topics)
        for topic in obsolete_topics:
            self._remove_topic(topic, config)
        for place in config.places:
            self._remove_obsolete_entities(place, config, messages_by_slug[place.slug])
            for message in messages_by_slug[place.slug]:
                if self._client.publish_message(message) and message.topic not in self._slugs_by_topic:
                    self._slugs_by_topic[message.topic] = place.slug
                    self._store.put_record(DEVICE_KIND, message.topic, place.slug)
        return has_merged_parts or len(current_topics) > len(config.places)

    def _remove_obsolete_entities(self, place: Place, config: Config, messages: Sequence[Message]) -> None:
        """Remove the entities of a microphone, a camera or a label that `place` no longer has."""
        platforms = get_entity_platforms(place, config.registry)
        previous_platforms = self._platforms_by_slug.get(place.slug)
        if platforms == previous_platforms:
            return
        previous_platforms = previous_platforms or get_entity_platforms(Place(place.name), config.registry)
        obsolete_platforms = {key: platform for key, platform in previous_platforms.items() if key not in platforms}
        removals = [
            build_removal_message(message, obsolete_platforms)
            for message in messages
            if obsolete_platforms and message.topic in self._slugs_by_topic
        ]
        if all(map(self._client.publish_message, filter(self._client.limits.allows_size, removals))):
            self._platforms_by_slug[place.slug] = platforms
            self._store.put_record(ENTITIES_KIND, place.slug, platforms)

    def _remove_topic(self, topic: str, config: Config) -> None:
        self._client.publish_message(Message(topic, b"", retain=True), partial(self._handle_removal_result, topic))
        slug = self._slugs_by_topic[topic]
        if all(place.slug != slug for place in config.places):
            if self._platforms_by_slug.pop(slug, None):
                self._store.put_record(ENTITIES_KIND, slug, None)
            for message in build_erase_messages(slug, config.registry):
                self._client.publish_message(message)

    def _handle_removal_result(self, topic: str, result: PublishResult) -> None:
        if result.error is None and topic in self._slugs_by_topic:
            del self._slugs_by_topic[topic]
            self._store.put_record(DEVICE_KIND, topic, None)
