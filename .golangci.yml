version: "2"
run:
  build-tags: [browser, compose, hosts, peers, release, services]
linters:
  default: standard
  enable: [copyloopvar, errorlint, intrange, misspell, nilerr, revive, unconvert, usetesting]
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: error-strings
        - name: indent-error-flow
        - name: superfluous-else
        - name: unreachable-code
    staticcheck:
      # Kernels are described in a small language, which reads badly with a package name on each word.
      dot-import-whitelist:
        - github.com/mmcloughlin/avo/build
        - github.com/mmcloughlin/avo/operand
        - github.com/mmcloughlin/avo/reg
        - github.com/lockstep/lockstep/internal/kernel/gen/vector
    usetesting:
      os-temp-dir: false
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
