#!/usr/bin/env bash
# On Debian or Ubuntu: builds the CPU stages for aarch64, and runs their C++ tests under qemu. The libraries for
# that processor are unpacked into build-aarch64/, and not installed. Ubuntu needs its ports among apt's sources.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build-aarch64
sysroot=$build/sysroot
# shellcheck source=scripts/setup.sh
source "$root/scripts/setup.sh"
export PATH=$venv/bin:$PATH

mapfile -t missing < <(missing_programs ninja:ninja-build aarch64-linux-gnu-g++:g++-aarch64-linux-gnu qemu-aarch64:qemu-user)
if ((${#missing[@]} > 0)); then apt_install "${missing[@]}"; fi
install_meson

if [[ ! -d $sysroot ]]; then
  apt=$build/apt
  mkdir -p "$apt"/{lists,archives}/partial
  touch "$apt/status"
  options=(-qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 "-oDir::State::Lists=$apt/lists"
    "-oDir::State::status=$apt/status" "-oDir::Cache=$apt" -oDebug::NoLocking=true)
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install --download-only --no-install-recommends libcli11-dev libfmt-dev nlohmann-json3-dev \
    zlib1g-dev libpng-dev libjpeg-dev libglib2.0-dev libgtest-dev libgomp1
  for package in "$apt"/archives/*.deb; do dpkg -x "$package" "$apt/unpacked"; done
  mv "$apt/unpacked" "$sysroot"
  find "$sysroot" -lname '/*' -exec sh -c 'ln -sfn "$1$(readlink "$2")" "$2"' _ "$sysroot" {} \;
fi

cat >"$build/cross.ini" <<END
[binaries]
cpp = ['aarch64-linux-gnu-g++', '--sysroot=$sysroot']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkg-config = 'pkg-config'
exe_wrapper = ['qemu-aarch64', '-L', '$sysroot']
[properties]
sys_root = '$sysroot'
pkg_config_libdir = ['$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig', '$sysroot/usr/share/pkgconfig']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'armv8-a'
endian = 'little'
END
meson setup --reconfigure --cross-file "$build/cross.ini" -Dwerror=true -Dcuda=disabled -Dtests=enabled \
  -Dbenchmarks=disabled -Dpython=disabled "$build" "$root" >"$build/setup.log" || { cat "$build/setup.log" && exit 1; }
compile nnladder
meson test -C "$build" --print-errorlogs --timeout-multiplier 5 unit library 'ladder on the CPU'
