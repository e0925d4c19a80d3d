PYTHON ?= python3
CORES ?= 4
TEST_WORKERS ?= logical
# More arguments for Snakemake, as in: make run ARGS="--config datasets=[iris]"
ARGS ?=

TOO_OLD := densel needs Python 3.15 or later. Name one: make PYTHON=python3.15
BIN := .venv/bin
SNAKEMAKE := $(BIN)/snakemake --cores $(CORES)
PUBLISHING := $(BIN)/python -m densel.study.publishing
BENCHMARKS ?= $(filter-out timing large_tables scoring frames,$(basename $(notdir $(wildcard benchmarks/*.py))))
SINGLE_THREADED := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: run install smoke paper unlock publish publish-sensitivity replace rescore figures
.PHONY: test coverage lint docs notebooks bench slurm-check lock

run: install
	$(SNAKEMAKE) $(ARGS)

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("$(TOO_OLD)")'
	$(BIN)/python -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null \
		|| $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

smoke paper: install
	$(SNAKEMAKE) --config protocol=$@ $(ARGS)

# After a kill, Snakemake's lock stays behind.
unlock: install
	$(SNAKEMAKE) --unlock

publish: install
	set -e; repeats=$$($(PUBLISHING) pending); for repeat in $$repeats; do \
		rm -rf results/publishing; \
		$(SNAKEMAKE) results/publishing/run.json $(ARGS) \
			--config protocol=paper name=publishing repeats=$$repeat; \
		$(PUBLISHING) add results/publishing; \
	done
	$(PUBLISHING) redraw

publish-sensitivity: install
	$(SNAKEMAKE) sensitivity --config protocol=paper $(ARGS)
	$(PUBLISHING) sensitivity results/paper
	$(PUBLISHING) redraw

replace rescore: install
	$(PUBLISHING) --cores $(CORES) $@ $(METHODS)
	$(PUBLISHING) redraw

figures: install
	$(PUBLISHING) redraw

# A file stays on one worker, with its fixtures. tests/conftest.py orders the files.
test: install
	$(SINGLE_THREADED) $(BIN)/python -m pytest --numprocesses $(TEST_WORKERS) \
		--maxprocesses 8 --dist loadfile --no-loadscope-reorder

# Compiled lines cannot be traced, so the small tests of the kernels run again as plain Python.
coverage: install
	$(SINGLE_THREADED) $(BIN)/coverage run -m pytest -m 'not install'
	NUMBA_DISABLE_JIT=1 $(BIN)/coverage run --append -m pytest -m interpreted
	$(BIN)/coverage report

# Writes build/docs/index.html, and fails on a link or anchor that leads nowhere.
docs: install
	$(BIN)/mkdocs build --config-file docs/site/mkdocs.yml

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/snakemake --lint

notebooks: install
	$(BIN)/jupyter nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.record_timing=False notebooks/*.ipynb

bench: install
	$(BIN)/python -m pip install --quiet --constraint requirements.txt --editable '.[bench]'
	set -e; for name in $(BENCHMARKS); do echo; echo "== $$name"; \
		OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/$$name.py; \
	done

slurm-check: install
	workflow/slurm/check.sh

# Needs uv.
lock:
	uv pip compile pyproject.toml --quiet --upgrade --universal --python-version 3.15 \
		--fork-strategy fewest --extra study --extra slurm --extra notebooks --extra test \
		--no-annotate --no-header --no-emit-package densel --output-file requirements.txt
