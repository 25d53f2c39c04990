"""Renders the metrics of a daemon or a worker in Prometheus's text format. The first scrape imports this module."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from edgeguard.monitoring.monitor import Monitor, build_worker_report
from edgeguard.monitoring.probes import Histogram, WorkerProbe
from edgeguard.monitoring.report import CheckKind, StatusReport

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass(frozen=True)
class _Collector:
    metrics: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def render_daemon_metrics(monitor: Monitor) -> bytes:
    report = monitor.build_report()
    return _render_metrics(
        report, [*_collect_places(monitor, report), *_collect_pipelines(monitor), *_collect_outputs(monitor, report)]
    )


def render_worker_metrics(probe: WorkerProbe) -> bytes:
    latency = HistogramMetricFamily(
        "edgeguard_worker_verification_seconds",
        "The time from receiving a request to sending its result.",
        *probe.verification_seconds.get_buckets_and_sum(),
    )
    timeouts = CounterMetricFamily(
        "edgeguard_worker_timeouts", "Requests that expired in the queue.", probe.verification_timeout_count
    )
    errors = CounterMetricFamily(
        "edgeguard_worker_errors", "Requests that were answered with an error.", probe.verification_error_count
    )
    depth = GaugeMetricFamily("edgeguard_worker_queue_depth", "Requests in the queue.", probe.queue_depth)
    connected = GaugeMetricFamily("edgeguard_worker_connected", "1 while subscribed to requests.", not probe.error)
    return _render_metrics(build_worker_report(probe), [latency, timeouts, errors, depth, connected])


def _render_metrics(report: StatusReport, metrics: Sequence[Metric]) -> bytes:
    common_metrics = [
        _build_gauge("build_info", "The version of edgeguard.", "version", {report.version: 1}),
        GaugeMetricFamily("edgeguard_healthy", "1 while /healthz succeeds.", report.is_healthy),
    ]
    return generate_latest(_Collector([*common_metrics, *metrics, *ProcessCollector(registry=None).collect()]))


def _collect_places(monitor: Monitor, report: StatusReport) -> Iterator[Metric]:
    places = monitor.places
    alerts = CounterMetricFamily("edgeguard_alerts", "Alerts raised.", labels=["place", "label"])
    suppressed = CounterMetricFamily(
        "edgeguard_suppressed_alerts", "Detections that a mark suppressed.", labels=["place", "label"]
    )
    for slug, state in places.items():
        for metric, counts in ((alerts, state.alert_counts), (suppressed, state.suppressed_counts)):
            for label, count in counts.items():
                metric.add_metric([slug, label], count)
    yield from (alerts, suppressed)
    yield _build_gauge("hearing", "1 while the microphone is usable.", "place", _select_checks(report, "microphone"))
    yield _build_gauge("seeing", "1 while the camera works.", "place", _select_checks(report, "camera"))
    audio = {slug: state.audio_health for slug, state in places.items() if state.audio_health}
    degraded = {slug: bool(health.warning) for slug, health in audio.items()}
    yield _build_gauge("audio_degraded", "1 while usable audio has a warning.", "place", degraded)
    levels = {slug: health.level_dbfs for slug, health in audio.items() if health.level_dbfs is not None}
    yield _build_gauge("level_dbfs", "The audio level between the last two health reports.", "place", levels)
    muted = {slug: state.is_muted for slug, state in places.items()}
    yield _build_gauge("muted", "1 while the place is muted.", "place", muted)


def _collect_pipelines(monitor: Monitor) -> Iterator[Metric]:
    probes = monitor.get_probes()
    inference = {slug: probe.inference_seconds for slug, probe in probes.items()}
    yield _build_histogram("inference_seconds", "The time to process one block of audio.", inference)
    depths = {slug: probe.queue_depth for slug, probe in probes.items()}
    yield _build_gauge("pipeline_queue_depth", "Events that wait for the pipeline.", "place", depths)
    pending = {slug: probe.pending_request_count for slug, probe in probes.items()}
    yield _build_gauge("verification_queue_depth", "Requests that wait for a result.", "place", pending)
    latencies = {slug: probe.verification_seconds for slug, probe in probes.items()}
    yield _build_histogram("verification_seconds", "The time from a request to its result.", latencies)
    timeouts = CounterMetricFamily("edgeguard_verification_timeouts", "Requests with no result.", labels=["place"])
    errors = CounterMetricFamily("edgeguard_verification_errors", "Requests that failed.", labels=["place"])
    for slug, probe in probes.items():
        timeouts.add_metric([slug], probe.verification_timeout_count)
        errors.add_metric([slug], probe.verification_error_count)
    yield from (timeouts, errors)


def _collect_outputs(monitor: Monitor, report: StatusReport) -> Iterator[Metric]:
    now, deliveries = monitor.get_time(), monitor.deliveries
    yield _build_gauge("output_queue_depth", "Events that wait for the output.", "output", monitor.get_queue_depths())
    states = _select_checks(report, "destination")
    yield _build_gauge("delivering", "1 while alerts can be delivered.", "destination", states)
    backlogs = {status.name: status.backlog_count for status in deliveries}
    yield _build_gauge("outbox_alerts", "Alerts that have not reached a recipient.", "destination", backlogs)
    ages = {
        status.name: now.get_seconds_since(status.oldest_raised_at) if status.oldest_raised_at else 0.0
        for status in deliveries
    }
    yield _build_gauge("outbox_oldest_age_seconds", "The age of the oldest undelivered alert.", "destination", ages)


def _select_checks(report: StatusReport, kind: CheckKind) -> dict[str, bool]:
    return {check.name: check.state != "failed" for check in report.checks if check.kind == kind}


def _build_gauge(name: str, description: str, label_name: str, values: Mapping[str, float]) -> Metric:
    metric = GaugeMetricFamily(f"edgeguard_{name}", description, labels=[label_name])
    for label_value, value in values.items():
        metric.add_metric([label_value], value)
    return metric


def _build_histogram(name: str, description: str, histograms_by_slug: Mapping[str, Histogram]) -> Metric:
    metric = HistogramMetricFamily(f"edgeguard_{name}", description, labels=["place"])
    for slug, histogram in histograms_by_slug.items():
        metric.add_metric([slug], *histogram.get_buckets_and_sum())
    return metric
