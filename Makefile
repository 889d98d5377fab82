# Each target first creates the environment, if it is missing or setup.cfg has changed.
#
#     make run ARGS="--vars.texts TEXTS --vars.terms TERMS --vars.evaluation none"
#
# PyPI's torch for Linux is a CUDA build of several gigabytes. For the small one without:
#
#     UV_TORCH_BACKEND=cpu make run

PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
RUN := $(VENV)/bin/python -m
INSTALLED := $(VENV)/.installed
# Installing compiles nothing, which halves its time. Python then compiles what is used, once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint benchmark browser

run: $(INSTALLED)
	$(RUN) spacy project run all . $(ARGS)

# Two processes of one thread each finish sooner than one process of two.
test: $(INSTALLED) browser
	OMP_NUM_THREADS=1 $(RUN) pytest --numprocesses 2 --dist loadfile \
		--no-loadscope-reorder $(ARGS)

lint: $(INSTALLED)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy spacy_pu_ner benchmarks scripts
	$(VENV)/bin/lint-imports --no-cache

benchmark: $(INSTALLED)
	$(RUN) spacy project run benchmark . $(ARGS)

# The tests drive a Chromium: the system's, else Debian's if this is root, else Playwright's own.
ifneq ($(shell command -v chromium-headless-shell || command -v chromium),)
browser:
else ifeq ($(shell . /etc/os-release 2>/dev/null && echo $$ID-$$(id -u)),debian-0)
browser:
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
		chromium-headless-shell >/dev/null
else
browser: $(INSTALLED)
	$(RUN) playwright install --only-shell chromium
endif

# uv downloads and unpacks in parallel, which pip does not. The wheels of `make run` are built with
# this environment's own setuptools, so it has to be recent.
$(INSTALLED): setup.cfg pyproject.toml .python-version
	$(PYTHON) -m venv $(VENV)
	$(RUN) pip install --quiet uv
	$(RUN) uv pip install --quiet --python $(VENV) "setuptools>=84" --editable ".[dev]"
	touch $@
