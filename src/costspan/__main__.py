from costspan.cli import main

main()
