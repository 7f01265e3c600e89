from corecalc.cli.commands import main

main()
