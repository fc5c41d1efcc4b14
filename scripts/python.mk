# The Python SDK's tests, and the release files.
PYTHON_ENV = $(or $(HANDCAR_TOOLS),$(HOME)/.cache/handcar-tools)/python-tests
PYTEST = PATH="$(CURDIR)/bin:$(PYTHON_ENV)/bin:$$PATH" "$(PYTHON_ENV)/bin/python" -m pytest -q $(PYTEST_ARGS)

.PHONY: python-env test-python dist

python-env:
	scripts/python-env "$(PYTHON_ENV)" python/tests/requirements.txt

test: test-python
test-python: build python-env
	$(PYTEST) -m 'not real'

DIST ?= dist
RELEASE = handcar-$(lastword $(shell bin/handcar --version))-$(shell go env GOOS)-$(shell go env GOARCH)

dist: build
	python3 -m pip wheel --quiet --no-deps --wheel-dir "$(DIST)" .
	tar -czf "$(DIST)/$(RELEASE).tar.gz" docs -C bin handcar
