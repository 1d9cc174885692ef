from skytwin.cli import main

main()
