#!/usr/bin/env bash
# Installs $2 in a new environment of the Python $1, outside the checkout. With no compiler on the path, it then has to
# run native kernels and find the examples' faults.
set -euo pipefail
examples=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../examples")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The arguments are the exit status, a pattern for what is printed, and the command.
expect() {
  local printed status=0
  printed=$(env -i PATH="$scratch/user/bin" PELLUCID_CACHE_DIR="$scratch/cache" PELLUCID_DEVICE=cpu "${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $printed =~ $2 ]] && return
  printf '%s ended with %s, and not with %s and "%s":\n%s\n' "${*:3}" "$status" "$1" "$2" "$printed" >&2
  exit 1
}

"$1" -m venv "$scratch/user"
env -u PYTHONPATH "$scratch/user/bin/pip" install --quiet --disable-pip-version-check --no-compile "$2"
cd "$scratch"
cp "$examples"/{attention.onnx,attention.npz,kmeans.py} .
cat >product.py <<'END'
import pellucid as pel

x = pel.ones((64, 64))
print(float(pel.exp(x @ x - 64).sum()), "libscipy_openblas.so" in open("/proc/self/maps").read())
END

expect 0 "kernels by [^;]*/ziglang/zig[^;]*; OpenBLAS" pellucid devices
expect 0 "^4096.0 True$" python product.py
expect 1 "MatMul overflowed float16" pellucid check attention.onnx --inputs attention.npz
expect 1 "decides argmin at kmeans.py:13" pellucid check kmeans.py
echo "works: $2"
