"""Compute a report's statistics, which the page shows and `report --json` prints."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import numpy as np

from agecam.analytics.coverage import Coverage, CoverageGap
from agecam.analytics.local_time import (
    DAY_SECONDS,
    HOUR_SECONDS,
    TimeRange,
    from_local_seconds,
    to_local_seconds,
)
from agecam.analytics.opening_hours import OpeningHours
from agecam.analytics.records import VisitRecords, select_time_range
from agecam.analytics.report_options import ReportOptions
from agecam.analytics.uptime import MAX_INTERVAL_SECONDS, NO_FRAMES_CAUSE, UptimeInterval
from agecam.analytics.visit_statistics import (
    HOURS_PER_WEEK,
    ReportStatistics,
    compute_calendar_statistics,
    compute_timeline_statistics,
    compute_visit_statistics,
    format_day_index,
)
from agecam.core.errors import ModelError, PreflightError
from agecam.inference import registry

NOT_LOGGING_CAUSE = "not logging"
NO_RECORD_CAUSE = "no record"

# The relative error of the visit count in the worst types of scene of `python -m
# benchmarks.accuracy`. Update it with the scores in docs/development/tracking.md.
MEASURED_COUNT_ERROR = {"min": -0.05, "max": 0.06, "clips": 156, "true_visits": 912}

_MAX_TIMELINE_SECONDS = 2 * DAY_SECONDS  # A longer period is shown by day.
_MAX_PERIOD_YEARS = 30  # Time and memory grow with the number of days.
_MIN_ISOLATION_SECONDS = 180 * DAY_SECONDS
_UPTIME_KEYS = ("watched_seconds", "watched_by_day", "watched_by_weekday_and_hour")

_IntervalsBySource = Mapping[str, Sequence[UptimeInterval]]


def compute_report_statistics(records: VisitRecords, options: ReportOptions) -> ReportStatistics:
    """Return the statistics of `records`. docs/guide/reports.md describes each key.

    Raises:
        PreflightError: The period is implausibly long.
    """
    camera_intervals, clip_intervals = _group_intervals(records.intervals)
    dated_visits = select_time_range(records.visits, options.time_range)
    clip_visits = records.visits[np.isnan(records.visits["started_at"])]
    excluded_count = 0
    if options.first_day or options.last_day:  # Video files have no date.
        excluded_count = len(clip_visits)
        clip_visits = clip_visits[:0]
        clip_intervals = {}
    all_visits = np.concatenate([dated_visits, clip_visits])

    coverages = _build_coverages(camera_intervals, options.time_range)
    period = _resolve_period(options.time_range, dated_visits, coverages.values())
    cameras = []
    if period:
        visits_by_camera = records.group_by_source(dated_visits)
        cameras = [
            _describe_camera(name, visits_by_camera[name], coverages.get(name), period, options)
            for name in _list_cameras(records, camera_intervals)
        ]
    visits_by_clip = records.group_by_source(clip_visits)
    clips = [
        _describe_clip(name, visits_by_clip[name], clip_intervals.get(name, []))
        for name in sorted({*visits_by_clip, *clip_intervals})
    ]

    timeline_visits = dated_visits if period else clip_visits
    is_short = period.end - period.start <= _MAX_TIMELINE_SECONDS if period else len(clips) == 1
    has_timeline = is_short and len(timeline_visits) > 0

    return {
        "title": options.title or ("Screen time" if clips and not cameras else "Audience report"),
        "logs": records.log_names,
        "period": _describe_range(period) if period else None,
        **compute_visit_statistics(all_visits),
        **compute_calendar_statistics(dated_visits, period),
        **_combine_uptime(cameras),
        "running_seconds": _compute_total([clip["running_seconds"] for clip in clips]),
        "cameras": cameras,
        "clips": clips,
        "all_cameras": compute_visit_statistics(dated_visits),
        "all_clips": compute_visit_statistics(clip_visits),
        "timeline": compute_timeline_statistics(timeline_visits) if has_timeline else None,
        "previous_period": _describe_previous_period(records, camera_intervals, period, options),
        "opening_hours": _describe_opening_hours(options.opening_hours, dated_visits),
        "count_error": dict(MEASURED_COUNT_ERROR),
        "models": _describe_models(all_visits, list(records.model_indices)),
        "isolated_dates": _find_isolated_dates(dated_visits),
        "left_out": {
            "damaged_rows": records.damaged_rows,
            "repeated_visits": records.duplicate_count,
            "undated_visits": excluded_count,
        },
    }


def _group_intervals(
    intervals: Iterable[UptimeInterval],
) -> tuple[_IntervalsBySource, _IntervalsBySource]:
    """Return the intervals of each camera, and those of each video file."""
    camera_intervals: dict[str, list[UptimeInterval]] = defaultdict(list)
    clip_intervals: dict[str, list[UptimeInterval]] = defaultdict(list)
    for interval in intervals:
        group = camera_intervals if interval.started_at else clip_intervals
        group[interval.source].append(interval)
    return camera_intervals, clip_intervals


def _build_coverages(intervals: _IntervalsBySource, time_range: TimeRange) -> dict[str, Coverage]:
    return {name: Coverage.from_intervals(intervals[name], time_range) for name in intervals}


def _list_cameras(records: VisitRecords, camera_intervals: _IntervalsBySource) -> list[str]:
    """Return every camera in the logs, including those without records in the period."""
    names = list(records.source_indices)
    is_dated = ~np.isnan(records.visits["started_at"])
    indices = np.unique(records.visits["source_index"][is_dated])
    return sorted({*camera_intervals, *(names[index] for index in indices)})


def _resolve_period(
    requested_range: TimeRange, dated_visits: np.ndarray, coverages: Iterable[Coverage]
) -> TimeRange | None:
    """Close the open ends of `requested_range` at the first and the last record."""
    times = [time for coverage in coverages for time in coverage.get_endpoints()]
    if len(dated_visits):
        started_at = dated_visits["started_at"]
        times += [float(started_at.min()), float(started_at.max()) + 1]
    start = requested_range.start
    if not math.isfinite(start):
        start = min(times, default=math.inf)
    if math.isfinite(requested_range.end):  # The rest of today is not a gap.
        times.append(to_local_seconds(datetime.now()))
    end = min(max(times, default=-math.inf), requested_range.end)
    if start >= end:
        return None
    if end - start > _MAX_PERIOD_YEARS * 366 * DAY_SECONDS:
        raise PreflightError(
            f"The period from {from_local_seconds(start).date()} to "
            f"{from_local_seconds(end).date()} is longer than {_MAX_PERIOD_YEARS} years. "
            "Check the years of its first and last day."
        )
    return TimeRange(start, end)


def _find_isolated_dates(dated_visits: np.ndarray) -> list[str]:
    """Return the dates of a first or last visit that is months away from every other visit."""
    times = np.sort(dated_visits["started_at"])
    if len(times) < 2:
        return []
    return [
        from_local_seconds(time).date().isoformat()
        for time, neighbor_time in (times[[0, 1]], times[[-1, -2]])
        if abs(time - neighbor_time) >= _MIN_ISOLATION_SECONDS
    ]


def _describe_camera(
    name: str,
    visits: np.ndarray,
    coverage: Coverage | None,
    period: TimeRange,
    options: ReportOptions,
) -> ReportStatistics:
    statistics = {
        "name": name,
        **compute_visit_statistics(visits),
        **compute_calendar_statistics(visits, period),
    }
    if coverage is None:  # A log from 0.1.0, saved events, or a log without its uptime file.
        return {**statistics, **dict.fromkeys(_UPTIME_KEYS), "gaps": []}

    week_seconds = np.zeros(HOURS_PER_WEEK, dtype=int)
    day_seconds: Counter[int] = Counter()
    for hour, seconds in coverage.compute_hourly_seconds().items():
        week_seconds[hour % HOURS_PER_WEEK] += seconds
        day_seconds[hour // 24] += seconds

    start_times = np.sort(visits["started_at"])
    unrecorded_days: set[int] = set()
    gaps = []
    for gap in coverage.find_gaps(period, options.opening_hours):
        cause = _classify_gap(gap, start_times)
        if cause == NO_RECORD_CAUSE:
            unrecorded_days.update(gap.time_range.get_day_indices())
        gaps.append(
            {**_describe_range(gap.time_range), "seconds": round(gap.seconds), "cause": cause}
        )
    return {
        **statistics,
        "watched_seconds": int(week_seconds.sum()),
        "watched_by_day": {
            format_day_index(day): day_seconds[day] or (None if day in unrecorded_days else 0)
            for day in period.get_day_indices()
        },
        "watched_by_weekday_and_hour": week_seconds.reshape(7, 24).tolist(),
        "gaps": gaps,
    }


def _classify_gap(gap: CoverageGap, start_times: np.ndarray) -> str:
    """Return the cause of `gap`, given the sorted start times of the camera's visits."""
    # A gap that contains visits was watched by release 0.1.0, which wrote no uptime file. The
    # start of the gap is exempt, because a crash leaves visits after the last interval.
    start = gap.time_range.start + 2 * MAX_INTERVAL_SECONDS
    if np.searchsorted(start_times, start) < np.searchsorted(start_times, gap.time_range.end - 1):
        return NO_RECORD_CAUSE
    return NO_FRAMES_CAUSE if gap.is_outage else NOT_LOGGING_CAUSE


def _combine_uptime(cameras: Sequence[ReportStatistics]) -> ReportStatistics:
    """Sum the uptime of `cameras`. It is unknown if it is unknown for any of them."""
    watched_seconds = _compute_total([camera["watched_seconds"] for camera in cameras])
    if watched_seconds is None:
        return dict.fromkeys(_UPTIME_KEYS)
    week_seconds = np.sum([camera["watched_by_weekday_and_hour"] for camera in cameras], axis=0)
    return {
        "watched_seconds": watched_seconds,
        "watched_by_day": {
            day: _compute_total([camera["watched_by_day"][day] for camera in cameras])
            for day in cameras[0]["watched_by_day"]
        },
        "watched_by_weekday_and_hour": week_seconds.tolist(),
    }


def _describe_clip(
    name: str, visits: np.ndarray, intervals: Sequence[UptimeInterval]
) -> ReportStatistics:
    return {
        "name": name,
        "running_seconds": _compute_total([interval.seconds for interval in intervals]),
        "error": next((interval.cause for interval in intervals if interval.cause), None),
        **compute_visit_statistics(visits),
    }


def _describe_previous_period(
    records: VisitRecords,
    camera_intervals: _IntervalsBySource,
    period: TimeRange | None,
    options: ReportOptions,
) -> ReportStatistics | None:
    """Describe the same number of days before `period`, up to the same time of day."""
    if period is None or options.first_day is None:
        return None
    selected_range = options.time_range if options.last_day else period
    shift_seconds = len(selected_range.get_day_indices()) * DAY_SECONDS
    previous_range = TimeRange(period.start - shift_seconds, period.end - shift_seconds)
    visits = select_time_range(records.visits, previous_range)
    coverages = _build_coverages(camera_intervals, previous_range).values()
    watched_seconds = sum(coverage.compute_hourly_seconds().total() for coverage in coverages)
    if not len(visits) and not watched_seconds:
        return None

    current_count = len(select_time_range(records.visits, period))
    return {
        **_describe_range(previous_range),
        **compute_visit_statistics(visits),
        "watched_seconds": watched_seconds or None,
        "visits_change": round(current_count / len(visits) - 1, 4) if len(visits) else None,
    }


def _describe_opening_hours(
    opening_hours: OpeningHours | None, dated_visits: np.ndarray
) -> ReportStatistics | None:
    if opening_hours is None:
        return None
    is_open = [
        bool(opening_hours.intersect(TimeRange(hour * HOUR_SECONDS, (hour + 1) * HOUR_SECONDS)))
        for hour in range(HOURS_PER_WEEK)
    ]
    return {
        "schedule": opening_hours.text,
        "open_by_weekday_and_hour": np.reshape(is_open, (7, 24)).tolist(),
        "visits_outside": opening_hours.count_outside(dated_visits["started_at"]),
    }


def _describe_models(visits: np.ndarray, model_ids: Sequence[str]) -> list[ReportStatistics]:
    indices, counts = np.unique(visits["model_index"], return_counts=True)
    return [
        {"id": model_ids[index], "visits": int(count), **_read_model_details(model_ids[index])}
        for index, count in zip(indices, counts, strict=True)
    ]


def _read_model_details(model_id: str) -> ReportStatistics:
    """Return the error rates and credits of a model, or nothing if it is not installed."""
    paths = registry.list_model_paths() | registry.list_partial_model_paths()
    try:
        metadata = registry.read_model_info(paths[model_id]).metadata
    except KeyError, ModelError:
        return {}
    fairface_scores = metadata.scores.get("fairface", {})
    return {
        "title": metadata.title,
        "gender_error": _to_error_rate(fairface_scores.get("gender")),
        "worst_group_gender_error": _to_error_rate(fairface_scores.get("worst_group")),
        "age_error_years": metadata.scores.get("utkface", {}).get("age_error"),
        "data": metadata.training_data,
        "terms": metadata.license,
    }


def _to_error_rate(accuracy_percent: float | None) -> float | None:
    return None if accuracy_percent is None else round(1 - accuracy_percent / 100, 4)


def _compute_total(values: Sequence[float | None]) -> float | None:
    """Return the sum of `values`, or None if there are none or any is unknown."""
    known_values = [value for value in values if value is not None]
    return round(sum(known_values), 3) if values and len(known_values) == len(values) else None


def _describe_range(time_range: TimeRange) -> ReportStatistics:
    return {
        "from": from_local_seconds(time_range.start).isoformat(timespec="seconds"),
        "to": from_local_seconds(time_range.end).isoformat(timespec="seconds"),
    }
