title: "Entity recognition from term lists and raw text"
description: |
  Trains an accurate and a fast entity recogniser with no annotation, scores them beside plain
  lookup, and builds their wheels. It runs on the sample in assets/ unless you name your own data:

      spacy project run all . --vars.texts TEXTS --vars.terms TERMS --vars.evaluation none

vars:
  # On Windows, write paths with forward slashes: `spacy project` reads a backslash as an escape.
  texts: "assets/texts.jsonl"
  terms: "assets/terms"
  # Gold in any format of `pu-ner evaluate`, or "none". Training never reads it.
  evaluation: "assets/evaluation.jsonl"
  lang: "en"
  # The preset of the main pipeline.
  preset: "accurate"
  seed: 0
  # More options of `pu-ner train`. Start the value with a space: --vars.options " --gpu-id 0"
  options: ""
  # The packages are called LANG_NAME and LANG_NAME_fast.
  name: "pu_ner"
  version: "0.1.0"
  # A directory of the benchmarks' original files, or of prepared sets. With "", they are downloaded.
  benchmark_source: ""

workflows:
  all:
    - train
    - evaluate
    - package
    - distill
    - evaluate-fast
    - package-fast
  main:
    - train
    - evaluate
    - package
  fast:
    - train-fast
    - evaluate-fast
    - package-fast
  benchmark:
    - fetch-benchmarks
    - run-benchmarks

# scripts.run removes the quotation marks that Windows leaves around a path.
commands:
  - name: train
    help: "Train a pipeline on the texts and the term lists"
    script:
      - >-
        python -m scripts.run spacy_pu_ner train "${vars.texts}" "${vars.terms}" -o training
        --lang ${vars.lang} --preset ${vars.preset} --seed ${vars.seed} ${vars.options}
    outputs:
      - training/model
      - training/learned_terms.csv
      - training/metrics.json
    # Never skipped, as a change to any input must count. The encodings are cached.
    no_skip: true

  - name: evaluate
    help: "Print the pipeline's F1 beside that of looking up the term lists"
    script:
      - >-
        python -m scripts.run spacy_pu_ner evaluate training/model "${vars.evaluation}"
        --terms "${vars.terms}"
    deps:
      - training/model

  - name: package
    help: "Build wheels of the pipeline and of the plugin that it needs"
    script:
      - python -m scripts.package training/model packages --name ${vars.name} --version ${vars.version}
    deps:
      - training/model
    outputs:
      - packages/${vars.lang}_${vars.name}-${vars.version}-py3-none-any.whl
    no_skip: true

  - name: distill
    help: "Distil the main pipeline into a small one that tags without a transformer"
    script:
      - >-
        python -m scripts.run spacy_pu_ner train "${vars.texts}" "${vars.terms}" -o training/fast
        --lang ${vars.lang} --preset fast --seed ${vars.seed} ${vars.options}
        --teacher training/model
    deps:
      - training/model
    outputs:
      - training/fast
    no_skip: true

  - name: train-fast
    help: "Train the small pipeline with a teacher of its own"
    script:
      - >-
        python -m scripts.run spacy_pu_ner train "${vars.texts}" "${vars.terms}" -o training/fast
        --lang ${vars.lang} --preset fast --seed ${vars.seed} ${vars.options}
    outputs:
      - training/fast
    no_skip: true

  - name: evaluate-fast
    help: "Print the fast pipeline's F1 beside that of looking up the term lists"
    script:
      - >-
        python -m scripts.run spacy_pu_ner evaluate training/fast/model "${vars.evaluation}"
        --terms "${vars.terms}"
    deps:
      - training/fast/model

  - name: package-fast
    help: "Build wheels of the fast pipeline and of the plugin that it needs"
    script:
      - >-
        python -m scripts.package training/fast/model packages
        --name ${vars.name}_fast --version ${vars.version}
    deps:
      - training/fast/model
    outputs:
      - packages/${vars.lang}_${vars.name}_fast-${vars.version}-py3-none-any.whl
    no_skip: true

  - name: fetch-benchmarks
    help: "Get, verify and convert the conll2003 and bc5cdr sets"
    script:
      - python -m scripts.run benchmarks.fetch corpus --source "${vars.benchmark_source}"
    deps:
      - benchmarks/fetch.py
      - benchmarks/sources.json
    outputs:
      - corpus/conll2003
      - corpus/bc5cdr

  - name: run-benchmarks
    help: "Train on both sets with three seeds, and print the test F1 beside lookup's"
    script:
      - python -m benchmarks.accuracy corpus --sets conll2003,bc5cdr --split test --seeds 0,1,2
    deps:
      - corpus/conll2003
      - corpus/bc5cdr
