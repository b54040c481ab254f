"""The program `ogive`."""

import atexit
import gc


def main() -> None:
    # The libraries' imports make several hundred thousand objects, none of them garbage. Searching
    # them again and again, and once more at exit, would take a sixth of a small fit's time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    from ogive.cli.main import app

    app(prog_name="ogive")


if __name__ == "__main__":
    main()
