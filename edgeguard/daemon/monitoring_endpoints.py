"""Exposes the health and the metrics of a daemon or a worker, over HTTP and on a control socket."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from edgeguard.config.schema import Config, WebConfig
from edgeguard.daemon.control_server import ControlServer
from edgeguard.monitoring.monitor import Monitor, build_worker_report
from edgeguard.monitoring.probes import WorkerProbe
from edgeguard.monitoring.report import STATUS_REQUEST, WORKER_SOCKET_NAME, StatusReport
from edgeguard.web.service import WebService
from edgeguard.web.state import Endpoint, EndpointResponse

_HEALTH_PATH, _METRICS_PATH = "/healthz", "/metrics"
_CLOSE_TIMEOUT_SECONDS = 0.3


def add_monitoring_endpoints(web: WebService, monitor: Monitor) -> None:
    web.add_endpoint(_HEALTH_PATH, partial(_get_health_response, monitor.build_report), is_public=True)
    web.add_endpoint(_METRICS_PATH, partial(_get_metrics_response, monitor))


def start_worker_monitoring(config: Config, probe: WorkerProbe) -> ExitStack:
    """Start the servers of a worker, and return a context manager that closes them."""
    servers = ExitStack()
    # A config with `second_opinion: worker` is shared with a daemon, whose web UI has the port.
    if config.page and config.second_opinion.mode != "worker":
        servers.callback(_start_worker_web_server(config.page, probe))
    # ControlServer reports an unusable directory.
    with suppress(OSError):
        config.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    server = ControlServer(config.state_dir, {STATUS_REQUEST: lambda _: build_worker_report(probe)}, WORKER_SOCKET_NAME)
    servers.callback(server.close)
    return servers


def _start_worker_web_server(web_config: WebConfig, probe: WorkerProbe) -> Callable[[], None]:
    """Return the function that closes the server."""
    # Imported here, so that a process without `page` does not load Tornado.
    from edgeguard.web.auth import AccessControl, read_password
    from edgeguard.web.base_handler import create_application
    from edgeguard.web.server import WebServer

    endpoints = {
        _HEALTH_PATH: Endpoint(partial(_get_health_response, partial(build_worker_report, probe)), is_public=True),
        _METRICS_PATH: Endpoint(partial(_get_metrics_response, probe), is_public=False),
    }
    password = read_password(web_config)
    server = WebServer(web_config, password, create_application(AccessControl(web_config, password), endpoints))
    server.start()
    return partial(server.close, _CLOSE_TIMEOUT_SECONDS)


def _get_health_response(build_report: Callable[[], StatusReport]) -> EndpointResponse:
    """The body names no place and no cause, because this endpoint needs no password."""
    status_code, body = (200, b"ok\n") if build_report().is_healthy else (503, b"unhealthy\n")
    return EndpointResponse(status_code, "text/plain; charset=utf-8", body)


def _get_metrics_response(source: Monitor | WorkerProbe) -> EndpointResponse:
    # Imported here, so that a process that nothing scrapes does not load prometheus_client.
    from edgeguard.monitoring import metrics

    if isinstance(source, Monitor):
        return EndpointResponse(200, metrics.CONTENT_TYPE, metrics.render_daemon_metrics(source))
    return EndpointResponse(200, metrics.CONTENT_TYPE, metrics.render_worker_metrics(source))
