"""Thresholds of the face detector."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DetectorConfig:
    """Thresholds of `FaceDetector`. `python -m benchmarks.accuracy` measures a change.

    Scores are logits. Raising a threshold loses profile and masked faces; lowering it admits hands
    and the backs of heads.

    Attributes:
        input_face_size: Size in pixels to which the smallest face of interest is scaled before
            the search. The cost of a search grows with its square.
        proposal_threshold: Minimum YuNet score of a proposal.
        proposal_weight: Weight of that score in the final score.
        crop_weight: Weight of YuNet's score in a mirrored crop.
        rolled_score_margin: Roll lowers a proposal's score, so that of a rolled face counts as at
            least its crop score minus this margin.
        face_logits: Face logits of the crop network between which `face_adjustments` is
            interpolated.
        face_adjustments: What those logits add to the final score. The penalty rejects hands and
            hair, and the bonus recovers masked and faded faces.
        max_animal_logit: Largest animal logit of the crop network that does not lower the score.
        animal_penalty: Decrease of the score per unit above it.
        animal_group_margin: Increase of `max_animal_logit` in a group, where a half-hidden person
            is more likely than an animal.
        min_group_size: Number of other people of a similar size that put a box in a group.
        min_person_score: Minimum score of each of them.
        min_aligned_logit: Minimum face logit at which `FaceDetector.align_boxes` trusts the crop
            network's box.
        high_confidence_score: Score that almost only upright human faces reach. Such a proposal
            skips the mirrored crop, and an image without one is searched in the other orientations.
        orientation_threshold: Minimum score of a proposal that votes for an orientation.
        rotated_proposal_threshold: Minimum proposal score of a sideways or inverted face among
            upright ones.
        rotated_threshold: Minimum final score of such a face.
        still_threshold: Minimum final score in a still image. It gives about as many false
            positives on WIDER FACE as release 0.2.0 does.
        monochrome_margin: Increase of that threshold in a restored monochrome image, where
            everything has the color of skin.
        small_face_size: Size in pixels below which `still_threshold` rises, because most false
            positives are small.
        small_face_penalty: Increase of that threshold per unit of log size.
        min_small_proposal_score: Minimum proposal score in a still image at `small_face_size`. It
            rises like `still_threshold`, which saves crops that could not reach that threshold.
        full_resolution_face_size: An image that was decoded at a reduced size is decoded again in
            full if it has a proposal smaller than this many pixels.
        full_resolution_threshold: Minimum score of such a proposal. Most that reach it are faces.
        blur_relative_sizes: Box sizes, as fractions of the image's mean side length, between which
            `blur_thresholds` is interpolated.
        blur_thresholds: Minimum proposal scores for blurring. They rise with size, because a false
            positive damages the image in proportion to its area.
        blur_group_margin: Decrease of that threshold in a group, where a weak proposal is often a
            masked or half-hidden face.
        blur_rotated_threshold: Minimum score for blurring a very large or rotated face.
        blur_still_pixels: Maximum resolution of the search for blurring in a still image.
        blur_video_pixels: The same in video. More would make export slower than real time.
    """

    input_face_size: int = 17
    proposal_threshold: float = -0.5
    proposal_weight: float = 0.6
    crop_weight: float = 0.2
    rolled_score_margin: float = 0.7
    face_logits: tuple[float, ...] = (-4.0, 6.0)
    face_adjustments: tuple[float, ...] = (-0.25, 0.32)
    max_animal_logit: float = 2.3
    animal_penalty: float = 0.7
    animal_group_margin: float = 4.0
    min_group_size: int = 2
    min_person_score: float = 1.1
    min_aligned_logit: float = -3.0
    high_confidence_score: float = 1.7
    orientation_threshold: float = 1.2
    rotated_proposal_threshold: float = 0.3
    rotated_threshold: float = 1.2

    still_threshold: float = 0.33
    monochrome_margin: float = 0.2
    small_face_size: int = 38
    small_face_penalty: float = 1.0
    min_small_proposal_score: float = -0.8
    full_resolution_face_size: int = 80
    full_resolution_threshold: float = 0.6

    blur_relative_sizes: tuple[float, float] = (0.03, 0.12)
    blur_thresholds: tuple[float, float] = (-0.7, 0.4)
    blur_group_margin: float = 0.7
    blur_rotated_threshold: float = 1.1
    blur_still_pixels: int = 8_000_000
    blur_video_pixels: int = 960 * 540
