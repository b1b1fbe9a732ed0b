# A thin layer over CMake. docs/development.md describes each target.
MODEL ?= hf.co/HuggingFaceTB/SmolLM2-135M-Instruct
PROMPT ?= What is the capital of Japan?
BURRO_DEV_CACHE ?= $(HOME)/.cache/burro-dev
export BURRO_DEV_CACHE
# The compute capabilities to build CUDA kernels for, such as "8.6 9.0".
CUDA_CARDS ?= all
TESTED_CARDS = 8.0 9.0
test-all: TESTED_CARDS = all

# The prompt reaches burro as typed: through the environment, where neither make nor the shell expands it.
override MODEL := $(value MODEL)
override PROMPT := $(value PROMPT)
run: export RUN_MODEL := $(MODEL)
run: export RUN_PROMPT := $(PROMPT)
unexport MODEL PROMPT

VENV := $(BURRO_DEV_CACHE)/venv
FORMATTED = $(shell find include src tests -name '*.[ch]' -o -name '*.comp' -o -name '*.glsl' -o -name '*.cu' -o -name '*.cuh')
CONFIGURE := cmake -S . -G Ninja --log-level=WARNING
CONFIGURE_SANITIZED := $(CONFIGURE) -B build/sanitize -DBURRO_TESTS=ON -DBURRO_SANITIZE=ON -DCMAKE_C_COMPILER=clang
MAKEFLAGS += --no-print-directory

.PHONY: all all-for-here run test test-all test-setup test-programs venv shaders lint format bench gpu-kit dist dist-aarch64 dist-windows dist-all clean

all:
	@command -v cmake >/dev/null && $(CONFIGURE) -B build -DBURRO_CUDA_CARDS="$(CUDA_CARDS)" || \
	    { echo "Error: cannot configure the build; scripts/install-packages build installs what it needs" >&2; exit 1; }
	@cmake --build build --target burro libburro

# With kernels only for this machine's cards. If NVIDIA's compiler cannot be had, the build says what it lacks.
all-for-here:
	@cards=$$(scripts/cuda-compiler cards); test -z "$$cards" || scripts/cuda-compiler need; \
	    $(MAKE) all CUDA_CARDS="$$cards"

# A device is always named, so that this build answers and not a server that is running or that OLLAMA_HOST names.
# When it samples, a model as small as the default one now and then gets even that question wrong.
run:
	@scripts/install-packages build run
	@$(MAKE) all-for-here >&2
	@build/burro run --device "$${BURRO_DEVICE:-auto}" -o temperature=0 -- "$$RUN_MODEL" "$$RUN_PROMPT" </dev/null

test: test-setup
	@"$(VENV)/bin/pytest" -q -m "not slow" -n 2 --dist loadgroup $(ARGS)

test-all: test-setup
	@"$(VENV)/bin/pytest" -q $(ARGS)

# The Python packages download while the compilers work.
test-setup:
	@scripts/install-packages build test
	@$(MAKE) -j2 venv test-programs TESTED_CARDS="$(TESTED_CARDS)"

test-programs:
	scripts/cuda-compiler need
	$(CONFIGURE) -B build -DBURRO_TESTS=ON -DBURRO_CUDA_CARDS="$(TESTED_CARDS)"
	cmake --build build
	$(CONFIGURE_SANITIZED)
	cmake --build build/sanitize
	scripts/build-arm64 burro check_kernels logits
	packaging/windows/check

venv:
	@cmp -s tests/requirements.txt "$(VENV)/requirements.txt" || { \
	    echo "Installing Python packages in $(VENV)" && \
	    { test -x "$(VENV)/bin/pip" || python3 -m venv "$(VENV)"; } && \
	    "$(VENV)/bin/pip" install --quiet --no-compile -r tests/requirements.txt && \
	    cp tests/requirements.txt "$(VENV)/"; }

shaders: venv
	scripts/matrix-shaders

# mypy runs twice, as bench/ has a module named llama_cpp too.
lint:
	@scripts/install-packages build test lint
	@$(MAKE) venv
	@clang-format --dry-run --Werror $(FORMATTED)
	"$(VENV)/bin/ruff" format --check
	"$(VENV)/bin/ruff" check
	"$(VENV)/bin/mypy"
	"$(VENV)/bin/mypy" python/burro python/llama-cpp/llama_cpp
	"$(VENV)/bin/python" scripts/check_includes.py src
	scripts/matrix-shaders --check
	$(CONFIGURE_SANITIZED)
	scripts/build-arm64 build.ninja
	"$(VENV)/bin/python" scripts/tidy.py build/sanitize build/arm64

format:
	@scripts/install-packages test lint
	@$(MAKE) venv
	@clang-format -i $(FORMATTED)
	"$(VENV)/bin/ruff" check --select I --fix
	"$(VENV)/bin/ruff" format

bench:
	@scripts/install-packages build bench
	@$(MAKE) all-for-here venv >&2
	@"$(VENV)/bin/python" bench/compare.py $(ARGS)

gpu-kit:
	@scripts/install-packages build test
	@$(MAKE) venv
	scripts/cuda-compiler need
	$(CONFIGURE) -B build -DBURRO_TESTS=ON -DBURRO_CUDA_CARDS="$(CUDA_CARDS)"
	cmake --build build
	@"$(VENV)/bin/python" bench/gpu_kit.py build/gpu-kit $(ARGS)

dist:
	CUDA_CARDS="$(CUDA_CARDS)" packaging/linux/build x86_64 dist
	python/make-wheels build/dist/x86_64/stage/burro-* dist

# The other platforms take the CUDA kernels that `make dist` compiled.
WITH_ITS_KERNELS = CUDA_CARDS= CUDA_CODE="$$PWD/build/dist/x86_64/cuda/embedded.c"

dist-aarch64: dist
	$(WITH_ITS_KERNELS) packaging/linux/build aarch64 dist
	python/make-wheels build/dist/aarch64/stage/burro-* dist

dist-windows: dist
	$(WITH_ITS_KERNELS) packaging/windows/build dist
	python/make-wheels build/windows/stage/burro-* dist

dist-all: dist-aarch64 dist-windows

clean:
	rm -rf build dist
