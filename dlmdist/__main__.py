"""`python -m dlmdist` is the command line."""

from dlmdist.cli.main import main

if __name__ == "__main__":
    main()
