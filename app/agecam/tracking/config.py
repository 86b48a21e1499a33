"""Thresholds of the tracker."""

from dataclasses import dataclass

# How long a lost track can be resumed. Visits end by the same timeout.
LOST_TRACK_TIMEOUT_SECONDS = 3.0


@dataclass(frozen=True)
class TrackerConfig:
    """Thresholds of `Tracker`. `python -m benchmarks.accuracy` measures a change.

    Times are in seconds of video, center distances in face sizes, and scores are detection logits.
    A correlation compares a face with its template, and is at most 1. The other distances are
    cosine distances between embeddings.

    Attributes:
        every_frame: Whether to run the detector on every frame, ignoring the intervals.
        search_interval: Time between searches while something other than a tracked person moves.
            Shorter intervals detect a new face sooner, and cost proportionally more.
        recovery_search_interval: Time between searches while a track is lost. The additional
            searches cover only the rows that the tracks are in.
        min_search_frames: Number of frames below which `slow_search_interval` applies instead.
        slow_search_interval: Time between searches at low frame rates.
        motion_threshold: Change in gray levels that counts as motion. It is above a webcam's
            noise, and below the contrast of a face against a wall.
        search_face_size: Size in pixels to which a search scales the smallest face of interest.
            At 12 it costs half as much as at the detector's 17, and proposes 97% as many of the
            smallest faces.
        scan_interval: Time between runs of each `Scan`, regardless of motion.
        orientation_interval: Time between orientation estimates while no face is upright.

        new_track_score: Minimum score of a detection that starts a track.
        known_face_score: Minimum score of a visible track's face at its predicted position.
        recovery_score: Minimum score of any other detection that continues a track.
        edge_score_bonus: Added to a proposal at the frame's edge, which scores about this much
            lower for lack of context, so that an entering face is detected sooner.
        max_verification_gain: Verification seldom adds more to a proposal's score, so a proposal
            that is further below the threshold is skipped.
        min_size_fraction: Smallest face that starts a track, as a fraction of the smallest size
            that is searched for. Smaller faces are detected only intermittently.

        verification_interval: Time after which a tracked face is detected again.
        stable_correlation: Below this, a face is detected again with the next search, or
            immediately if it is occluded.
        urgent_correlation: Below this, any face is detected again immediately.
        min_correlation: Below this, the template's position is ignored.
        max_correlation_drop: A larger drop between two frames makes a track's identity uncertain.
        min_half_correlation: Such a drop is an occlusion if one half of the face still correlates
            this well with the previous frame, and otherwise a jump.
        min_visible_fraction: A track with less of its box inside the frame is lost.
        occlusion_score_drop: A detection that is this far below the track's best score counts as
            partly occluded, and is not used for appearance or classification.
        score_decay_per_second: Decay of that best score, which follows changes of light and pose.

        lost_track_timeout: How long a lost track can be resumed.
        lost_track_frames: The same in frame intervals. In a file, the longer of the two applies,
            so that tracks continue through a time-lapse.
        predecessor_timeout: Age up to which a new track can prove to be a lost one.
        max_center_distance: Maximum distance between a detection and a track's path, if their
            sizes and embeddings are equal. Any difference in those reduces it.
        center_distance_per_second: Growth of that limit while the track is lost.
        max_log_size_ratio: Maximum size difference between a detection and a track, likewise.
        log_size_ratio_per_second: Growth of that limit while the track is lost.

        max_visible_distance: Maximum distance between a detection and a visible track.
        max_occluded_distance: The same if the template has followed the face to this frame, and
            the detection or the gallery lacks a clear view.
        max_changed_distance: The same if the face is in clear view, and has changed abruptly.
        resume_gaps: Times since a track was lost, between which `max_resume_distances` is
            interpolated.
        max_resume_distances: Maximum distances for a lost track. They fall with time, as more
            people can have reached its position. Raising them splits fewer tracks, and lets more
            newcomers inherit one.
        max_reentry_distance: Maximum distance for a track that was lost at the frame's edge or at a
            cut, where the next face is more likely to be someone else.
        min_reentry_gap: A shorter gap at the edge is a missed detection, and not an exit.
        max_jump_distance: Maximum distance for a track whose whole face changed between two frames.
        jump_distance_per_second: Growth of that limit with the time between those frames.
        min_isolation_distance: Minimum center distance from other faces in a clear view.
        max_gallery_distance: Maximum distance of a view that joins a gallery without being clear.
        appearance_update_interval: Minimum time between additions to a track's gallery. Updating
            on every frame lets the gallery drift to a person who passes in front.
        max_appearance_change: A track reuses its embedding until its template has lost this much
            correlation, summed over its detections.
        max_embedding_age: Time after which the embedding is computed regardless.
    """

    every_frame: bool = False
    search_interval: float = 0.15
    recovery_search_interval: float = 0.11
    min_search_frames: int = 3
    slow_search_interval: float = 0.19
    motion_threshold: int = 14
    search_face_size: int = 12
    scan_interval: float = 2.0
    orientation_interval: float = 3.0

    new_track_score: float = 0.95
    known_face_score: float = 0.0
    recovery_score: float = 0.6
    edge_score_bonus: float = 0.5
    max_verification_gain: float = 0.7
    min_size_fraction: float = 0.6

    verification_interval: float = 0.4
    stable_correlation: float = 0.85
    urgent_correlation: float = 0.65
    min_correlation: float = 0.5
    max_correlation_drop: float = 0.2
    min_half_correlation: float = 0.9
    min_visible_fraction: float = 0.45
    occlusion_score_drop: float = 0.7
    score_decay_per_second: float = 0.15

    lost_track_timeout: float = LOST_TRACK_TIMEOUT_SECONDS
    lost_track_frames: int = 2
    predecessor_timeout: float = 1.0
    max_center_distance: float = 1.8
    center_distance_per_second: float = 3.2
    max_log_size_ratio: float = 0.8
    log_size_ratio_per_second: float = 0.4

    max_visible_distance: float = 0.7
    max_occluded_distance: float = 0.95
    max_changed_distance: float = 0.5
    resume_gaps: tuple[float, float] = (0.0, 1.5)
    max_resume_distances: tuple[float, float] = (0.65, 0.4)
    max_reentry_distance: float = 0.4
    min_reentry_gap: float = 0.25
    max_jump_distance: float = 0.14
    jump_distance_per_second: float = 1.2
    min_isolation_distance: float = 1.2
    max_gallery_distance: float = 0.5
    appearance_update_interval: float = 0.15
    max_appearance_change: float = 0.15
    max_embedding_age: float = 1.5
