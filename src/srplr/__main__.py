from srplr.cli import main

main()
