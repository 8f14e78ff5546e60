# Builds the archives of a tagged commit. CONTRIBUTING.md says how to release.
version: 2
project_name: lockstep

builds:
  - &build
    id: coord
    main: ./cmd/coord
    binary: coord
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    # --version prints the tag that the go command records, as it does after `go install`.
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
    hooks:
      post: .ci/notices {{ .Path }} dist/notices-{{ .Os }}-{{ .Arch }}/THIRD_PARTY_NOTICES.txt
  - <<: *build
    id: worker
    main: ./cmd/worker
    binary: worker
    hooks: {}

archives:
  - wrap_in_directory: true
    files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - CONTRIBUTING.md
      - docs/*
      # All that those pages link to, which `go test ./cli` checks. The patterns keep out what running an example leaves.
      - examples/*.yaml
      - examples/*/*.*
      - examples/data/clicks/main.go
      - deploy/compose/*
      - deploy/kubernetes/base/*
      - deploy/kubernetes/failover/*
      - bench/jobs/*.yaml
      - proto/lockstep/v1/*.proto
      - src: dist/notices-{{ .Os }}-{{ .Arch }}/THIRD_PARTY_NOTICES.txt
        strip_parent: true

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  github: {owner: lockstep, name: lockstep}
  draft: true
