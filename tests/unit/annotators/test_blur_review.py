"""The segments, doubtful moments and saved choices of a blur review."""

import agecam
from agecam.annotators.blur_planner import BlurPlanner
from agecam.annotators.blur_review import THUMBNAIL_SIZE, BlurReview
from agecam.annotators.blur_selection import BlurSelection, SegmentId, TimedBox
from tests.helpers.blur_results import EMPTY_FRAME, make_result
from tests.helpers.scenes import FPS, make_two_face_frame

SELECTION = BlurSelection(frozenset({SegmentId(1, 0)}), (TimedBox(1, 2, 30, 40, 0.5, 1.5),))


def create_review(x_by_track_sequence):
    review = BlurReview()
    for index, x_by_track in enumerate(x_by_track_sequence):
        review.add_frame(EMPTY_FRAME, make_result(index, x_by_track))
    return review


def test_real_faces_have_thumbnails_and_can_be_kept():
    pipeline = agecam.Pipeline("tiny", "cpu", for_blurring=True)
    review = BlurReview()
    for index in range(FPS):
        frame = agecam.Frame(make_two_face_frame(), index, index / FPS, "clip")
        review.add_frame(frame, pipeline.process(frame))

    assert [segment.segment_id for segment in review.segments] == [(1, 0), (2, 0)]
    for segment in review.segments:
        assert (segment.start_time, segment.end_time) == (0, (FPS - 1) / FPS)
        assert segment.thumbnail.shape == (THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3)
        assert segment.thumbnail.std() > 20
    assert not review.doubtful_moments

    kept_face, other_face = review.results[0].faces
    selection = BlurSelection.from_track_ids([kept_face.track])
    for index in range(FPS):
        regions = review.plan_frame_regions(selection, index)
        assert any(region.overlaps(other_face.box) for region in regions)
        assert not any(region.overlaps(kept_face.box) for region in regions)


def test_single_frame_plan_matches_export():
    positions = [{1: 100 + 5 * index} for index in range(30)]
    positions[12][2] = 200
    review = create_review(positions)
    planner = BlurPlanner(SELECTION)
    exported = [pair for result in review.results for pair in planner.add_frame(None, result)]
    expected = [result.blur_regions for _, result in exported + planner.flush()]
    assert [review.plan_frame_regions(SELECTION, index) for index in range(30)] == expected


def test_doubtful_moments_exclude_frame_edges():
    review = create_review([{1: 300}, {1: 300, 2: 20}, {1: 300, 3: 345}, {1: 300}])
    moments = [
        (moment.frame_index, moment.track_id, moment.reason) for moment in review.doubtful_moments
    ]
    assert moments == [(2, 3, "appears"), (2, 1, "overlap"), (3, 3, "disappears")]
    assert [segment.segment_id for segment in review.segments] == [(1, 0), (1, 1), (2, 0)]


def test_selection_is_restored_only_for_same_tracks(home_directory):
    create_review([{1: 100, 2: 400}]).save_selection(SELECTION)
    assert create_review([{1: 100, 2: 400}]).load_selection() == SELECTION
    assert create_review([{1: 400, 2: 100}]).load_selection() == BlurSelection()
    (saved_path,) = (path for path in home_directory.rglob("*") if path.is_file())
    assert saved_path.stat().st_size < 300  # Too small to contain a thumbnail.


def test_damaged_selection_blurs_every_face(home_directory, caplog):
    review = create_review([{1: 100}])
    review.save_selection(SELECTION)
    (saved_path,) = home_directory.rglob("*.json")
    saved_path.write_text('{"kept_segments": [[1')
    assert review.load_selection() == BlurSelection()
    assert "cannot be read" in caplog.text
