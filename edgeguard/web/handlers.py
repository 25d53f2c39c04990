"""The web UI's routes, and the handlers of its files and its live view."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tornado.web import Application, StaticFileHandler

from edgeguard.web import history_handlers, settings_handlers, teaching_handlers
from edgeguard.web.api_handler import ApiHandler, RequestContext
from edgeguard.web.auth import AccessControl
from edgeguard.web.base_handler import BaseHandler, create_application
from edgeguard.web.payloads import build_audio_payload, build_rules_payload, build_state_payload
from edgeguard.web.state import Endpoint

_STATIC_DIRECTORY = Path(__file__).with_name("static")


def create_ui_application(
    access_control: AccessControl, endpoints: Mapping[str, Endpoint], context: RequestContext
) -> Application:
    return create_application(
        access_control,
        endpoints,
        (r"/api/live", _LiveStateHandler),
        (r"/api/pictures/(\w+)", _ImageHandler),
        (r"/api/timeline", history_handlers.TimelineHandler),
        (r"/api/chart", history_handlers.ChartHandler),
        (r"/api/clips/([\w-]+)", history_handlers.ClipHandler),
        (r"/api/marks", history_handlers.MarkListHandler),
        (r"/api/marks/([\w-]+)", history_handlers.MarkHandler),
        (r"/api/mode", settings_handlers.ModeHandler),
        (r"/api/mute", settings_handlers.MuteHandler),
        (r"/api/test", settings_handlers.TestAlertHandler),
        (r"/api/rules", settings_handlers.RuleListHandler),
        (r"/api/rules/(\w+)", settings_handlers.RuleHandler),
        (r"/api/rules/(\w+)/peaks", settings_handlers.PeakScoreHandler),
        (r"/api/recordings", teaching_handlers.RecordingListHandler),
        (r"/api/recordings/(\w+)", teaching_handlers.RecordingHandler),
        (r"/api/sounds", teaching_handlers.SoundListHandler),
        (r"/api/sounds/(\w+)", teaching_handlers.SoundHandler),
        (r"/(.*)", _StaticHandler, {"path": str(_STATIC_DIRECTORY), "default_filename": "index.html"}),
        context=context,
    )


class _StaticHandler(BaseHandler, StaticFileHandler):
    """Tornado's file handler, behind the same access control and headers as the API."""


class _LiveStateHandler(ApiHandler):
    def get(self) -> None:
        """Return what has changed since the query's `run`, `version` and `after`. `place` selects the live feed."""
        context, slug = self.context, self.get_query_argument("place", "")
        status, history, live_feed = context.get_status(), context.history.snapshot, context.live_feed
        live_feed.record_poll(slug)
        # Both versions only increase, so their sum changes whenever either does.
        version = status.version + history.version
        is_same_run = self.get_query_argument("run", "") == context.run_id
        has_changed = not is_same_run or self.get_integer_argument("version") != version
        response: dict[str, Any] = {"run": context.run_id, "version": version, "now": time.time()}
        if has_changed:
            response["state"] = build_state_payload(status, history)
        if place := status.places.get(slug):
            last_sequence_number = self.get_integer_argument("after") if is_same_run else 0
            audio, preview = live_feed.get_audio(slug), live_feed.get_preview(slug)
            response["audio"] = audio and build_audio_payload(audio, last_sequence_number)
            response["sight"] = preview and preview.scores
            if has_changed:
                response["rules"] = build_rules_payload(place, status)
        else:
            response["levels"] = [live_feed.get_level_dbfs(place_slug) for place_slug in status.places]
        self.write_json(response)


class _ImageHandler(ApiHandler):
    def get(self, slug: str) -> None:
        if not (preview := self.context.live_feed.get_preview(slug)):
            raise self.reject_request(404, "There is no recent image.")
        self.write_content("image/jpeg", preview.jpeg)
