"""Sample visit logs, and builders for the results, visits and reports of counting tests."""

import json
import re
from datetime import datetime, timedelta, timezone

from agecam import Face, Result, Visit
from agecam.core.geometry import FaceBox
from agecam.sinks.visit_log import VisitLogFiles

# With the columns of release 0.1.0.
CLEAN_LOG = """source,track,start,end,seconds,gender,p_female,age,age_low,age_high,model,started_at
camera:0,1,0.5,10.75,10.25,female,0.98,34,28,41,tiny,2027-01-13T09:00:00+01:00
camera:0,2,4000.0,4002.5,2.5,uncertain,0.6,9,5,14,tiny,2027-01-13T10:06:00+01:00
"""
# The same visits, as a spreadsheet in a German locale saves them after editing.
RESAVED_LOG = """\ufeffStand 4;;\r
\r
Source;Track;Start;End;Seconds;Gender;P female;Age;Age low;Age high;Model;Started at;Notes\r
camera:0;1;0,5;10,75;10,25;Female;98%;34;28;41;tiny;13.01.2027 09:00;\r
;;;;;;;;;;;;\r
camera:0;2;4000;4002,5;2,5;UNCERTAIN;0,6;9;5;14;tiny;13.01.2027 10:06;"a; b"\r
"""
NOON = datetime(2027, 1, 13, 12, tzinfo=timezone(timedelta(hours=1)))  # A Wednesday.
CAMERA_FPS = 10


def make_face(track_id, yaw=0.0, x=25):
    return Face("male", 0.1, 30, 25, 35, track_id, 0, 0, 50, 50, True, FaceBox(x, 25, 50, yaw=yaw))


def make_result(time, *faces, clock=None):
    return Result("camera:0", round(CAMERA_FPS * time), time, "tiny", faces, clock=clock)


def make_visit(started_at, track_id=1, source="Door", looked_seconds=2.0, model="tiny"):
    """Return a visit of 4 s by a 34-year-old woman, who is visible for 3 s."""
    label = ("female", 0.9, 34, 28, 41)
    return Visit(source, track_id, 0.0, 4.0, 4.0, *label, model, started_at, 3.0, looked_seconds)


def write_camera_frames(sink, start, seconds, *faces):
    """Write a camera's results to `sink`, from `start` seconds after `NOON`."""
    for index in range(round(CAMERA_FPS * seconds) + 1):
        time = start + index / CAMERA_FPS
        sink.write(None, make_result(time, *faces, clock=NOON + timedelta(seconds=time)))


def append_to_log(path, visits, intervals=()):
    files = VisitLogFiles(path, "append")
    files.write(visits, intervals)
    files.close()


def run_json_report(run_cli, *argv):
    cli_result = run_cli("report", "--json", *argv)
    assert cli_result.exit_code == 0, cli_result.stderr
    return json.loads(cli_result.stdout)


def read_page_text(path):
    """Return the text of an HTML page, without tags and with single spaces."""
    return " ".join(re.sub("<.*?>", " ", path.read_text("utf-8")).split())
