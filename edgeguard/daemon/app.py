"""The daemon's main thread: startup, reload, commands and shutdown."""

import logging
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from edgeguard.config.credentials import read_web_password
from edgeguard.config.custom_sounds import add_custom_sounds
from edgeguard.config.schema import Config
from edgeguard.daemon.call_queue import CallQueue
from edgeguard.daemon.control_handlers import SettingsHandlers
from edgeguard.daemon.control_server import ControlHandler, ControlServer
from edgeguard.daemon.custom_sounds import CustomSoundWatcher, add_selectable_labels
from edgeguard.daemon.dependencies import DaemonDependencies
from edgeguard.daemon.dispatcher import Dispatcher
from edgeguard.daemon.history_service import HistoryService
from edgeguard.daemon.monitoring_endpoints import add_monitoring_endpoints
from edgeguard.daemon.place_manager import PlaceManager
from edgeguard.daemon.settings_service import SettingsService
from edgeguard.daemon.stall_reporter import StallReporter
from edgeguard.daemon.wiring import build_sink_specs
from edgeguard.errors import ConfigError, EdgeguardError
from edgeguard.events import SuppressionTemplate
from edgeguard.interfaces import ClipRecorded, MarkRequested, MarksReported, SettingsReported, Sink
from edgeguard.monitoring.monitor import Monitor
from edgeguard.monitoring.report import STATUS_REQUEST
from edgeguard.mqtt.session import Endpoint
from edgeguard.notify.clip_spool import delete_obsolete_spools
from edgeguard.notify.outbox_names import OutboxNames
from edgeguard.schemas.commands import ChangeRule, Command, FalseAlarm, Mute, RaiseTest, ResetRule, SetMode
from edgeguard.schemas.status import Marks
from edgeguard.storage.database import Database
from edgeguard.storage.directory_lock import DirectoryLock
from edgeguard.storage.recovery_log import RecoveryLog
from edgeguard.storage.state_format import STATE_FORMAT
from edgeguard.storage.state_store import StateStore
from edgeguard.web.service import WebService

if TYPE_CHECKING:
    from edgeguard.web.live_feed import LiveFeed

TICK_SECONDS = 1.0
MIN_TEST_ALERT_INTERVAL_SECONDS = 2.0
STORE_CLOSE_TIMEOUT_SECONDS = 0.3

log = logging.getLogger(__name__)


class Daemon:
    """`stop`, `request_reload` and `submit_command` are safe from any thread and from a signal handler."""

    def __init__(self, config: Config, dependencies: DaemonDependencies, stop_at_end_of_source: bool = False) -> None:
        """With `stop_at_end_of_source`, the daemon stops at the end of a recording.

        Raise StoreError if another daemon uses `config.state_dir`.
        """
        self._config, self._dependencies = config, dependencies
        self._calls = CallQueue()
        self._lock = DirectoryLock(config.state_dir)
        self._store = StateStore(Database(config.state_dir, STATE_FORMAT), RecoveryLog(config.state_dir))
        self._settings = SettingsService(config, self._store, dependencies.get_time)
        self._dispatcher = Dispatcher(self._store, config, self, dependencies.get_time, TICK_SECONDS)
        self._outbox_names = OutboxNames(self._store)
        self._stalls = StallReporter(self._dispatcher)
        post_to_history = self._dispatcher.ensure_worker("history").post
        self._history = HistoryService(post_to_history, dependencies.get_time, self._submit_marks)
        self._web = WebService(self._history, self)
        self._permanent_sinks: dict[str, Sink] = {
            "console": dependencies.console,
            "history": self._history,
            "web": self._web,
        }
        self._places = PlaceManager(
            config,
            dependencies,
            self._dispatcher,
            self._calls.post,
            [self._history.create_effect_observer, self._web.create_effect_observer],
            self.get_live_feed,
            self._set_stopping if stop_at_end_of_source else None,
        )
        monitor = Monitor(self._places.get_probes, self._dispatcher.get_queue_depths, dependencies.get_time)
        self._permanent_sinks["monitoring"] = monitor
        add_monitoring_endpoints(self._web, monitor)
        settings_handlers = SettingsHandlers(
            self._settings, lambda: self._config, self.submit_command, self._calls.post
        )
        self._control_handlers: dict[str, ControlHandler] = {
            "mode": settings_handlers.handle_mode_request,
            "mute": settings_handlers.handle_mute_request,
            STATUS_REQUEST: lambda _: monitor.build_report(),
        }
        self._control_server = ControlServer(config.state_dir, self._control_handlers)
        self._custom_sounds = CustomSoundWatcher(self._apply_config)
        self._next_test_alert_at: dict[str, float] = {}
        self._is_stopping = False
        self._pending_reload: Callable[[], Config] | None = None

    def run(self) -> None:
        notifier = self._dependencies.notifier
        try:
            # The pipelines' observers use the history before its thread has handled any event.
            self._history.apply_config(self._config)
            self._apply_config(self._config)
            notifier.notify_ready()
            while not self._is_stopping:
                self._calls.run_pending(TICK_SECONDS, lambda: self._is_stopping or self._pending_reload is not None)
                self._run_pending_reload()
                self._run_timers()
        finally:
            notifier.notify_stopping()
            self._control_server.close()
            self._places.close()
            self._dispatcher.close()
            self._store.close(STORE_CLOSE_TIMEOUT_SECONDS)
            self._lock.release()

    def stop(self) -> None:
        self._calls.post(self._set_stopping)

    def request_reload(self, load_config: Callable[[], Config]) -> None:
        self._calls.post(partial(self._set_pending_reload, load_config))

    def submit_command(self, slug: str | None, command: Command, origin: str) -> None:
        self._calls.post(partial(self._execute_command, slug, command, origin))

    def get_live_feed(self) -> "LiveFeed | None":
        """Return the web UI's live feed, or None while the web UI is off. Thread-safe."""
        return self._web.live_feed

    def _set_stopping(self) -> None:
        self._is_stopping = True

    def _set_pending_reload(self, load_config: Callable[[], Config]) -> None:
        self._pending_reload = load_config

    def _run_timers(self) -> None:
        self._custom_sounds.apply_changes(self._config)
        for settings in self._settings.run_timers():
            self._apply_settings(settings)
        self._stalls.check_pipelines(self._config.places, self._places.get_probes())
        self._dispatcher.report_delivery()
        are_sinks_alive = self._dispatcher.check_sinks()
        if self._places.check_progress() and are_sinks_alive:
            self._dependencies.notifier.notify_watchdog()

    def _run_pending_reload(self) -> None:
        load_config, self._pending_reload = self._pending_reload, None
        if load_config is None:
            return
        try:
            config = load_config()
            # An editor or a full disk leaves the file empty, and its defaults would drop every place and output.
            if config != self._config and config in (Config(), add_custom_sounds(Config())):
                raise ConfigError("the config file has no settings. To run on the defaults, restart the daemon.")
            self._apply_config(config)
            log.info("the config is reloaded")
        except EdgeguardError as error:
            log.error("keeping the old config: %s", error)

    def _apply_config(self, config: Config) -> None:
        """Every step that can fail comes first, so that a bad config changes nothing."""
        config = add_selectable_labels(config)
        endpoint = Endpoint.from_config(config.mqtt) if config.mqtt else None
        if config.page:
            read_web_password(config.page)
        destinations = self._outbox_names.assign_outboxes(config.notify)
        sink_specs = build_sink_specs(config, endpoint, self._permanent_sinks, destinations)
        place_changes = self._places.prepare_changes(config, endpoint)
        old_lock, old_store = self._lock, self._store
        if not old_lock.is_held_on(config.state_dir):
            self._lock = DirectoryLock(config.state_dir)

        if os.path.realpath(config.state_dir) != os.path.realpath(self._config.state_dir):
            self._store = StateStore(Database(config.state_dir, STATE_FORMAT), RecoveryLog(config.state_dir))
        self._config = config
        self._history.clip_consumer = self._submit_clip if any(item.attach_clip for item in config.notify) else None
        delete_obsolete_spools(config.state_dir, [name for name, item in destinations.items() if item.attach_clip])
        self._outbox_names.save_assignment(destinations, self._store)
        self._places.stop_outdated_places(place_changes)
        all_settings = self._settings.apply_config(config, self._store)
        self._dispatcher.apply_config(config, sink_specs, self._store, all_settings)
        self._places.apply_changes(
            place_changes, {settings.slug: settings.effective_rules for settings in all_settings}
        )
        if old_store is not self._store:
            self._dispatcher.wait_until_idle()
            old_store.close(STORE_CLOSE_TIMEOUT_SECONDS)
        if old_lock is not self._lock:
            self._control_server.close()
            self._control_server = ControlServer(config.state_dir, self._control_handlers)
            old_lock.release()

    def _execute_command(self, slug: str | None, command: Command, origin: str) -> None:
        if isinstance(command, SetMode):
            for settings in self._settings.set_mode(command.mode):
                self._apply_settings(settings)
        else:
            for place_slug in [place.slug for place in self._config.places] if slug is None else [slug]:
                self._execute_place_command(place_slug, command, origin)

    def _execute_place_command(self, slug: str, command: Command, origin: str) -> None:
        if not self._places.has_place(slug):
            return
        match command:
            case Mute(is_muted, minutes):
                self._apply_settings(self._settings.set_muted(slug, is_muted, minutes))
            case ResetRule(label):
                self._apply_settings(self._settings.reset_rule(slug, label))
            case ChangeRule():
                self._apply_settings(self._settings.change_rule(slug, command, origin))
            case FalseAlarm():
                self._dispatcher.dispatch_event(MarkRequested(slug, command))
            case RaiseTest():
                now = self._dependencies.get_time().uptime_seconds
                if now >= self._next_test_alert_at.get(slug, 0.0):
                    self._next_test_alert_at[slug] = now + MIN_TEST_ALERT_INTERVAL_SECONDS
                    self._places.raise_test_alert(slug)

    def _apply_settings(self, settings: SettingsReported) -> None:
        self._places.set_rules(settings.slug, settings.effective_rules)
        self._dispatcher.dispatch_event(settings)

    def _submit_clip(self, alert_id: str, wav_bytes: bytes) -> None:
        """Called on a pipeline's thread."""
        self._calls.post(partial(self._dispatcher.dispatch_clip, ClipRecorded(alert_id, wav_bytes)))

    def _submit_marks(self, templates: tuple[SuppressionTemplate, ...], marks_by_slug: Mapping[str, Marks]) -> None:
        """Called on the history's thread."""
        self._calls.post(partial(self._places.set_templates, templates))
        self._calls.post(partial(self._dispatcher.dispatch_event, MarksReported(marks_by_slug)))
