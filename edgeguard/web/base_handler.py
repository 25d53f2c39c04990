"""The access control, headers and errors that every route shares."""

import time
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from tornado.web import Application, Finish, HTTPError, RequestHandler

from edgeguard.web.auth import AccessControl
from edgeguard.web.state import Endpoint

_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' blob:; media-src 'self' blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors '{}'"
)
_DEFAULT_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Server": "edgeguard",
}


def create_application(
    access_control: AccessControl, endpoints: Mapping[str, Endpoint], *routes: Any, **settings: Any
) -> Application:
    """Return an application that serves `endpoints`, by path, and then the Tornado `routes`."""
    endpoint_routes = [(path, _EndpointHandler, {"endpoint": endpoint}) for path, endpoint in endpoints.items()]
    # An access log would wear out an SD card.
    return Application(
        [*endpoint_routes, *routes], access_control=access_control, log_function=lambda _: None, **settings
    )


class BaseHandler(RequestHandler):
    def set_default_headers(self) -> None:
        for name, value in _DEFAULT_HEADERS.items():
            self.set_header(name, value)
        may_be_framed = self.settings["access_control"].is_ingress_proxy(self.request.remote_ip)
        self.set_header("Content-Security-Policy", _CONTENT_SECURITY_POLICY.format("self" if may_be_framed else "none"))

    def compute_etag(self) -> None:
        return None

    def prepare(self) -> None:
        request = self.request
        if rejection := self.settings["access_control"].check_request(
            str(request.method), request.headers, str(request.remote_ip), time.monotonic()
        ):
            if rejection.status_code == 401:
                self.set_header("WWW-Authenticate", 'Basic realm="edgeguard", charset="UTF-8"')
            raise self.reject_request(*rejection)

    def log_exception(
        self, typ: type[BaseException] | None, value: BaseException | None, tb: TracebackType | None
    ) -> None:
        if not isinstance(value, HTTPError):
            super().log_exception(typ, value, tb)

    def write_content(self, content_type: str, content: bytes) -> None:
        self.set_header("Content-Type", content_type)
        self.write(content)

    def reject_request(self, status_code: int, message: str) -> Finish:
        """Write a plain-text error, and return the exception that ends the request."""
        self.set_status(status_code)
        self.write_content("text/plain; charset=utf-8", message.encode(errors="replace"))
        return Finish()


class _EndpointHandler(BaseHandler):
    def initialize(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def prepare(self) -> None:
        if not self._endpoint.is_public:
            super().prepare()

    def get(self) -> None:
        response = self._endpoint.get_response()
        self.set_status(response.status_code)
        self.write_content(response.content_type, response.body)
