from skytwin.cli.main import main

main()
