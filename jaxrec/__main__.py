from jaxrec.cli.main import main

main()
