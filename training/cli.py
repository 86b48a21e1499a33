"""The argument parser and the entry point of `python -m training`."""

import logging
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from agecam.core.errors import AgecamError
from agecam.inference.registry import DEFAULT_MODEL
from training import commands
from training.data.readers import READERS
from training.data.sample import FOLD_COUNT

_INTERRUPTED_EXIT_CODE = 130


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command in `argv`. An expected error exits with its message."""
    arguments = build_parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("training").setLevel(logging.INFO)
    try:
        arguments.run_command(arguments)
    except (AgecamError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to resume.", file=sys.stderr)
        sys.exit(_INTERRUPTED_EXIT_CODE)


def build_parser() -> ArgumentParser:
    """Return the parser. Each subcommand sets `run_command` to its function."""
    parser = ArgumentParser("python -m training")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, help_text, add_arguments, run_command in _COMMANDS:
        subparser = subparsers.add_parser(name, help=help_text, description=help_text)
        add_arguments(subparser)
        subparser.add_argument(
            "--work",
            dest="work_directory",
            type=Path,
            default=Path("work"),
            metavar="DIRECTORY",
            help="the directory of packs, caches and runs (default: work)",
        )
        subparser.set_defaults(run_command=run_command)
    return parser


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def _add_count_option(
    parser: ArgumentParser, flag: str, help_text: str, default: int | None = None
) -> None:
    if default is not None:
        help_text += f" (default: {default})"
    parser.add_argument(
        flag, type=_parse_positive_integer, default=default, metavar="N", help=help_text
    )


def _add_images_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--images",
        "--pictures",
        type=Path,
        metavar="DIRECTORY",
        help="the base of the label list's file names (default: the list's directory)",
    )


def _add_output_option(parser: ArgumentParser) -> None:
    help_text = "the ONNX file (default: in your model directory, where the app finds it)"
    parser.add_argument("--out", type=Path, metavar="FILE", help=help_text)


def _add_stage_option(parser: ArgumentParser) -> None:
    parser.add_argument("--stage", "--step", help="use the network as it was after this stage")


def _add_workers_option(parser: ArgumentParser) -> None:
    help_text = "threads that decode and crop faces (default: one per core)"
    parser.add_argument("--workers", type=int, metavar="N", help=help_text)


def _add_recipe_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("recipe", help="a name in training/recipes, or a .toml file")
    parser.add_argument("--sets", nargs="+", metavar="PACK", help="replace the recipe's packs")
    _add_count_option(parser, "--faces", "limit each stage to this many samples")


def _add_finetune_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "labels",
        type=Path,
        help="a CSV file with the columns file, and gender or age; or a corrected collection",
    )
    parser.add_argument(
        "--from",
        dest="initial_model",
        default=DEFAULT_MODEL,
        metavar="ID",
        help=f"the model to start from (default: {DEFAULT_MODEL})",
    )
    _add_images_option(parser)
    _add_count_option(parser, "--epochs", "passes over the training faces", default=8)
    _add_output_option(parser)


def _add_prepare_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dataset_type", choices=READERS)
    parser.add_argument("root", type=Path, help="the dataset's directory, or for `own` a CSV file")
    _add_images_option(parser)
    parser.add_argument("--poor", action="store_true", help="simulate a distant or night camera")
    parser.add_argument("--name", help="the pack's name (default: TYPE, or TYPE-poor)")
    parser.add_argument(
        "--exclude",
        type=Path,
        nargs="+",
        default=[],
        metavar="LIST",
        help="leave out the files that these CSV lists name",
    )
    parser.add_argument(
        "--exclude-similar",
        nargs="+",
        default=[],
        metavar="PACK",
        help="leave out near-duplicates of the faces in these packs",
    )


def _add_teacher_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("packs", nargs="+", metavar="PACK")
    parser.add_argument("--model", default="mga-large", help="a model or a finished recipe")
    _add_count_option(parser, "--faces", "limit each pack to about this many faces")


def _add_train_arguments(parser: ArgumentParser) -> None:
    _add_recipe_arguments(parser)
    _add_count_option(parser, "--devices", "GPUs or CPU processes per machine", default=1)
    _add_count_option(parser, "--nodes", "machines", default=1)
    _add_count_option(parser, "--max-minutes", "shorten each stage's schedule to this duration")
    _add_workers_option(parser)


def _add_restore_arguments(parser: ArgumentParser) -> None:
    _add_recipe_arguments(parser)
    parser.add_argument("file", type=Path, help="an ONNX file that the recipe exported")


def _add_export_arguments(parser: ArgumentParser) -> None:
    _add_recipe_arguments(parser)
    _add_stage_option(parser)
    parser.add_argument("--part", action="store_true", help="omit SigLIP 2's public weights")
    _add_output_option(parser)


def _add_evaluate_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="an id or a file")
    parser.add_argument("labels", type=Path, help="a CSV label list")
    parser.add_argument("images", type=Path, nargs="?", help="default: the list's directory")
    parser.add_argument("--hard", type=int, default=0, metavar="N", help="also corrupt N faces")
    parser.add_argument("--record", metavar="NAME", help="store the main scores in the model file")
    parser.add_argument(
        "--results", type=Path, metavar="DIRECTORY", help="with --record, store all scores here"
    )


def _add_compare_arguments(parser: ArgumentParser) -> None:
    _add_recipe_arguments(parser)
    _add_stage_option(parser)
    parser.add_argument("--on", nargs="+", required=True, metavar="PACK", help="the test packs")


def _add_reproduce_arguments(parser: ArgumentParser) -> None:
    _add_recipe_arguments(parser)
    parser.add_argument("--on", required=True, metavar="PACK", help="the pack to cross-validate on")
    parser.add_argument(
        "--folds",
        type=int,
        default=FOLD_COUNT,
        choices=range(1, FOLD_COUNT + 1),
        help="the number of folds to hold out in turn",
    )
    _add_workers_option(parser)


def _add_draw_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="an id or a file")
    parser.add_argument("source", nargs="?", default="demo", help="images or a video with faces")


type Command = tuple[str, str, Callable[[ArgumentParser], None], Callable[[Namespace], None]]

# fmt: off
_COMMANDS: tuple[Command, ...] = (
    ("finetune", "adapt a model to your labels", _add_finetune_arguments, commands.run_finetune),
    ("prepare", "pack a dataset's faces", _add_prepare_arguments, commands.run_prepare),
    ("teacher", "cache a teacher's predictions", _add_teacher_arguments, commands.run_teacher),
    ("train", "run or resume a recipe", _add_train_arguments, commands.run_train),
    ("restore", "make a checkpoint from a model", _add_restore_arguments, commands.run_restore),
    ("export", "calibrate a run and write it as ONNX", _add_export_arguments, commands.run_export),
    ("evaluate", "score a model for the card", _add_evaluate_arguments, commands.run_evaluate),
    ("compare", "print the paper's table of a run", _add_compare_arguments, commands.run_compare),
    ("reproduce", "cross-validate a recipe", _add_reproduce_arguments, commands.run_reproduce),
    ("draw", "plot activation maps and filters", _add_draw_arguments, commands.run_draw),
    ("card", "regenerate the model card's tables", lambda _: None, commands.run_card),
)
# fmt: on
