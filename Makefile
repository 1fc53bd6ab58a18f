PYTHON ?= python3
PIP_FLAGS ?=
BIN := .venv/bin
INSTALLED := .venv/.installed
READY := .venv/.ready

.PHONY: demo test test-slow test-browser test-bounds test-lowest docs notebooks published bench soak compat lint

demo: $(INSTALLED)  ## Train from nothing, then measure how far the agent is from perfect play
	@run=runs/demo-$$(date +%Y%m%d-%H%M%S); \
	$(BIN)/python train.py --task dice-2p --algorithm value --minutes 1 --set evaluations=1 --out $$run && \
	$(BIN)/python examples/how_far_from_perfect.py $$run

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist worksteal -q

test-slow: $(READY)  ## Full-size solves, strength checks and other long tests
	$(BIN)/python -m pytest -n 2 -q -m slow
	$(BIN)/python -m pytest -n 2 -q --hypothesis-profile thorough tests/test_readers.py

test-browser: $(READY)  ## The board in JupyterLab and the pages, in Chromium. Screenshots go into build/screenshots
	@type chromium
	RAILGYM_SCREENSHOTS=build/screenshots $(BIN)/python -m pytest -q -m "" tests/browser

# One process, since each further worker would compile all the same kernels.
test-bounds: $(READY)  ## The property tests, with Numba checking every array index
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -q tests/envs/test_properties.py tests/envs/test_batch.py

docs: $(READY)  ## The manual as a site with search and a reference, in build/site
	rm -rf build/pages build/site
	$(BIN)/python docs/site/write_pages.py
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs/site --doctree-dir build/pages/.doctrees build/pages build/site
	@echo "Open build/site/index.html in a browser."

notebooks: $(READY)  ## A notebook beside each lesson and each solution. One that is newer than its script is kept
	$(MAKE) $(patsubst %.py,%.ipynb,$(wildcard examples/[0-9]*.py examples/solutions/solution_*.py))

%.ipynb: %.py
	$(BIN)/jupytext --quiet --to notebook $<

WORKERS ?= 2
published: $(INSTALLED)  ## The runs of published-v3; run it again to carry on after a stop
	$(BIN)/python recipes/publish.py --workers $(WORKERS)

bench: $(READY) .venv-pgx/.ready  ## PARTS="stepping learning" runs only some
	$(BIN)/python benchmarks/run.py $(PARTS)

soak: $(READY)
	$(BIN)/python benchmarks/run.py soak

.venv-pgx/.ready: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-pgx
	.venv-pgx/bin/python -m pip install --quiet -r $<
	touch $@

# Each framework gets a venv of its own, since some pin other releases of our dependencies.
compat: compat-torchrl compat-tianshou compat-rllib compat-rankings

# marl-eval writes its tables into the current folder.
compat-rankings: $(INSTALLED) .venv-rankings/.ready
	out=$$(mktemp -d) && $(BIN)/python compat/rankings_export.py $$out && cd $$out && \
	MPLBACKEND=Agg "$(CURDIR)/.venv-rankings/bin/python" "$(CURDIR)/compat/rankings_check.py" . && rm -r $$out

.venv-rankings/.ready: compat/rankings.txt
	$(PYTHON) -m venv .venv-rankings
	.venv-rankings/bin/python -m pip install --quiet --no-compile -r $<
	.venv-rankings/bin/python -m pip install --quiet --no-deps id-marl-eval==0.0.4
	touch $@

compat-%: .venv-%/.ready
	RAY_ENABLE_AUTO_CONNECT=0 .venv-$*/bin/python compat/$*_example.py

.PRECIOUS: .venv-%/.ready
.venv-%/.ready: compat/%.txt pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --no-compile -c constraints.txt -r $< -e .
	touch $@

test-lowest:  ## The tests on the lowest releases that pyproject.toml allows
	$(PYTHON) -m venv .venv-lowest
	$(PYTHON) compat/lowest.py > .venv-lowest/pins.txt
	.venv-lowest/bin/python -m pip install --quiet --no-compile -c .venv-lowest/pins.txt -e ".[dev]"
	NUMBA_CACHE_DIR="$(CURDIR)/.venv-lowest/numba" .venv-lowest/bin/python -m pytest -n 2 -q

lint: $(READY)
	$(BIN)/ruff check --output-format concise .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	@# mypy needs the package under its installed name.
	@links=$$(mktemp -d) && ln -s "$$PWD" $$links/railgym && cd $$links && \
	"$(CURDIR)/$(BIN)/mypy" --config-file railgym/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" \
		-p railgym.utils -p railgym.envs -p railgym.agents -p railgym.arena -p railgym.training -p railgym.ui \
		-m railgym.train -m railgym.evaluate -m railgym.play -m railgym.check -m railgym.course; \
	status=$$?; rm -r $$links; exit $$status

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	@echo "Installing railgym into .venv; this takes a few minutes the first time."
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) -c constraints.txt -e .
	touch $@

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	@echo "Installing railgym and its development tools into .venv; this takes a few minutes the first time."
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) -c constraints.txt -e ".[dev]"
	touch $(INSTALLED) $@
