# A thin front for CMake. `make help` lists the targets.

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

VENV := $(BUILD)/deps/venv
PYTHON := $(VENV)/bin/python
MODELS := $(BUILD)/models
SANITIZED := $(BUILD)/sanitize
CPP_FILES = $(shell find benchmarks cli examples include src tests -name '*.[ch]pp')
compile = cmake --build $(1) --parallel $(JOBS) --target $(2)

export ORT_DISABLE_TELEMETRY ?= 1
export PIP_DISABLE_PIP_VERSION_CHECK := 1
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all configure cuda tensorrt-rtx test-tensorrt demo test sanitize bench lint format clean help

all: configure ## Build build/bin/shapelane and fetch its runtimes
	$(call compile,$(BUILD),shapelane_cli runtimes)

configure:
	cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)

cuda: configure ## Fetch the CUDA runtime (about 2 GB); needs only NVIDIA's driver
	$(call compile,$(BUILD),runtime-cuda)

tensorrt-rtx: configure ## Fetch NVIDIA's TensorRT-RTX plugin (about 300 MB)
	$(call compile,$(BUILD),runtime-tensorrt-rtx)

test-tensorrt: tensorrt-rtx $(VENV)/test.stamp ## Run the tests that need TensorRT and its GPU
	$(call compile,$(BUILD),shapelane_tests runtimes)
	$(PYTHON) tests/make_models.py $(BUILD)/test-models
	$(BUILD)/bin/shapelane_tests --gtest_filter='*TensorRtHardware*'

demo: configure $(MODELS)/minilm/model.onnx ## Embed a few sentences with MiniLM
	$(call compile,$(BUILD),similar_sentences runtime-cpu)
	$(BUILD)/bin/similar_sentences $(MODELS)/minilm

test: configure $(VENV)/test.stamp $(foreach m,minilm piper resnet50,$(MODELS)/$(m)/model.onnx) ## Run all tests
	$(call compile,$(BUILD),all runtime-tensorrt-rtx)
	$(PYTHON) tests/make_models.py $(BUILD)/test-models
	$(BUILD)/bin/shapelane_tests
	$(BUILD)/bin/tensorrt_plugin_tests
	$(PYTHON) -m pytest tests --build=$(BUILD)

sanitize: configure $(VENV)/test.stamp ## Run the unit tests under AddressSanitizer and UBSan
	cmake -S . -B $(SANITIZED) --log-level=WARNING $(CMAKE_FLAGS) -DCMAKE_BUILD_TYPE=Debug \
	  -DCMAKE_CXX_FLAGS_DEBUG=-g1 -DSHAPELANE_SANITIZE=address,undefined \
	  -DSHAPELANE_DOWNLOADS=$(abspath $(BUILD)/deps)
	$(call compile,$(SANITIZED),shapelane_tests tensorrt_plugin_tests runtimes)
	$(PYTHON) tests/make_models.py $(SANITIZED)/test-models
	$(SANITIZED)/bin/shapelane_tests
	$(SANITIZED)/bin/tensorrt_plugin_tests

bench: configure $(VENV)/test.stamp $(foreach m,minilm resnet50,$(MODELS)/$(m)/model.onnx) ## Run the benchmarks
	$(call compile,$(BUILD),benchmarks runtimes)
	$(PYTHON) tests/make_models.py $(BUILD)/test-models
	$(BUILD)/bin/cpu_overhead $(BUILD)
	$(BUILD)/bin/cuda_lanes $(BUILD)
	$(BUILD)/bin/cuda_memory $(BUILD)

lint: configure $(VENV)/lint.stamp ## Run clang-format, ruff, mypy and clang-tidy
	@clang-format --dry-run --Werror $(CPP_FILES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	@echo $(filter %.cpp,$(CPP_FILES)) | xargs -n 1 -P $(JOBS) clang-tidy -p $(BUILD) --quiet

format: configure $(VENV)/lint.stamp ## Format all code
	clang-format -i $(CPP_FILES)
	$(VENV)/bin/ruff format .

clean: ## Remove all that was built or fetched
	rm -rf $(BUILD)

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile

.PRECIOUS: $(VENV)/%.stamp
$(VENV)/%.stamp: $(wildcard tools/requirements/*.txt) | configure
	$(PYTHON) -m pip install --quiet -r tools/requirements/$*.txt
	touch $@

$(MODELS)/resnet50/model.onnx: | $(VENV)/test.stamp
$(MODELS)/%/model.onnx: | $(VENV)/demo.stamp
	$(PYTHON) tools/models.py $(MODELS) $*
