version: 2
project_name: scalesim

before:
  hooks:
    - hack/notices.sh hack/out/THIRD_PARTY_NOTICES.txt

builds:
  - main: ./cmd/scalesim
    # hack/snapshot.sh rewrites this line; hack/notices.sh lists the same targets.
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags:
      - -s -w -X github.com/scalesim/scalesim/internal/version.release={{.Version}}
    mod_timestamp: "{{.CommitTimestamp}}"

archives:
  # With no version in the name, releases/latest/download/NAME needs no API call.
  - name_template: "{{.ProjectName}}_{{.Os}}_{{.Arch}}"
    formats: [tar.gz]
    files:
      - LICENSE
      - README.md
      - src: hack/out/THIRD_PARTY_NOTICES.txt
        strip_parent: true

checksum:
  name_template: checksums.txt
  algorithm: sha256

release:
  github:
    owner: scalesim
    name: scalesim
  prerelease: auto
