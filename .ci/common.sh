# shellcheck shell=bash
# Sourced by every step: strict mode, the repository root as working folder, and installers.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lanecast
mkdir -p "$cache"
export CARGO_INCREMENTAL=${CARGO_INCREMENTAL:-0} CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}

fail() {
    echo "error: $*" >&2
    exit 1
}

# Runs every step even after a failure, and prints the output of each in one piece.
steps() {
    local step output verdict started status=0
    for step; do
        verdict=passed started=$SECONDS
        # shellcheck disable=SC2086
        output=$(.ci/$step 2>&1) || { verdict=FAILED && status=1; }
        printf '%s\n==== %s %s in %d s, at %d s\n' "$output" "$step" "$verdict" $((SECONDS - started)) "$SECONDS"
    done
    return $status
}

# side_by_side STEP... -- STEP...: many steps keep only one core busy, so two lists run at once.
side_by_side() {
    local first=() status=0
    while [ "$1" != -- ]; do first+=("$1") && shift; done
    CARGO_TARGET_DIR=$root/target/cross steps "${@:2}" &
    steps "${first[@]}" || status=1
    wait $! || status=1
    return $status
}

# Prints the path of the command that the README's test command builds.
tested_command() {
    cargo test --quiet --features full --test cli --no-run >&2
    echo "$CARGO_TARGET_DIR/debug/lanecast"
}

# Sets $scratch to a folder that is deleted when the step ends.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
}

# Until its shell ends, no other step installs anything.
lock_installs() {
    exec 9>"$cache/install.lock"
    flock 9
}

need_packages() (
    dpkg -s "$@" >/dev/null 2>&1 && return
    lock_installs
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" apt-get install -y -qq --no-remove --no-install-recommends "$@" >/dev/null
)

# need_conda FOLDER ARGUMENT...: installs from conda-forge into a folder of the cache.
need_conda() (
    [ -e "$cache/$1/ready" ] && return
    lock_installs
    # Another step may have installed it meanwhile, and be using it.
    [ -e "$cache/$1/ready" ] && return
    command -v micromamba >/dev/null || fail "install micromamba, or add the toolchain or target with rustup"
    rm -rf "${cache:?}/$1"
    micromamba create -y -q -p "$cache/$1" -c conda-forge "${@:2}" >&2
    touch "$cache/$1/ready"
)

# Puts llama.cpp's programs last on the PATH.
need_llama_cpp() {
    need_conda llama.cpp "llama.cpp=9222=cpu*"
    PATH=$PATH:$cache/llama.cpp/bin
}

# need_python NAME REQUIREMENTS: puts a virtual environment with those packages first on the PATH.
need_python() {
    local venv=$cache/venv-$1
    (
        exec 9>"$venv.lock"
        flock 9
        cmp -s "$2" "$venv/requirements.txt" && exit
        python3 -m venv "$venv"
        "$venv/bin/pip" install -q -r "$2"
        cp "$2" "$venv/requirements.txt"
    )
    PATH=$venv/bin:$PATH
}

# python_layer NAME: prints a folder for PYTHONPATH that holds only the packages of requirements-NAME.txt.
# They share the current virtual environment's PyTorch, which is too large to install twice.
python_layer() (
    local layer=$cache/layer-$1 requirements=$root/.ci/requirements-$1.txt
    exec 9>"$layer.lock"
    flock 9
    if ! cmp -s "$requirements" "$layer/requirements.txt"; then
        rm -rf "$layer"
        pip install -q --no-deps --target "$layer" -r "$requirements" >&2
        cp "$requirements" "$layer/requirements.txt"
    fi
    echo "$layer"
)

# Otherwise the outside quantisers would download kernels, or compile them.
keep_quantisers_offline() {
    export HF_HUB_OFFLINE=1 TORCHDYNAMO_DISABLE=1 TQDM_DISABLE=1
    # gptqmodel would pick one worker on two cores, and then refuse to start with so few.
    export GPTQMODEL_CPU_WORKERS=2
}

# Prints the folder that holds a Hugging Face model's weights and configuration.
model_folder() (
    need_python ci "$root/.ci/requirements.txt" >&2
    HF_HUB_DISABLE_PROGRESS_BARS=1 python -c 'import sys, os, huggingface_hub as hub
paths = [hub.hf_hub_download(sys.argv[1], name) for name in ("config.json", "model.safetensors")]
print(os.path.dirname(paths[-1]))' "$1"
)

# Prints the folder that holds the source of Rust's standard library.
std_source() {
    local version source
    source=$(rustc --print sysroot)/lib/rustlib/src/rust/library
    if [ ! -d "$source" ]; then
        version=$(rustc --version | cut -d' ' -f2)
        need_conda "rust-src-$version" --no-deps "rust-src=$version"
        source=$cache/rust-src-$version/lib/rustlib/src/rust/library
    fi
    echo "$source"
}

# with_std_for TARGET COMMAND...: unless the target is installed, any cargo that the command starts
# builds the crates of the standard library that $STD_CRATES names from source.
with_std_for() {
    local source
    if [ -d "$(rustc --print target-libdir --target "$1")" ]; then
        "${@:2}"
        return
    fi
    source=$(std_source)
    RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$source CARGO_UNSTABLE_BUILD_STD=${STD_CRATES:-std} "${@:2}"
}

# cargo_for TARGET SUBCOMMAND ARGUMENT...
cargo_for() {
    with_std_for "$1" cargo "$2" --target "$1" "${@:3}"
}

# use_qemu ARCHITECTURE CPU: sets $target, and has cargo and the command's tests run its programs on that CPU.
use_qemu() {
    local -A debian=([i686]=i386 [aarch64]=arm64 [s390x]=s390x)
    local settings=CARGO_TARGET_${1^^}_UNKNOWN_LINUX_GNU
    target=$1-unknown-linux-gnu
    need_packages qemu-user
    export LANECAST_RUNNER="qemu-${1/i686/i386} -cpu $2"
    if [ "$1" != x86_64 ]; then
        need_packages "gcc-$1-linux-gnu" "libc6-dev-${debian[$1]}-cross"
        LANECAST_RUNNER+=" -L /usr/$1-linux-gnu"
        export "${settings}_LINKER=$1-linux-gnu-gcc"
    fi
    export "${settings}_RUNNER=$LANECAST_RUNNER"
}

# cargo_measured SUBCOMMAND ARGUMENT...: on the one release build that sizes and instruction counts share.
cargo_measured() {
    cargo "$1" -p lanecast-probe -p lanecast-benches --no-default-features --features lanecast-benches/iai \
        --config profile.release.package.iai-callgrind-runner.opt-level=0 "${@:2}"
}

# check_loops_call_nothing CARGO_COMMAND...: in the library that it builds. An intrinsic that was not
# inlined costs more than its whole loop.
check_loops_call_nothing() {
    local library
    need_packages llvm-22
    library=$("$@" --quiet --message-format json | grep -oP '"\K[^"]*/liblanecast(-\w+)?\.rlib')
    llvm-objdump-22 --disassemble --reloc --demangle --no-show-raw-insn "$library" 2>/dev/null | awk '
        /^[0-9a-f]+ <.*>:$/ { name = /with_features/ ? $0 : ""; if (name) loops++ }
        name && ($2 ~ /^(call[lq]?|blr?)$/ || $2 ~ /_(PLT32|GOTPCREL|JUMP26)/) { print name, $0; calls++ }
        END { print loops + 0 " loops make " calls + 0 " calls"; exit loops < 30 || calls > 0 }'
}

# The backends that this host must run, from what the kernel says of its CPU.
host_backends() {
    local backends="scalar portable" pair
    for pair in sse4_2:sse4 avx2:avx2 avx512bw:avx512 avx512_bf16:avx512bf16; do
        if grep -qw "${pair%:*}" /proc/cpuinfo; then backends+=" ${pair#*:}"; fi
    done
    echo "$backends"
}
