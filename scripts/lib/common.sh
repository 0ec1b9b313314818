# shellcheck shell=bash
# Installing and building, for the scripts beside this directory. They run in the repository's root.

readonly BUILD_PACKAGES=(gcc libc6-dev meson ninja-build pkgconf
    libbrotli-dev libc-ares-dev libcurl4-openssl-dev libjansson-dev libnghttp2-dev libseccomp-dev
    libsqlite3-dev libssl-dev libuv1-dev libzstd-dev zlib1g-dev)
readonly RUN_PACKAGES=(ca-certificates e2fsprogs iproute2 nftables qemu-system-x86)
readonly TEST_PACKAGES=(clang clang-format clang-tidy curl git libclang-rt-dev libcmocka-dev openssl
    python3-venv shellcheck)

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

# All that it takes to build Airlock and to run sandboxes, and any packages named.
install_product_packages() {
    local prepare_packages
    read -ra prepare_packages < <(templates/airlock-prepare --packages)
    install_packages "${BUILD_PACKAGES[@]}" "${RUN_PACKAGES[@]}" "${prepare_packages[@]}" "$@"
}

install_test_tools() {
    install_product_packages "${TEST_PACKAGES[@]}" || return
    cmp --silent tests/requirements.txt .venv/requirements.txt && return
    step 'Installing the Python tools into .venv'
    python3 -m venv .venv &&
        .venv/bin/pip install --quiet --requirement tests/requirements.txt &&
        cp tests/requirements.txt .venv/
}

# Sets up one of the three build directories, unless that has been done.
configure() {
    local output options=() compiler=${CC:-cc}
    [[ ! -e $1/build.ninja ]] || return 0
    case $1 in
    build-fuzz) options=(-Dfuzz=true) compiler=clang ;;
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
