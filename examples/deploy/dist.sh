#!/usr/bin/env bash
# Builds a release archive for each OS/ARCH argument, and SHA256SUMS, into dist/.
set -euo pipefail
cd "$(dirname "$0")/../.."
[[ $# -gt 0 ]] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
# Go takes the version from git: the tag, or else the commit.
build() { CGO_ENABLED=0 go build -trimpath -buildvcs=true -ldflags='-s -w' -o "$1" ./cmd/spillway; }
build "$stage/host"
version=$("$stage/host" version | cut -d' ' -f2)

rm -rf dist
mkdir dist
for platform; do
	name=spillway_${version}_${platform/\//_}
	dir=$stage/$name
	mkdir -p "$dir/completions"
	GOOS=${platform%/*} GOARCH=${platform#*/} build "$dir/spillway"
	cp -R LICENSE README.md docs examples/deploy/{spillway.yaml,spillway.service} "$dir"
	"$stage/host" completion bash >"$dir/completions/spillway.bash"
	"$stage/host" completion zsh >"$dir/completions/_spillway"
	"$stage/host" completion fish >"$dir/completions/spillway.fish"
	tar -czf "dist/$name.tar.gz" --owner=0 --group=0 --numeric-owner -C "$stage" "$name"
done
cd dist
shasum -a 256 -- *.tar.gz | tee SHA256SUMS
