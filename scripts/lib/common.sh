# shellcheck shell=bash
# Installing and building, for the scripts beside this directory. They run in the repository's root.

# These are also linked into the static programs that run in guests.
readonly STATIC_PACKAGES=(libacl1-dev libarchive-dev libbz2-dev libc6-dev libjansson-dev liblzma-dev
    libzstd-dev nettle-dev zlib1g-dev)
readonly BUILD_PACKAGES=(gcc meson ninja-build pkgconf "${STATIC_PACKAGES[@]}"
    libbrotli-dev libc-ares-dev libcurl4-openssl-dev libnghttp2-dev libseccomp-dev libsqlite3-dev
    libssl-dev libuv1-dev)
readonly RUN_PACKAGES=(ca-certificates e2fsprogs iproute2 nftables qemu-system-x86 skopeo)
readonly TEST_PACKAGES=(btrfs-progs busybox-static clang clang-format clang-tidy curl git
    bash-completion chromium fish man-db zsh
    libclang-rt-dev libcmocka-dev musl-tools openssl python3-venv shellcheck xfsprogs
    docker-registry)

step() {
    echo "==> $*" >&2
}

# Installs those of the named packages that are missing, and asks for root only then.
install_packages() {
    local package missing=() as_root=()
    hash apt-get 2>/dev/null || {
        echo "This is no Debian or Ubuntu. Install the equivalents of: $*" >&2
        return 1
    }
    for package; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>&1) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    step "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo --preserve-env=http_proxy)
    # A broken third-party source need not stop us: the installation says if something is missing.
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=120 "${missing[@]}" >&2
}

# All that it takes to build Airlock, and any packages named.
install_build_packages() {
    # It gets the console's terminal, and often comes from elsewhere than the distribution.
    hash npm 2>/dev/null || set -- npm "$@"
    install_packages "${BUILD_PACKAGES[@]}" "$@"
}

# All that it takes to build Airlock and to run sandboxes, and any packages named.
install_product_packages() {
    local prepare_packages
    read -ra prepare_packages < <(templates/airlock-prepare --packages)
    install_build_packages "${RUN_PACKAGES[@]}" "${prepare_packages[@]}" "$@"
}

# Runs the command that follows unless it last succeeded with the list $1, of which $2 is a copy.
install_from() {
    cmp --silent "$1" "$2" && return
    step "Installing what $1 lists"
    "${@:3}" && cp "$1" "$2"
}

make_venv() {
    python3 -m venv .venv && .venv/bin/pip install --quiet --requirement tests/requirements.txt
}

install_python_tools() {
    install_from tests/requirements.txt .venv/requirements.txt make_venv
}

# Installs exactly the Python packages that $1 lists into the directory $2, for use by PYTHONPATH.
install_apart() {
    install_from "$1" "$2/requirements.txt" \
        .venv/bin/pip install --quiet --no-deps --upgrade --target "$2" --requirement "$1"
}

# Debian 12 has it only in Prometheus's own package, whose installation would start a service.
install_promtool() {
    [[ ! -x .venv/bin/promtool ]] || return 0
    local package=prometheus work
    if apt-cache show promtool 2>/dev/null | grep -q '^Version:'; then package=promtool; fi
    step "Unpacking promtool"
    work=$(mktemp -d)
    (cd "$work" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package" &&
        dpkg-deb --extract ./*.deb .) && mv "$work/usr/bin/promtool" .venv/bin && rm -r "$work"
}

install_test_tools() {
    local list target
    install_product_packages "${TEST_PACKAGES[@]}" || return
    install_python_tools && install_promtool || return
    for list in tests/old-sdks/*.txt; do
        install_apart "$list" ".venv/e2b-$(basename "$list" .txt)" || return
    done
    for target in tests console; do
        install_from "$target/package-lock.json" "$target/node_modules/installed.json" \
            npm ci --prefix "$target" --ignore-scripts --no-audit --no-fund --loglevel=error || return
    done
}

# Sets up one of the build directories, unless that has been done.
configure() {
    local output options=() compiler=${CC:-cc}
    [[ ! -e $1/build.ninja ]] || return 0
    case $1 in
    build-fuzz) options=(-Dfuzz=true) compiler=clang ;;
    build-package) options=(--prefix=/usr -Dunit_tests=disabled) ;;
    build-sanitize) options=('-Db_sanitize=address,undefined' -Dc_args=-fno-sanitize-recover=all) ;;
    esac
    output=$(CC=$compiler meson setup "$1" "${options[@]}" 2>&1) || {
        echo "$output" >&2
        return 1
    }
}

# Runs ninja in the build directory $1 with the arguments that follow. Callers take turns.
compile() {
    mkdir -p "$1"
    # shellcheck disable=SC2094 # The directory is only the lock.
    (flock 9 && configure "$1" && ninja -C "$@") 9<"$1"
}
