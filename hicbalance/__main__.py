from hicbalance._cli.main import main

main()
