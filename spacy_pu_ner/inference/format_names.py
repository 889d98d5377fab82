"""The names of the output formats. `pu-ner tag --help` lists them without importing spaCy."""

SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".parquet", ".conll", ".spacy")
# The suffix that each annotation tool imports.
TOOLS = {"prodigy": ".jsonl", "doccano": ".jsonl", "label-studio": ".json"}
