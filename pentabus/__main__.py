"""`python -m pentabus`."""

from pentabus.cli import main

main()
