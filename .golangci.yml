version: "2"
run:
  build-tags: [real, cuda, disks]
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nolintlint, rowserrcheck, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    misspell:
      ignore-rules: [misspelt]
formatters:
  enable: [gofmt]
