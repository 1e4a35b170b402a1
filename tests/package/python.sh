#!/usr/bin/env bash
# Installs the latest commit as a wheel that is built from the source archive, and from a git URL. Each then has to
# find the examples' faults, in a new environment outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export PELLUCID_CACHE_DIR=$scratch/cache PIP_DISABLE_PIP_VERSION_CHECK=1

# The arguments are what the report has to say, and the command.
expect_fault() {
  local report status=0
  report=$("${@:2}" 2>&1) || status=$?
  [[ $status == 1 && $report == *"$1"* ]] && return
  printf '%s ended with %s, and not with "%s":\n%s\n' "${*:2}" "$status" "$1" "$report" >&2
  exit 1
}

try_install() {
  rm -rf user
  python3 -m venv user
  user/bin/pip install --quiet "$1"
  expect_fault "MatMul overflowed float16" user/bin/pellucid check attention.onnx --inputs attention.npz
  expect_fault "heat.py:16" user/bin/python -m pellucid --debug nan-check heat.py
  echo "works: $1"
}

git clone --quiet "$checkout" source
cp source/examples/attention.{onnx,npz} .
sed "s/DIFFUSIVITY = 0.2/DIFFUSIVITY = 0.6/" source/examples/heat.py >heat.py
python3 -m venv builder
builder/bin/pip install --quiet build
builder/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log && exit 1; }
rm -rf source
try_install dist/*.whl
try_install "git+file://$checkout"
