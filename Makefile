CODE := benchmarks cli examples include python src tests
CXX_FILES = $(shell find $(CODE) -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')
BIN := .venv/bin
DEV_PYTHON := PATH="$(CURDIR)/build/dev/cli:$$PATH" PYTHONPATH="$(CURDIR)/build/dev/python" $(BIN)/python

# The GPU here, or one architecture where there is none, compiles in a fraction of the time.
export CUDAARCHS ?= $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),native,90)
# pip compiles nothing ahead, and the tests start many interpreters that import PyTorch.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-gpu lint format bench build-demo build-dev
.PHONY: check-full check-memory check-threads check-arm check-installs check-gpu-memory

# make demo [WEIGHTS=model.safetensors]
demo: build-demo
	PYTHONPATH=build/demo/python $(BIN)/python examples/demo.py $(if $(WEIGHTS),--weights "$$WEIGHTS")

# GPU tests run if there is a GPU, and show as skipped if not.
test: build-dev
	build/dev/tests/cpp/cpp_tests --gtest_brief=1
	ctest --test-dir build/dev --output-on-failure -E cpp_tests
	$(DEV_PYTHON) -m pytest -q -n 2 --dist loadfile

# The GPU tests alone. Having no GPU is a failure.
test-gpu: build-dev
	SAMEBITS_REQUIRE_GPU=1 build/dev/tests/cpp/cpp_tests --gtest_filter='*Gpu*'
	$(DEV_PYTHON) -m pytest -q -m gpu --require-gpu

lint: build-dev
	clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	if command -v actionlint >/dev/null; then actionlint; fi
	$(BIN)/mypy & $(BIN)/python scripts/tidy.py build/dev $(CODE) && wait $$!

format:
	scripts/setup.sh dev
	clang-format-22 -i $(CXX_FILES)
	$(BIN)/ruff format

# make bench [ARGS="argmax --threads 1 2"]
bench: build-dev
	$(DEV_PYTHON) benchmarks/run.py $(ARGS)
	$(if $(ARGS),,build/dev/benchmarks/cpp/cpp_benchmarks)

# Adds huge arrays, real models, more Hypothesis examples, and the checks below.
check-full: test lint check-memory check-threads check-arm check-installs
	$(DEV_PYTHON) -m pytest -q -m '' --hypothesis-profile=thorough

# ASan and UBSan, and two minutes of fuzzing. These tests run others' code, or would take hours.
NOT_SANITIZED := %_transports.py %_demo.py %_compile.py %_runtime.py %_libraries.py %_peers.py \
  %statistics.py
check-memory: build-dev
	cmake --preset sanitize && cmake --build build/sanitize
	SAMEBITS_SOAK_WITHOUT_FORK=1 ctest --test-dir build/sanitize --output-on-failure
	PATH="$(CURDIR)/build/sanitize/cli:$$PATH" PYTHONPATH=build/dev/python \
	  $(BIN)/python -m pytest -q tests/python/cli
	LD_PRELOAD="$$(clang-22 -print-file-name=libclang_rt.asan-x86_64.so) libstdc++.so.6" \
	  ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=build/sanitize/python $(BIN)/python -m pytest -q \
	  $(filter-out $(NOT_SANITIZED),$(wildcard tests/python/test_*.py)) \
	  -k 'not freed_results_are_kept' # ASan keeps freed memory resident.
	mkdir -p build/sanitize/corpus
	build/sanitize/tests/fuzz/parsers_fuzzer -max_total_time=120 -dict=tests/fuzz/tokens.dict \
	  -artifact_prefix=build/sanitize/ build/sanitize/corpus tests/fuzz/seeds tests/vectors

# LLVM's OpenMP runtime tells TSan of its barriers, through Archer.
check-threads: export TSAN_OPTIONS = ignore_noninstrumented_modules=1 halt_on_error=1
check-threads: export OMP_TOOL_LIBRARIES = /usr/lib/llvm-22/lib/libarcher.so
check-threads: build-dev
	cmake --preset threads && cmake --build build/threads
	SAMEBITS_SOAK_WITHOUT_FORK=1 ctest --test-dir build/threads --output-on-failure
	PATH="$(CURDIR)/build/threads/cli:$$PATH" PYTHONPATH=build/dev/python \
	  $(BIN)/python -m pytest -q tests/python/cli/test_sum.py tests/python/cli/test_diff.py \
	  tests/python/cli/test_md5sum.py tests/python/cli/test_threads.py -k 'not info'

check-arm:
	scripts/setup.sh arm
	cmake --preset arm && cmake --build build/arm
	qemu-aarch64 -E LD_LIBRARY_PATH="$$(echo build/arm-gcc/lib/gcc/aarch64-*/*)" build/arm/cli/samebits check

check-installs: build-dev
	$(BIN)/python -m pytest -q tests/install

# It needs a GPU, and so is no part of check-full.
check-gpu-memory: build-dev
	for tool in memcheck racecheck initcheck; do \
	  SAMEBITS_SOAK_ROUNDS=3 compute-sanitizer --tool $$tool --error-exitcode 1 \
	    build/dev/tests/cpp/cpp_tests --gtest_filter='*Gpu*' || exit; \
	done

build-demo build-dev: build-%:
	scripts/setup.sh $*
	cmake --preset $* --log-level=WARNING
	cmake --build build/$*
