"""The `pentabus` command line. It may import every front end, and uses Redis through the client."""


def main() -> None:
    from pentabus.cli.app import app

    app(prog_name="pentabus")
