#!/bin/sh
# Installs, upgrades or removes edgeguard: see docs/installation.md, or run it with --help.
# This script does only the steps that must precede Python, which a minimal Debian lacks.
set -eu

exit_with_error() {
    echo "$1" >&2
    exit 1
}

if ! command -v dpkg >/dev/null; then
    exit_with_error "This installer is for Raspberry Pi OS and Debian. docs/installation.md says what to do on other systems."
fi

# Not uname: 32-bit Raspberry Pi OS boots a 64-bit kernel on a Pi 4 or 5.
architecture=$(dpkg --print-architecture)
case $architecture in
arm64 | amd64) ;;
armhf | armel | i386)
    exit_with_error "This system is 32-bit ($architecture), and LiteRT, which runs edgeguard's models, is built only for 64-bit.
Write the 64-bit Raspberry Pi OS to the card. It runs on the Zero 2 W, and on the Pi 3 and later."
    ;;
*) exit_with_error "LiteRT, which runs edgeguard's models, is built for arm64 and amd64, and this system is $architecture." ;;
esac

if [ ! -x /usr/bin/python3 ]; then
    [ "$(id -u)" = 0 ] || exit_with_error "The installer needs root. Run it with sudo."
    echo "Installing Python"
    apt-get update -qq </dev/null
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends python3 </dev/null >/dev/null
fi

if ! /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    exit_with_error "edgeguard needs Python 3.11 or later, which comes with Bookworm and Trixie."
fi

PYTHONPATH=$(dirname "$(readlink -f "$0")") exec /usr/bin/python3 -B -P -X utf8 -m installer "$@"
