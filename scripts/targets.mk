# Targets that need more than Go and Python install it with scripts/install-tools, under HANDCAR_TOOLS.
export HANDCAR_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/handcar-tools

REAL_TOOLS = $(basename $(notdir $(wildcard scripts/tools/real-*.txt)))
LINT_BIN = $(HANDCAR_TOOLS)/lint/bin

.PHONY: demo real-tools test-real test-cuda test-disks lint-tools lint chaos bench bench-search

demo: build
	bin/handcar run -f examples/demo/job.yaml

real-tools:
	scripts/install-tools $(REAL_TOOLS)

# For some of them: make test-real TESTFLAGS='-v -run TestRealDemo'
test-real: real-tools python-env
	scripts/test-real $(TESTFLAGS)

# Needs an idle NVIDIA GPU, and BASE_ENV: an environment with CUDA builds of PyTorch and JAX.
test-cuda:
	BASE_ENV='$(BASE_ENV)' go test -tags cuda -count=1 -run '^TestCUDA' ./cmd/e2e

# Power cuts and clones, on loop devices. Needs root and mkfs.xfs.
test-disks:
	go test -tags disks -count=1 -run '^TestDisk' ./cmd/e2e

lint-tools:
	scripts/install-tools lint

# A cache shared between checkouts reports files of the others.
lint: lint-tools
	GOLANGCI_LINT_CACHE="$(HANDCAR_TOOLS)/lint-cache$(CURDIR)" "$(LINT_BIN)/golangci-lint" run ./...
	"$(LINT_BIN)/ruff" check .
	"$(LINT_BIN)/ruff" format --check .
	MYPY="$(LINT_BIN)/mypy" scripts/check-types

# For another size or seed: make chaos JOBS=1000 KILLS=200 SEED=2
JOBS ?= 10000
KILLS ?= 2000
chaos:
	HANDCAR_CHAOS_JOBS=$(JOBS) HANDCAR_CHAOS_KILLS=$(KILLS) HANDCAR_CHAOS_SEED=$(SEED) go test -count=1 -v -timeout 2h -run TestChaos ./cmd/e2e
	HANDCAR_CHAOS_SUBMITS=200 $(MAKE) test-real TESTFLAGS='-run TestRealSSHCuts'

# For some rows: make bench ROWS=warm,torch. QUICK=1 only tries them.
bench: build
	scripts/install-tools bench $(filter real-frameworks real-browser real-ssh real-slurm,$(REAL_TOOLS))
	go run ./scripts/bench -tools "$(HANDCAR_TOOLS)" -rows '$(ROWS)' $(if $(QUICK),-quick)

# The epochs that each search needs on real models, in about 20 minutes. For one: make bench-search SEARCHFLAGS='-model boosting'
bench-search:
	scripts/python-env "$(HANDCAR_TOOLS)/searchbench" scripts/searchbench/requirements.txt
	go run ./scripts/searchbench -python "$(HANDCAR_TOOLS)/searchbench/bin/python" $(SEARCHFLAGS)
