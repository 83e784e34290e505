"""The `pentabus` command line. It may import every front end, and uses Redis through the client."""

import gc


def main() -> None:
    gc.set_threshold(50_000, 20, 100)  # imports and messages allocate much, and few cycles
    from pentabus.cli.app import app

    app(prog_name="pentabus")
