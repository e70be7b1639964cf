from streamperf.cli import main

main()
