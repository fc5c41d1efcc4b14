PREFIX ?= $(HOME)/.local

.PHONY: build install test test-race

build:
	go build -tags urfave_cli_no_docs -ldflags='-s -w' -o bin/handcar ./cmd/handcar

install: build
	install -d $(DESTDIR)$(PREFIX)/bin
	install bin/handcar $(DESTDIR)$(PREFIX)/bin/handcar

test:
	go test -parallel 4 ./...

test-race:
	go test -race -parallel 4 ./...

include scripts/python.mk

include scripts/targets.mk
