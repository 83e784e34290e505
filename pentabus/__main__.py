from pentabus.cli import main

main()
