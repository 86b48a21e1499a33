"""Small recipes and datasets for the training tests."""

from tests.helpers.media import write_image
from tests.helpers.scenes import COLLINS, HOPPER, make_frame

# The labeled ages of the two portraits, which alternate in `write_portraits`.
PORTRAIT_AGES = (40, 77)


def write_portraits(directory, count):
    """Write `count` distinct portraits, named `0.jpg` and so on."""
    for index in range(count):
        person = ((COLLINS, HOPPER)[index % 2], 70, 70, 100 + index / 9)
        image = make_frame(person, size_wh=(140, 140))
        write_image(directory / f"{index}.jpg", image)


def write_recipe(path, *stages, backbone="separable", crop_size=16, settings=""):
    """Write a recipe for the pack `own`, and return its path as a string.

    Each of `stages` is the contents of a TOML inline table.
    """
    tables = ", ".join(f"{{ {stage} }}" for stage in stages)
    path.write_text(
        f'title = "Test"\nlicense = "For a test"\nbackbone = "{backbone}"\n'
        f"crop_size = {crop_size}\nbatch_size = 4\ndataset_weights = {{ own = 1.0 }}\n"
        f"{settings}\nstages = [{tables}]\n"
    )
    return str(path)


def format_stage(sample_count, name="separable", learning_rate=1e-2):
    return (
        f'name = "{name}", sample_count = {sample_count}, learning_rate = {learning_rate}, '
        "loss_weights = [0.03, 0.0]"
    )
