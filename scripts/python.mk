# The Python SDK's tests, and the release files.
PYTHON_ENV = $(HANDCAR_TOOLS)/python-tests
PYTEST = PATH="$(CURDIR)/bin:$(PYTHON_ENV)/bin:$$PATH" "$(PYTHON_ENV)/bin/python" -m pytest -q $(PYTEST_ARGS)

.PHONY: python-env test-python test-python-real dist

python-env:
	scripts/python-env "$(PYTHON_ENV)" python/tests/requirements.txt

test: test-python
test-python: build python-env
	$(PYTEST) -m 'not real'

# TESTFLAGS picks among the Go tests, so it leaves these out.
test-real: $(if $(TESTFLAGS),,test-python-real)
test-python-real: build python-env real-tools
	"$(PYTHON_ENV)/bin/uv" pip install --quiet --python "$(PYTHON_ENV)/bin/python" ipykernel nbclient
	$(PYTEST) -m real

DIST ?= dist
RELEASE = handcar-$(lastword $(shell bin/handcar --version))-$(shell go env GOOS)-$(shell go env GOARCH)

dist: build
	python3 -m pip wheel --quiet --no-deps --wheel-dir "$(DIST)" .
	tar -czf "$(DIST)/$(RELEASE).tar.gz" docs -C bin handcar
