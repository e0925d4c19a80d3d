"""Run the `densel` command as `python -m densel`."""

from densel.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
