#!/usr/bin/env bash
# Installs the build in $1, moves the installation, and builds and runs a user's program and the manual's
# examples against it.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$1" --component library --prefix "$scratch/installed" >/dev/null
mv "$scratch/installed" "$scratch/moved here"
mkdir "$scratch/user"
cp "$here/CMakeLists.txt" "$here/main.cpp" "$scratch/user"
cd "$scratch/user"
ln -s "$here/../../examples" .
awk -f "$here/manual.awk" "$here"/../../docs/*.md >manual.cpp
cmake -S . -B build -DCMAKE_PREFIX_PATH="$scratch/moved here"
cmake --build build
export PELLUCID_CACHE_DIR=$scratch/cache
build/user
build/manual
