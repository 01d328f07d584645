# A thin front for CMake. `make help` lists the targets.

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
TESTS ?= *
PREFIX ?= $(HOME)/.local

VENV := $(BUILD)/deps/venv
PYTHON := $(VENV)/bin/python
LINTER := $(BUILD)/deps/linter
NVRTC := $(BUILD)/deps/nvrtc
MODELS := $(BUILD)/models
TEST_MODELS := $(BUILD)/test-models/made
SANITIZED := $(BUILD)/sanitize
BENCHMARKS ?= $(basename $(notdir $(wildcard benchmarks/*.cpp))) python_overhead python_map python_quantize python_serve_text
WITH_PYTHON := -DSHAPELANE_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(PYTHON))
SAME_DOWNLOADS := -DSHAPELANE_DOWNLOADS=$(abspath $(BUILD)/deps)
comma := ,
UNIT_TESTS := shapelane_tests races_tests tensorrt_plugin_tests fake_cuda_tests
PYTHON_CUDA := $(if $(wildcard $(BUILD)/lib/shapelane/cuda),$(BUILD)/python-cuda)
CPP_FILES = $(shell find apps benchmarks bindings examples include python src tests -name '*.[ch]pp' -o -name '*.[ch]' -o -name '*.cuh')
LOSES_WAKE_UPS := <(barrier|latch|semaphore)>|condition_variable_any|stop_callback
models = $(foreach name,$(1),$(MODELS)/$(name)/model.onnx)
DERIVED_MODELS = $(call models,minilm-fp16 bert-base bert-base-fp16 resnet50-fp16)
compile = cmake --build $(1) --parallel $(JOBS) --target $(2)
run_each = for program in $(2); do $(1)/bin/$$program || exit; done

export ORT_DISABLE_TELEMETRY ?= 1
export PIP_DISABLE_PIP_VERSION_CHECK := 1
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: runtimes configure-python python wheel test-wheel test-python-gpu
.PHONY: try-windows try-arm64 test-windows-arm64 test-windows test-arm64 test-clang test-qnn-wheels lint-windows
.PHONY: all install archive test-package configure cuda tensorrt-rtx test-tensorrt demo unit test sanitize races bench lint format clean help

all: configure ## Build build/bin/shapelane and fetch its runtimes
	$(call compile,$(BUILD),shapelane_cli runtimes)

configure:
	cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)

runtimes: configure
	$(call compile,$(BUILD),runtimes)

install: configure ## Install the library, the command and the CMake package under PREFIX
	$(call compile,$(BUILD),shapelane_cli)
	cmake --install $(BUILD) --prefix "$(PREFIX)"

archive: configure ## Pack the same into build/shapelane-VERSION-PLATFORM.tar.gz
	$(call compile,$(BUILD),shapelane_cli)
	cd $(BUILD) && cpack

configure-python: $(VENV)/python.stamp
	cmake -S . -B $(BUILD) --log-level=WARNING $(WITH_PYTHON)

python: configure-python ## Build the Python package into build/python, for PYTHONPATH
	$(call compile,$(BUILD),shapelane_python shapelane_cli)

wheel: configure ## Build the Python wheel into build/dist
	rm -rf $(BUILD)/dist
	$(PYTHON) -m pip wheel --no-deps --wheel-dir $(BUILD)/dist .

cuda: configure ## Fetch the CUDA runtime (about 2 GB); needs only NVIDIA's driver
	$(call compile,$(BUILD),runtime-cuda)

tensorrt-rtx: configure ## Fetch NVIDIA's TensorRT-RTX plugin (about 300 MB)
	$(call compile,$(BUILD),runtime-tensorrt-rtx)

test-tensorrt: tensorrt-rtx $(TEST_MODELS) ## Run the tests that need TensorRT and its GPU
	$(call compile,$(BUILD),shapelane_tests runtimes)
	$(BUILD)/bin/shapelane_tests --gtest_filter='*TensorRtHardware*'

test-qnn-wheels: configure ## Check QNN's file names against Qualcomm's wheels for Windows and Arm64
	for platform in linux-aarch64 win-64 win-arm64; do \
	  $(PYTHON) tools/fetch.py runtime $(BUILD)/qnn-wheels/$$platform qnn --platform=$$platform || exit; \
	done
	$(call compile,$(BUILD),shapelane_tests)
	$(BUILD)/bin/shapelane_tests --gtest_filter='QnnPlatform.*'

demo: configure $(MODELS)/minilm/model.onnx ## Embed a few sentences with MiniLM
	$(call compile,$(BUILD),similar_sentences runtime-cpu)
	$(BUILD)/bin/similar_sentences $(MODELS)/minilm

# Builds the targets $(3) for debugging, in the folder $(1) and with the CMake flags $(2). The folder
# shares the main build's libraries, runtimes and test models.
define debug_build
	cmake -S . -B $(1) --log-level=WARNING $(CMAKE_FLAGS) $(SAME_DOWNLOADS) $(2) \
	  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG='-g1 $(DEBUG_OPTIMIZATION)'
	$(call compile,$(1),$(3))
	mkdir -p $(1)/lib
	ln -sfn $(abspath $(BUILD))/lib/shapelane $(1)/lib/
	ln -sfn $(abspath $(BUILD))/test-models $(1)/
endef

unit: runtimes $(TEST_MODELS) ## Rebuild what has changed, without optimising, and run the unit tests
	$(call debug_build,$(BUILD)/dev,-DSHAPELANE_UNITY=OFF,shapelane_tests)
	$(BUILD)/dev/bin/shapelane_tests --gtest_brief=1 --gtest_filter='$(TESTS)'

test: configure-python $(TEST_MODELS) $(NVRTC) $(call models,minilm minilm-quantized piper resnet50) ## Run all tests
	$(call compile,$(BUILD),all runtime-tensorrt-rtx)
	$(call run_each,$(BUILD),$(UNIT_TESTS))
	LD_LIBRARY_PATH=$(NVRTC)/nvidia/cu13/lib $(BUILD)/bin/kernel_tests
	$(PYTHON) -m pytest tests --build=$(BUILD)

test-package: all $(VENV)/test.stamp $(call models,minilm) ## Run MiniLM from other CMake projects
	SHAPELANE_TEST_FETCH_CONTENT=1 $(PYTHON) -m pytest tests/test_package.py --build=$(BUILD)

test-wheel: wheel $(VENV)/test.stamp $(call models,minilm) ## Run MiniLM from the wheel, and from pip's own build
	SHAPELANE_TEST_WHEEL=1 $(PYTHON) -m pytest tests/test_wheel.py --build=$(BUILD)

test-python-gpu: python $(TEST_MODELS) $(BUILD)/python-cuda ## Run the Python tests that need PyTorch and a GPU
	PYTHONPATH=$(abspath $(BUILD))/python-cuda $(PYTHON) -m pytest tests/test_python_gpu.py --build=$(BUILD)

# The presets that end in -check optimise little or nothing. Their tests run through an emulator
# where they need one.
%-windows: export WINEPREFIX = $(abspath $(BUILD))/wine
%-windows: export WINEDEBUG = -all
%-windows: export WINEDLLOVERRIDES = mscoree,mshtml=
%-windows: export LC_ALL = C.UTF-8

try-windows: ## Build the command for Windows, and run MiniLM under Wine
try-arm64: ## Build the command for Linux Arm64, and run MiniLM under QEMU
try-windows try-arm64: try-%: all $(TEST_MODELS) $(call models,minilm)
	cmake --preset $*-check -B $(BUILD)/$*-check --log-level=WARNING
	$(call compile,$(BUILD)/$*-check,shapelane_cli openvino_anywhere runtimes)
	SHAPELANE_TEST_PORT=$* $(PYTHON) -m pytest tests/test_ports.py -k test_$* --build=$(BUILD)

test-windows: try-windows ## The same, and then the unit tests
test-arm64: try-arm64 ## The same, and then the unit tests
test-clang: ## Build with Clang, and run the unit tests
test-windows test-arm64 test-clang: test-%: $(VENV)/test.stamp
	cmake --preset $*-check -B $(BUILD)/$*-check --log-level=WARNING
	$(call compile,$(BUILD)/$*-check,shapelane_cli shapelane_tests races_tests tensorrt_plugin_tests runtimes)
	$(PYTHON) tests/make_models.py $(BUILD)/$*-check/test-models
	GTEST_BRIEF=1 ctest --test-dir $(BUILD)/$*-check --verbose

test-windows-arm64: $(VENV)/test.stamp $(VENV)/zig.stamp ## Build for Windows on Arm, and check the zip's files
	cmake --preset windows-arm64-check -B $(BUILD)/windows-arm64-check --log-level=WARNING \
	  -DZIG=$(abspath $(VENV))/bin/python-zig
	$(call compile,$(BUILD)/windows-arm64-check,shapelane_cli runtimes)
	SHAPELANE_TEST_PORT=windows-arm64 $(PYTHON) -m pytest tests/test_ports.py -k snapdragon --build=$(BUILD)

# GCC 12's sanitizers misread a loaded library's thread-local block if it starts 16 bytes into a page,
# and then crash. That depends on the heap's layout, so it happens at random.
sanitize: export ASAN_OPTIONS += intercept_tls_get_addr=0
races: export TSAN_OPTIONS += intercept_tls_get_addr=0

# With a sanitizer, this compiles as quickly as -O0, and the tests run sooner.
sanitize races: DEBUG_OPTIMIZATION = -Og

sanitize: runtimes $(TEST_MODELS) ## Run the unit tests under AddressSanitizer and UBSan
	$(call debug_build,$(SANITIZED),-DSHAPELANE_SANITIZE=address$(comma)undefined,$(UNIT_TESTS))
	$(call run_each,$(SANITIZED),$(UNIT_TESTS))

races: runtimes $(TEST_MODELS) ## Run many threads on one session under ThreadSanitizer
	$(call debug_build,$(BUILD)/races,-DSHAPELANE_SANITIZE=thread,races_tests)
	$(BUILD)/races/bin/races_tests

bench: python $(TEST_MODELS) $(PYTHON_CUDA) $(call models,minilm minilm-quantized piper resnet50 whisper-encoder) $(DERIVED_MODELS) $(MODELS)/traffic/paragraphs.txt ## Run the benchmarks
	$(call compile,$(BUILD),benchmarks runtimes)
	@failed=0; for name in $(BENCHMARKS); do \
	  case $$name in \
	    python_*) program="$(PYTHON) benchmarks/$$name.py";; *) program=$(BUILD)/bin/$$name;; \
	  esac; \
	  echo "== $$name"; PYTHONPATH=$(BUILD)/python:$(PYTHON_CUDA) $$program $(BUILD) || failed=1; \
	done; exit $$failed

.PHONY: test-bindings test-installed-bindings bench-bindings
CARGO = SHAPELANE_LIB_DIR=$(abspath $(BUILD))/lib CARGO_TARGET_DIR=$(BUILD)/cargo cargo
test-bindings: all $(TEST_MODELS) ## Build the C example and, if cargo is installed, test and lint the Rust crate
	$(CC) -std=c99 -pedantic -Wall -Wextra -Wconversion -Werror -Iinclude examples/embed_tokens.c \
	  -L$(BUILD)/lib -lshapelane '-Wl,-rpath,$$ORIGIN/../lib' -o $(BUILD)/bin/embed_tokens
ifeq ($(shell command -v cargo),)
	@echo 'SKIPPED: the tests, clippy and rustfmt of the Rust crate, because cargo is not installed'
else
	$(CARGO) fmt --all --check
	$(CARGO) clippy --quiet --locked --workspace --all-targets -- --deny warnings
	$(CARGO) test --quiet --locked
endif

test-installed-bindings: all $(VENV)/test.stamp $(call models,minilm) ## Run MiniLM from C, Rust and C#, against the installed package
	SHAPELANE_TEST_BINDINGS=1 $(PYTHON) -m pytest tests/test_package.py -k runs_minilm_from --build=$(BUILD)

bench-bindings: all $(TEST_MODELS) ## Time a run from C and from Rust, beside C++
	$(call compile,$(BUILD),bindings_overhead)
	$(CARGO) build --quiet --locked --release --package rust_run
	$(BUILD)/bin/bindings_overhead $(BUILD)

# Optimum needs an older huggingface_hub than the tests do, so the zoo has its own environment.
.PHONY: zoo
zoo: $(BUILD)/deps/zoo/zoo.stamp $(VENV)/test.stamp ## Export ten models with PyTorch into build/zoo (about 11 GB with tools)
	$(BUILD)/deps/zoo/bin/python tools/zoo.py $(BUILD)/zoo
	for export in $(BUILD)/zoo/mpnet-optimum $(BUILD)/zoo/roberta-optimum; do \
	  $(PYTHON) tools/traffic.py $$export/traffic.txt $$export/tokenizer.json || exit; done

.PHONY: test-packing
test-packing: python runtimes zoo $(TEST_MODELS) ## Check --pack on the zoo's text models
	SHAPELANE_TEST_ZOO=1 $(PYTHON) -m pytest tests/test_packing.py --build=$(BUILD)

$(BUILD)/deps/zoo/zoo.stamp: tools/requirements/zoo.txt tools/requirements/fusion.txt
	python3 -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile -r $<
	touch $@

.PHONY: test-quantize
test-quantize: all $(VENV)/test.stamp $(MODELS)/traffic/paragraphs.txt $(BUILD)/photos ## Quantize three of the zoo's models, and check them in QNN's simulator
	SHAPELANE_TEST_QUANTIZE=1 $(PYTHON) -m pytest tests/test_quantize_zoo.py --build=$(BUILD)

$(BUILD)/photos: | $(VENV)/test.stamp
	$(PYTHON) -m pip install --quiet --no-compile --no-deps --target $@ -r tools/requirements/photos.txt

# The peers of Embedder and Reranker. They have their own environment, which sees the zoo's too.
.PHONY: test-text bench-text
PEERS := $(BUILD)/deps/text
test-text: python $(PEERS)/text.stamp ## Check Embedder and Reranker against sentence-transformers
	SHAPELANE_TEST_TEXT=1 PATH="$(abspath $(BUILD))/deps/zoo/bin:$$PATH" \
	  $(PEERS)/bin/python -m pytest tests/test_text_parity.py --build=$(BUILD)

bench-text: python $(PEERS)/text.stamp $(PYTHON_CUDA) $(call models,minilm) ## Time Embedder beside fastembed and sentence-transformers
	PYTHONPATH=$(BUILD)/python:$(PYTHON_CUDA) $(PEERS)/bin/python benchmarks/python_embedder.py $(BUILD)

$(PEERS)/text.stamp: tools/requirements/text.txt $(BUILD)/deps/zoo/zoo.stamp
	python3 -m venv $(@D)
	echo $(abspath $(BUILD))/deps/zoo/lib/*/site-packages > $$(echo $(@D)/lib/*/site-packages)/zoo.pth
	$(@D)/bin/python -m pip install --quiet --no-compile -r $<
	touch $@

# The libraries that make their own ONNX Runtime sessions share that environment.
.PHONY: test-drop-in bench-drop-in
PEERS_PYTHON = PYTHONPATH=$(BUILD)/python:$(PYTHON_CUDA) $(PEERS)/bin/python
test-drop-in: python $(PEERS)/drop-in.stamp $(PYTHON_CUDA) ## Run Optimum, fastembed and other libraries after patch_onnxruntime
	SHAPELANE_TEST_DROP_IN=1 $(PEERS_PYTHON) -m pytest tests/test_drop_in_libraries.py --build=$(BUILD)

bench-drop-in: python $(PEERS)/drop-in.stamp $(PYTHON_CUDA) ## Time those libraries before and after the patch
	$(PEERS_PYTHON) benchmarks/python_drop_in.py

$(PEERS)/drop-in.stamp: tools/requirements/drop-in.txt $(PEERS)/text.stamp
	$(@D)/bin/python -m pip install --quiet --no-compile -r $<
	touch $@

.PHONY: test-generation bench-generation generators
generators: $(BUILD)/deps/zoo/zoo.stamp
	$(BUILD)/deps/zoo/bin/python tools/zoo.py --generators $(BUILD)/generators

test-generation: python generators $(call models,piper) ## Check Generator against a plain loop, on four real models
	SHAPELANE_TEST_GENERATION=1 $(PYTHON) -m pytest tests/test_generate_real.py --build=$(BUILD)

bench-generation: python generators $(PYTHON_CUDA) ## Time Generator beside a plain loop, on the CPU and on CUDA
	PYTHONPATH=$(BUILD)/python:$(PYTHON_CUDA) $(PYTHON) benchmarks/python_cuda_generation.py $(BUILD) $(GENERATION_PEERS)
	PYTHONPATH=$(BUILD)/python $(PYTHON) benchmarks/python_generation.py $(BUILD)

lint: configure-python $(VENV)/lint.stamp $(LINTER)/fetched ## Run clang-format, the layer check, ruff, mypy and clang-tidy
	@clang-format --dry-run --Werror $(CPP_FILES)
	@! grep -nE '$(LOSES_WAKE_UPS)' $(CPP_FILES) || ! echo 'These can hang: see docs/architecture.md'
	$(PYTHON) tools/check_layers.py
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(PYTHON) python/generate_session_options.py build/generated/shapelane/_session_options.py
	$(VENV)/bin/mypy
	$(PYTHON) $(LINTER)/bin/run-clang-tidy -clang-tidy-binary $(LINTER)/bin/clang-tidy -p $(BUILD) \
	  -j $(JOBS) -quiet -hide-progress -config-file .clang-tidy '^(?!.*/nanobind/)'

lint-windows: configure $(LINTER)/fetched ## Run clang-tidy on the code for Windows; needs MinGW
	$(LINTER)/bin/clang-tidy --quiet $(filter %_windows.cpp,$(CPP_FILES)) -- -std=c++20 \
	  --target=x86_64-w64-mingw32 -fms-extensions -Isrc -Iinclude -isystem $(BUILD)/deps/include

format: configure $(VENV)/lint.stamp ## Format all code
	clang-format -i $(CPP_FILES)
	$(VENV)/bin/ruff format .

clean: ## Remove all that was built or fetched
	rm -rf $(BUILD)

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile

.PRECIOUS: $(VENV)/%.stamp
$(VENV)/%.stamp: $(wildcard tools/requirements/*.txt) | configure
	$(PYTHON) -m pip install --quiet --no-compile -r tools/requirements/$*.txt
	touch $@

# Apart from the environment, whose onnxruntime has the same files.
$(BUILD)/python-cuda: | $(VENV)/python.stamp
	$(PYTHON) -m pip install --quiet --target $@ -r tools/requirements/python-cuda.txt

$(NVRTC): | configure
	$(PYTHON) -m pip install --quiet --target $@ -r tools/requirements/nvrtc.txt

$(TEST_MODELS): tests/make_models.py tests/building.py tests/encoders.py tests/traps.py $(VENV)/test.stamp
	$(PYTHON) $< $(@D)
	touch $@

$(LINTER)/fetched: tools/fetch.py | configure
	$(PYTHON) tools/fetch.py linter $(LINTER)
	touch $@

$(call models,resnet50 whisper-encoder) $(DERIVED_MODELS): | $(VENV)/test.stamp
$(MODELS)/traffic/paragraphs.txt: | $(VENV)/test.stamp
	$(PYTHON) tools/traffic.py $@
$(MODELS)/%/model.onnx: | $(VENV)/demo.stamp
	$(PYTHON) tools/models.py $(MODELS) $*
