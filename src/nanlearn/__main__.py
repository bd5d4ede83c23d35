from nanlearn.cli import main

main()
