# `make demo` and `make test` need only a Python 3 with pip. They install uv, which finds or
# downloads the Python in .python-version.
VENV ?= .venv
# Known-good versions. Empty it to get the newest of everything.
PINS ?= constraints.txt
UV := .venv-uv/bin/uv
INSTALL = $(UV) pip install --quiet --python $(VENV) $(if $(PINS),--constraint $(PINS),--upgrade)

.PHONY: demo test parity lint benchmark benchmark-sasrec pins

demo: $(VENV)/installed
	$(VENV)/bin/jaxrec demo

test: $(VENV)/installed
	$(VENV)/bin/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder $(PYTEST_FLAGS)

parity: $(VENV)/peers
	$(VENV)/bin/pytest tests/parity

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

benchmark: $(VENV)/peers .venv-rectools/installed
	$(VENV)/bin/python -m tools.benchmarks --rectools_python=.venv-rectools/bin/python $(if $(DATASETS),--datasets="$(DATASETS)") $(FLAGS)

DATA ?= sample
benchmark-sasrec: $(VENV)/peers .venv-rectools/installed
	$(VENV)/bin/python -m tools.sasrec --data="$(DATA)" --rectools_python=.venv-rectools/bin/python $(FLAGS)

benchmark-%: $(VENV)/peers
	$(VENV)/bin/python -m tools.$* --data="$(DATA)" $(FLAGS)

pins: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --no-annotate --custom-compile-command="make pins" --extra=dev --extra=peers --output-file=constraints.txt pyproject.toml

$(UV):
	python3 -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv

$(VENV)/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet --seed $(if $(PYTHON),--python "$(PYTHON)") $(VENV)

$(VENV)/installed: pyproject.toml $(PINS) | $(UV) $(VENV)/pyvenv.cfg
	$(INSTALL) --compile-bytecode --editable ".[dev]"
	touch $@

$(VENV)/peers: $(VENV)/installed
	$(INSTALL) --editable ".[peers]"
	touch $@

# RecTools holds NumPy below 2, so it needs an environment of its own, on an older Python.
PEER_PYTHON ?= 3.12
.venv-rectools/installed: tools/sasrec/peer-requirements.txt | $(UV)
	$(UV) venv --quiet --clear --no-project --python "$(PEER_PYTHON)" .venv-rectools
	$(UV) pip install --quiet --python .venv-rectools --requirement $<
	touch $@
