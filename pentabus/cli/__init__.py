"""The `pentabus` command."""


def main() -> None:
    from pentabus.cli.app import app

    app(prog_name="pentabus")
