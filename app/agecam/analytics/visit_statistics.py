"""The sections of a report that describe a set of visits, given as an array of `VISIT_DTYPE`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agecam.analytics.aggregation import AgeGenderHistogram
from agecam.analytics.categories import DWELL_BAND_START_SECONDS, DWELL_BANDS, GENDERS
from agecam.analytics.local_time import DAY_SECONDS, HOUR_SECONDS, TimeRange, from_local_seconds
from agecam.analytics.summary import VisitSummary

ReportStatistics = dict[str, Any]
"""JSON-serializable values. docs/guide/reports.md describes each key."""

HOURS_PER_WEEK = 7 * 24


def compute_visit_statistics(visits: np.ndarray) -> ReportStatistics:
    """Return the counts by gender and age, and the dwell, attention and screen times."""
    summary = VisitSummary.from_array(visits)
    by_gender = summary.histogram.get_gender_counts()
    by_age = summary.histogram.to_dict()
    return {
        "visits": summary.visit_count,
        "by_gender": by_gender,
        "gender_shares": _compute_fractions(by_gender),
        "by_age": by_age,
        "age_shares": _compute_fractions(_compute_band_totals(by_age)),
        "stay": _compute_dwell_statistics(visits, summary),
        "looked": _compute_attention_statistics(visits, summary),
        **_compute_screen_time(visits),
    }


def compute_calendar_statistics(
    dated_visits: np.ndarray, time_range: TimeRange | None
) -> ReportStatistics:
    """Return the counts by hour, by weekday and hour, and by day of `time_range`."""
    hours = (dated_visits["started_at"] // HOUR_SECONDS).astype(int)
    week_counts = np.bincount(hours % HOURS_PER_WEEK, minlength=HOURS_PER_WEEK).reshape(7, 24)
    days = time_range.get_day_indices() if time_range else range(0)
    day_counts = np.zeros((len(days), len(GENDERS)), dtype=int)
    np.add.at(day_counts, (hours // 24 - days.start, dated_visits["gender_index"]), 1)
    return {
        "by_hour": week_counts.sum(axis=0).tolist(),
        "by_weekday_and_hour": week_counts.tolist(),
        "by_day": {
            format_day_index(day): dict(zip(GENDERS, counts, strict=True))
            for day, counts in zip(days, day_counts.tolist(), strict=True)
        },
    }


def compute_timeline_statistics(visits: np.ndarray) -> ReportStatistics:
    """Return the bin width, and the counts by gender under each bin's label."""
    timeline = VisitSummary.from_array(visits).timeline
    counts = timeline.get_counts()
    bins = {
        label: {gender: counts[gender][index] for gender in GENDERS}
        for index, label in enumerate(timeline.format_labels())
    }
    return {"step_seconds": timeline.bin_seconds, "visits": bins}


def format_day_index(day_index: int) -> str:
    """Return the ISO date of a day since the epoch of local seconds."""
    return from_local_seconds(day_index * DAY_SECONDS).date().isoformat()


def _compute_dwell_statistics(visits: np.ndarray, summary: VisitSummary) -> ReportStatistics:
    seconds = visits["seconds"]
    band_indices = np.searchsorted(DWELL_BAND_START_SECONDS, seconds, side="right") - 1
    band_counts = np.bincount(band_indices, minlength=len(DWELL_BANDS))
    return {
        "mean_seconds": round(summary.mean_seconds, 3) if len(visits) else None,
        "median_seconds": round(float(np.median(seconds)), 3) if len(visits) else None,
        "visits": dict(zip(DWELL_BANDS, band_counts.tolist(), strict=True)),
    }


def _compute_attention_statistics(visits: np.ndarray, summary: VisitSummary) -> ReportStatistics:
    measured_count = int((~np.isnan(visits["looked_seconds"])).sum())
    looked_count = summary.looked_count
    return {
        "visits": looked_count,
        "of_visits": measured_count,
        "share": round(looked_count / measured_count, 4) if measured_count else None,
        "mean_seconds": round(summary.looked_seconds / looked_count, 3) if looked_count else None,
    }


def _compute_screen_time(visits: np.ndarray) -> ReportStatistics:
    is_unmeasured = np.isnan(visits["seen_seconds"])
    seconds = np.where(is_unmeasured, visits["seconds"], visits["seen_seconds"])
    histogram = AgeGenderHistogram.from_arrays(
        visits["gender_index"], visits["age"], weights=(seconds * 1000).round()
    )
    milliseconds_by_gender = histogram.get_gender_counts()
    milliseconds_by_age = histogram.to_dict()
    return {
        "screen_seconds": _convert_to_seconds(milliseconds_by_gender),
        "screen_shares": _compute_fractions(milliseconds_by_gender),
        "screen_seconds_by_age": {
            band: _convert_to_seconds(values) for band, values in milliseconds_by_age.items()
        },
        "screen_age_shares": _compute_fractions(_compute_band_totals(milliseconds_by_age)),
        "visits_without_seen_time": int(is_unmeasured.sum()),
    }


def _convert_to_seconds[Key](milliseconds: Mapping[Key, int]) -> dict[Key, float]:
    return {key: value / 1000 for key, value in milliseconds.items()}


def _compute_band_totals(counts_by_age: Mapping[str, Mapping[Any, int]]) -> dict[str, int]:
    return {band: sum(counts.values()) for band, counts in counts_by_age.items()}


def _compute_fractions[Key](counts: Mapping[Key, int]) -> dict[Key, float | None]:
    total = sum(counts.values())
    return {key: round(count / total, 4) if total else None for key, count in counts.items()}
