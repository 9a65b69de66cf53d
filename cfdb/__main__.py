from cfdb.cli import main

main()
