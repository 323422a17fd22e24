#!/bin/sh
# Installs or upgrades offnorm as a service, from a checkout or from an unpacked bundle.
# A new version is built beside the old one, which stays until the new one has proved itself.
set -eu
umask 022
export PYTHONSAFEPATH=1 # root imports nothing from the current folder

usage="usage: sudo $0 [--root DIR]
  --root DIR  a trial: put everything under DIR, and leave this system and its services alone
  PYTHON      names the interpreter (default /usr/bin/python3)"

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

root=
case "$#:${1-}" in
    0:) systemctl=${SYSTEMCTL:-systemctl} ;;
    2:--root) root=$(realpath -m "$2") systemctl=${SYSTEMCTL:-false} ;;
    1:-h | 1:--help) echo "$usage" && exit ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac

here=$(dirname "$(realpath "$0")")
python=${PYTHON:-/usr/bin/python3}
home=$root/opt/offnorm
config=$root/etc/offnorm
unit=$root/etc/systemd/system/offnorm.service

check_host() {
    [ "$(id -u)" = 0 ] || fail "Run this as root: sudo $0"
    command -v systemd-sysusers >/dev/null || fail "The service needs systemd."
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "offnorm needs Python 3.11 or newer; name one with: sudo PYTHON=/path/to/python3 $0"
    case $(realpath "$(command -v "$python")") in
        /root/* | /home/*) [ -n "$root" ] ||
            fail "The service cannot see home folders; name a Python outside them with PYTHON=." ;;
    esac
}

build_release() {
    if [ -d "$here/wheels" ]; then
        # pip runs from its own wheel, since a gateway with no internet may lack python3-venv.
        "$python" -m venv --without-pip "$release"
        set -- "$here"/wheels/pip-*.whl "$here"/wheels/offnorm-*.whl
        "$release/bin/python" "$1/pip" install --quiet --no-cache-dir --ignore-installed \
            --disable-pip-version-check --no-index --find-links "$here/wheels" "$2[sparkplug]" ||
            fail "The bundle did not install. This gateway needs one for $(uname -m) and $("$python" -V)."
    else
        "$python" -c 'import ensurepip' 2>/dev/null ||
            fail "Python's venv module is missing; run: sudo apt-get install python3-venv"
        "$python" -m venv "$release"
        "$release/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check \
            --prefer-binary "$(dirname "$here")[sparkplug]" ||
            fail "The download failed. With no internet, install from a bundle: see bundle.sh."
    fi
    "$release/bin/python" -c 'import offnorm.daemon.service' || fail "The new version does not run here."
    if [ -e "$config/gateway.toml" ]; then
        "$release/bin/offnorm" check --quiet --config "$config" ||
            fail "The new version refuses the config; correct it and install again."
    fi
    cp "$here/offnorm.service" "$release/"
}

make_user_and_folders() {
    mkdir -p "$root/etc/sysusers.d" "$root/usr/local/bin" "$(dirname "$unit")"
    cp "$here/offnorm.sysusers" "$root/etc/sysusers.d/offnorm.conf"
    systemd-sysusers ${root:+"--root=$root"} offnorm.conf
    group=offnorm
    [ -z "$root" ] || group=$(awk -F: '$1 == "offnorm" { print $3 }' "$root/etc/group")
    # Files made in these folders inherit the group, and other users cannot look in.
    for folder in "$config" "$config/machines" "$config/templates" "$config/secrets" "$config/tls"; do
        [ -d "$folder" ] || install -d -m 2750 -g "$group" "$folder"
    done
}

# Each rename is atomic, so a power cut leaves one whole version or the other.
switch_to() {
    cp "$1/offnorm.service" "$unit.new"
    ln -sfn "releases/$(basename "$1")" "$home/current.new"
    sync -f "$1" "$unit.new"
    mv -T "$home/current.new" "$home/current"
    mv -T "$unit.new" "$unit"
    ln -sfn ../../../opt/offnorm/current/bin/offnorm "$root/usr/local/bin/offnorm"
    "$systemctl" daemon-reload 2>/dev/null || true # there is no systemd while an image is built
}

upgrade_running_service() {
    data=$("$release/bin/python" -c 'import pathlib, sys; from offnorm.config.load import load_data_dir
print(load_data_dir(pathlib.Path(sys.argv[1]))[1])' "$config")
    saved=$release/saved-state
    mkdir -m 700 "$saved"
    must_restore=yes
    "$systemctl" stop offnorm
    for file in "$data/state.db" "$data/state.db-wal"; do
        [ ! -e "$file" ] || cp -p "$file" "$saved/"
    done
    state_saved=yes
    switch_to "$release"
    "$systemctl" start offnorm || fail "The new version did not start; see: journalctl -u offnorm"
    must_restore=
    rm -r "$saved"
}

restore_previous() {
    "$systemctl" stop offnorm
    switch_to "$previous"
    "$systemctl" start offnorm && return
    [ -n "$state_saved" ] || return
    # The new version may have converted the databases, which the old one then refuses.
    "$systemctl" stop offnorm
    aside=$(mktemp -d "$data/failed-upgrade.XXXX") || return
    for file in "$data"/state.db* "$data"/readings.db*; do
        [ ! -e "$file" ] || mv "$file" "$aside/"
    done
    cp -p "$saved"/* "$data/"
    echo "Alarms and baselines are as before the upgrade. The readings are in $aside." >&2
    "$systemctl" start offnorm
}

# Runs however the script ends. Only the release in use is kept.
finish() {
    status=$?
    set +e
    if [ -n "$must_restore" ] && ! restore_previous; then
        fail "The previous version does not start either; see: journalctl -u offnorm"
    fi
    in_use=$(readlink -e "$home/current")
    for other in "$home"/releases/*; do
        [ "$(realpath "$other")" = "$in_use" ] || rm -rf "$other"
    done
    if [ "$status" != 0 ] && [ -n "$previous" ] && [ "$in_use" = "$previous" ]; then
        echo "The previous version stays in use." >&2
    fi
    exit "$status"
}

check_host
mkdir -p "$home/releases"
exec 9>"$home/install.lock"
flock -n 9 || fail "Another installation is under way."
previous=$(readlink -e "$home/current" || true)
must_restore='' state_saved=''
trap finish EXIT
trap 'exit 1' HUP INT TERM PIPE

release=$(mktemp -d "$home/releases/$(date +%Y%m%d).XXXX")
chmod 755 "$release"
echo "Building the environment, which can take a few minutes."
build_release
make_user_and_folders
if [ -n "$previous" ] && "$systemctl" is-active --quiet offnorm 2>/dev/null; then
    upgrade_running_service
    next="The service is running it."
else
    switch_to "$release"
    next="Start it with: sudo systemctl enable --now offnorm"
fi
[ -e "$config/gateway.toml" ] || next="Write a config with: sudo offnorm init"
echo "Installed $("$release/bin/offnorm" --version). $next"
