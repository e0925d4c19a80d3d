"""`python -m densel.study.publishing`."""

from densel.study.publishing.commands import main

if __name__ == "__main__":
    main()
