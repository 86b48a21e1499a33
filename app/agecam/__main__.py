"""Entry point of `python -m agecam`."""

from agecam.cli.main import main

raise SystemExit(main())
