from torquewatch.cli import main

main()
