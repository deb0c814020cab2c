# `make demo` and `make test` set up everything that they need: Debian packages from requirements/debian-*.txt,
# and a virtual environment in .venv from the other lists there.

PYTHON ?= python3
VENV := .venv
JOBS ?= $(shell nproc)
OWN_PATH := $(PATH)
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

C_FILES = $(shell find src include tests examples bench -name '*.[ch]' -o -name '*.cpp')
TIDY_FILES ?= $(filter-out %.h,$(C_FILES))
IN_UNIT_BUILD = src/% tests/unit/%
TIDY = clang-tidy-19 --quiet --extra-arg=-fno-caret-diagnostics
# Many tests mostly wait.
WORKERS = $$((2 * $(JOBS)))
FUZZ_SECONDS ?= 60
SIMULATE_SCHEDULES ?= 100000
TORCHES ?= 2.4.1 2.6.0 2.11.0 2.14.1 2.16.0
INSTALL_TORCH = $(VENV)/bin/python -m tools.install_torch
ISOLATED = $(VENV)/bin/python -m tools.isolated
CLANG_SETUP = CC=clang-19 meson setup -Dpython=disabled -Dwerror=true -Dbuildtype=debug -Db_lundef=false

.PHONY: bench dist threads fuzzers fuzz fuzz-briefly e2e-sanitized torches gpu heavy
.PHONY: demo test install lint tidy format unit e2e clean
.NOTPARALLEL:

demo: install
	@heeler watch --hang-timeout auto -- torchrun --standalone --nproc-per-node 4 examples/demo/train.py; \
		test $$? -eq 124
	@printf '\nNow a job that keeps its state, and is killed at step 50.\n\n'
	@heeler run --nproc-per-node 2 --warm --keep-every 1 --max-restarts 1 --inject kill:rank=1,step=50 \
		examples/demo/resume.py

test: lint tidy unit threads fuzz-briefly e2e

$(VENV)/demo.installed: requirements/debian-demo.txt requirements/demo.txt
	@tools/install-packages requirements/debian-demo.txt
	@echo "Installing into $(VENV):" $$(sed 's/#.*//' requirements/demo.txt)
	@test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	@$(VENV)/bin/python -m pip install -q -r requirements/demo.txt
	@touch $@

$(VENV)/test.installed: $(VENV)/demo.installed requirements/debian-test.txt requirements/test.txt
	@tools/install-packages requirements/debian-test.txt
	@echo "Installing into $(VENV):" $$(sed 's/#.*//' requirements/test.txt)
	@$(VENV)/bin/python -m pip install -q -r requirements/demo.txt -r requirements/test.txt
	@touch $@

install: $(VENV)/demo.installed
	@echo "Building heeler into $(VENV)"
	@$(VENV)/bin/python -m pip install -q --no-build-isolation --no-deps --no-index --force-reinstall \
		--config-settings build-dir=build/wheel --config-settings setup-args=-Dwerror=true .

build/unit/build.ninja: | $(VENV)/test.installed
	meson setup build/unit -Dunit_tests=true -Dwerror=true -Dbuildtype=debug \
		-Db_sanitize=address,undefined -Db_lundef=false

lint: $(VENV)/test.installed
	@clang-format-19 --dry-run -Werror $(C_FILES)
	@tools/lint-signals
	@tools/lint-includes
	ruff format --check .
	ruff check .
	mypy python/heeler tools/lint-includes $$(find bench tools tests/soak tests/accuracy tests/gpu -name '*.py')

tidy: $(VENV)/test.installed build/unit/build.ninja
	@meson setup --reconfigure build/unit >/dev/null 2>&1
	@ninja --quiet -C build/unit src/view/html_assets.h src/view/profile/profile_assets.h
	@echo clang-tidy
	@echo $(filter $(IN_UNIT_BUILD),$(TIDY_FILES)) | xargs -r -P $(JOBS) -n 1 $(TIDY) -p build/unit
	@printf '%s\n' $(filter-out $(IN_UNIT_BUILD),$(TIDY_FILES)) | \
		xargs -r -P $(JOBS) -I {} $(TIDY) {} -- -D_GNU_SOURCE -DREPORTS='"reports"' -Isrc -Iinclude

format: $(VENV)/test.installed
	@clang-format-19 -i $(C_FILES)
	ruff check --fix-only -q .
	ruff format -q .

unit: $(VENV)/test.installed build/unit/build.ninja
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 $(ISOLATED) meson test -C build/unit --print-errorlogs $(UNIT)

e2e: $(VENV)/test.installed install
	@tools/install-pythons
	@tools/install-dist-tools --if-possible
	@$(INSTALL_TORCH) 2.14.1
	$(ISOLATED) python -m pytest -n $(WORKERS) --dist worksteal -m "not heavy" $(E2E)

heavy:
	@$(MAKE) e2e E2E="-m heavy"

torches: $(VENV)/test.installed install
	@failed=; for version in $(TORCHES); do \
		echo "torch $$version"; \
		$(INSTALL_TORCH) $$version && TORCH_UNDER_TEST=$$version $(ISOLATED) python -m pytest -q \
			-n $(WORKERS) --dist worksteal tests/e2e/nccl $(E2E) || failed="$$failed $$version"; \
	done; test -z "$$failed" || { echo "Failed on torch$$failed"; exit 1; }

# With the machine's own Python and torch, and not those of .venv.
gpu:
	@PATH="$(OWN_PATH)" $(PYTHON) tests/gpu/check.py $(WHEEL)

build/sanitized/build.ninja: | $(VENV)/test.installed
	mkdir -p $(@D)
	clang-19 -c -DREPORTS='"$(CURDIR)/$(@D)/reports"' tests/e2e/sanitizer_options.c -o $(@D)/options.o
	$(CLANG_SETUP) $(@D) -Db_sanitize=address,undefined -Dc_link_args="['$(CURDIR)/$(@D)/options.o']"

e2e-sanitized: install build/sanitized/build.ninja
	@tools/install-pythons
	@$(INSTALL_TORCH) 2.14.1
	ninja --quiet -C build/sanitized src/cli/heeler
	tools/test-sanitized -n $$(($(JOBS) + 1)) --dist worksteal --ignore tests/e2e/packaging $(E2E)

build/threads/build.ninja: | $(VENV)/test.installed
	$(CLANG_SETUP) $(@D) -Dunit_tests=true -Db_sanitize=thread

threads: build/threads/build.ninja
	$(ISOLATED) meson test -C build/threads --print-errorlogs --suite threads

build/fuzz/build.ninja: | $(VENV)/test.installed
	$(CLANG_SETUP) $(@D) -Dfuzzers=true -Db_sanitize=address,undefined \
		-Dc_args='-fsanitize=fuzzer-no-link,float-cast-overflow -fno-sanitize-recover=all -gline-tables-only'

fuzzers: build/fuzz/build.ninja
	ninja --quiet -C build/fuzz fuzzers

fuzz: fuzzers
	@$(ISOLATED) tools/fuzz -max_total_time=$(FUZZ_SECONDS) $(FUZZ)

fuzz-briefly: fuzzers
	@$(ISOLATED) tools/fuzz -seed=1 -runs=1000

.PHONY: soak accuracy simulate
soak: install
	$(ISOLATED) python tests/soak/soak.py $(SOAK)

accuracy: $(VENV)/test.installed install
	$(ISOLATED) python tests/accuracy/accuracy.py $(ACCURACY)

# Optimised for speed, and still a debug build, so that the assertions stay.
build/simulate/build.ninja: | $(VENV)/test.installed
	meson setup $(@D) -Dunit_tests=true -Dbuildtype=debug -Doptimization=2

simulate: build/simulate/build.ninja
	ninja --quiet -C build/simulate tests/unit/test_job_succession
	SCHEDULES=$(SIMULATE_SCHEDULES) ONLY='two_attempts*' $(ISOLATED) build/simulate/tests/unit/test_job_succession
	$(ISOLATED) python tests/unit/job/plant_bugs.py build/simulate

dist:
	@tools/install-packages requirements/debian-demo.txt
	@tools/install-dist-tools
	@tools/make-dist

$(VENV)/bench.installed: $(VENV)/test.installed requirements/bench.txt
	@echo "Installing into $(VENV):" $$(sed 's/#.*//' requirements/bench.txt)
	@$(VENV)/bin/python -m pip install -q -r requirements/demo.txt -r requirements/bench.txt
	@# ft_launcher brings this shim, which makes every import of torch print a warning.
	@$(VENV)/bin/python -m pip uninstall -q -y pynvml
	@touch $@

bench: $(VENV)/bench.installed install
	$(ISOLATED) python -m bench $(BENCH)

clean:
	rm -rf build dist
