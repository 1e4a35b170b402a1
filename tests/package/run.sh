#!/usr/bin/env bash
# Installs the build in $1, moves the installation, and builds and runs a user's program against it.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$1" --component library --prefix "$scratch/installed" >/dev/null
mv "$scratch/installed" "$scratch/moved here"
mkdir "$scratch/user"
cp "$here/CMakeLists.txt" "$here/main.cpp" "$scratch/user"
cd "$scratch/user"
cmake -S . -B build -DCMAKE_PREFIX_PATH="$scratch/moved here"
cmake --build build
PELLUCID_CACHE_DIR=$scratch/cache build/user
