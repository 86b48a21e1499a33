# Every target sets up its own environment. See CONTRIBUTING.md.
UV := sh packaging/uv.sh
# These wait for windows, threads or servers, so `make check` leaves them to `make test`.
SLOW_UNIT_TESTS := gui runners sinks sources

.PHONY: run test check lint format check-types check-training docs package

run: ## Open the window; pass arguments with ARGS="..."
	$(UV) run agecam $(ARGS)

test: ## Run all tests; those of training/ need `make check-training` to have installed PyTorch
	$(UV) run pytest $(ARGS)

check: lint check-types ## Lint, check types and run the quick tests
	$(UV) run pytest --quiet tests/unit $(SLOW_UNIT_TESTS:%=--ignore=tests/unit/%)

lint: ## Run ruff and import-linter
	$(UV) run ruff check .
	$(UV) run ruff format --check .
	$(UV) run lint-imports

format: ## Apply ruff's fixes and formatting
	$(UV) run ruff check --fix-only .
	$(UV) run ruff format .

check-types: ## Run mypy on all source code that does not need PyTorch
	$(UV) run mypy

check-training: ## Install PyTorch (about 5 GB) and check the types of training/
	$(UV) run --extra training mypy training

docs: ## Build the manual as a site, into build/site
	$(UV) run --group docs python packaging/build_docs.py

package: ## Build the packaged app for this system, into dist/
	$(UV) run --no-dev python packaging/build.py $(ARGS)
