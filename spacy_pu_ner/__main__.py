"""`python -m spacy_pu_ner`, which is `pu-ner` for an environment that is not on the PATH."""

from .cli.app import main

if __name__ == "__main__":
    main()
