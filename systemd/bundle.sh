#!/bin/sh
# Packs offnorm, its installer and every wheel that it needs, for a gateway with no internet.
set -eu

usage="usage: $0 ARCH [PYTHON_VERSION [OUT_DIR]]
  ARCH            the gateway's: aarch64 or x86_64
  PYTHON_VERSION  the gateway's, such as 3.11 (the default)
  OUT_DIR         default dist"

case "${1-}" in
    aarch64 | x86_64) ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac

arch=$1 version=${2:-3.11} out=${3:-dist}
python=${PYTHON:-python3}
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

pip() { "$python" -m pip --quiet --disable-pip-version-check "$@"; }

pip wheel --no-deps --wheel-dir "$work" "$(dirname "$here")"
wheel=$(echo "$work"/offnorm-*.whl)
name=$(basename "$wheel" | cut -d- -f1,2)-$arch-py$version

# pip takes only the platforms that are named: here, all that run on glibc 2.28 or newer.
set -- --platform "manylinux2014_$arch"
for minor in $(seq 17 28); do
    set -- "$@" --platform "manylinux_2_${minor}_$arch"
done
pip download --dest "$work/$name/wheels" --only-binary :all: --python-version "$version" "$@" \
    --no-deps --requirement "$here/requirements.lock" "$wheel" pip

mkdir "$work/$name/installer"
cp "$here"/installer/*.py "$work/$name/installer/"
cp "$here/install.sh" "$here"/offnorm.* "$here/requirements.lock" "$work/$name/"
mkdir -p "$out"
tar -C "$work" --owner 0 --group 0 -czf "$out/$name.tar.gz" "$name"
echo "$out/$name.tar.gz"
