"""Save the window's report, from logs or from its in-memory count."""

from collections.abc import Sequence
from pathlib import Path

from agecam.analytics.log_reader import read_logs
from agecam.analytics.report_options import ReportOptions
from agecam.analytics.report_page import render_report_page
from agecam.analytics.report_statistics import compute_report_statistics
from agecam.analytics.visit_statistics import ReportStatistics
from agecam.core.errors import AgecamError
from agecam.runners.counting import CountSnapshot
from agecam.sinks.files import write_file


def save_report(
    page_path: Path, log_paths: Sequence[Path], options: ReportOptions, snapshot: CountSnapshot
) -> ReportStatistics:
    """Write a report that agrees with the Audience panel. This can take seconds.

    Args:
        page_path: The page to create or replace.
        log_paths: The logs to read. If there are none, `snapshot` is reported instead.
        options: The title, period and opening hours.
        snapshot: The window's in-memory count.

    Returns:
        The statistics on the page.

    Raises:
        AgecamError: A log cannot be read, the page cannot be written, or there are no logs and
            `snapshot` is incomplete.
    """
    records = read_logs(log_paths)
    if not log_paths:
        if not snapshot.is_complete:
            raise AgecamError("The count is too long for a report without a log. Log the visits.")
        visits = snapshot.ended_visits + snapshot.active_visits
        records.add_log(records.pack_visits(visits), snapshot.intervals)
    elif snapshot.log_path and snapshot.log_path.resolve() in map(Path.resolve, log_paths):
        # The panel includes a video's visits in progress, but only the logged visits of a camera.
        visits = tuple(visit for visit in snapshot.active_visits if not visit.started_at)
        records.add_log(records.pack_visits(visits))
    statistics = compute_report_statistics(records, options)
    write_file(page_path, render_report_page(statistics), "replace")
    return statistics
