PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data
KOS = $(DATA)/corpora/docword.kos.txt.gz

# Without bytecode, each process and each rank would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint packages kernels reference install-check bench evidence accuracy gpu-check

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[mpich]'
	touch $@

# uv is several times quicker, but does not read pip's settings, such as a site's own index.
.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[mpich,dev]' || \
		$(BIN)/python -m pip install --quiet --editable '.[mpich,dev]'
	touch .venv/.product $@

.venv/.bench .venv/.opencl .venv/.plots: .venv/.%: .venv/.product
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

demo: .venv/.product
	$(BIN)/simmodel calibrate lda --executor mpi --out build/this-machine.yaml --force --force-noisy
	$(BIN)/simmodel simulate lda --cluster build/this-machine.yaml
	$(BIN)/simmodel validate lda --executor mpi --vary strategy.model=A,B,C,D --repeats 3

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

packages:
	.ci/packages

# The kernels that most tests need, which pytest's two processes would otherwise both compile.
kernels: .venv/.dev
	$(BIN)/simmodel simulate lda --numerics --set workload.iterations=1 >/dev/null

test:
	$(MAKE) --no-print-directory --jobs 3 --output-sync packages lint kernels
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder --durations 20

reference: .venv/.product
	$(BIN)/python docs/generate.py

install-check:
	PYTHON=$(PYTHON) .ci/install-check

bench: .venv/.bench .venv/.opencl
	$(BIN)/python benchmarks/sampler.py $(DATA)/corpora
	$(BIN)/python benchmarks/lda_scaling.py
	$(BIN)/python benchmarks/factorization.py $(DATA)
	$(BIN)/python benchmarks/roofs.py
	$(BIN)/python benchmarks/nmf_scaling.py
	$(BIN)/python benchmarks/startup.py
	$(BIN)/python benchmarks/phases.py
	$(BIN)/python benchmarks/importers.py
	$(BIN)/python benchmarks/yaml_files.py
	$(BIN)/python benchmarks/limits.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/stopping.py
	$(BIN)/python benchmarks/kmeans.py $(DATA)
	$(BIN)/python benchmarks/learning.py $(DATA)
	$(BIN)/python benchmarks/planning.py
	$(BIN)/python benchmarks/fit.py
	$(BIN)/python benchmarks/targets.py $(DATA)/corpora/docword.nips-filtered.txt.gz
	$(BIN)/python benchmarks/sample_size.py
	$(BIN)/python benchmarks/time_to_quality.py $(KOS) --plot docs/images/harp-presets.svg
	$(BIN)/python benchmarks/failures.py
	$(BIN)/python benchmarks/watching.py
	$(BIN)/python benchmarks/what_ifs.py
	$(BIN)/python benchmarks/agreement.py
	$(BIN)/python benchmarks/kills.py
	$(BIN)/python benchmarks/nmf_paper.py $(KOS) docs/images/convergence.svg
	$(BIN)/python benchmarks/simgrid.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/large_transformer.py
	$(BIN)/python benchmarks/transformer_shortcuts.py
	$(BIN)/python benchmarks/servers.py
	$(BIN)/python benchmarks/strategies.py $(DATA)/corpora
	$(BIN)/python benchmarks/devices.py --corpora $(DATA)/corpora
	$(BIN)/python benchmarks/loading.py; missed=$$?; $(BIN)/python benchmarks/readers.py && exit $$missed

# Fails where there is no such device. DEVICE names an extra: cuda, cuda12 for a V100 or a driver for
# CUDA 12, or opencl. Each has its own environment, because two builds of CuPy cannot share one.
DEVICE ?= cuda
KIND = $(DEVICE:cuda12=cuda)
DEVICE_ENV = build/venv-$(DEVICE)

$(DEVICE_ENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(DEVICE_ENV)
	$(DEVICE_ENV)/bin/python -m pip install --quiet --editable '.[mpich,$(DEVICE)]' pytest hypothesis
	touch $@

gpu-check: $(DEVICE_ENV)/.installed
	$(DEVICE_ENV)/bin/simmodel doctor
	SIMMODEL_REQUIRE_DEVICE=$(KIND) $(DEVICE_ENV)/bin/pytest -q tests/devices -k '$(KIND) or nvrtc'
	$(DEVICE_ENV)/bin/python benchmarks/devices.py --device $(KIND) rates accuracy

evidence: .venv/.plots
	$(BIN)/python -m benchmarks.evidence $(DATA)
	$(BIN)/python -m benchmarks.evidence.choices $(DATA)
	$(BIN)/python -m benchmarks.evidence.publish

accuracy: .venv/.plots
	$(BIN)/python benchmarks/accuracy.py $(DATA)
	$(BIN)/python benchmarks/own_program.py
	$(BIN)/python benchmarks/plan_on_testbed.py
	$(BIN)/python -m benchmarks.evidence.publish --local
