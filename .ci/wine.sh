# shellcheck shell=bash
# Sourced after common.sh by the steps that build programs for Windows with mingw and run them under wine.

# With random addresses, the heap now and then takes a page that wine needs, and a program fails to start.
[ "$(</proc/self/personality)" = 00040000 ] || exec setarch --addr-no-randomize "$root/.ci/${0##*/}" "$@"

windows=x86_64-pc-windows-gnu
export WINEPREFIX=$cache/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' LANG=C.UTF-8
export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine

need_packages wine wine64 gcc-mingw-w64-x86-64-win32

# A standard library that is built from source comes without its two start-up objects.
startup=$cache/windows-startup-$(rustc --version | cut -d' ' -f2)
if [ ! -d "$(rustc --print target-libdir --target $windows)" ]; then
    mkdir -p "$startup"
    for object in rsbegin rsend; do
        [ -e "$startup/$object.o" ] || RUSTC_BOOTSTRAP=1 rustc --target $windows --emit=obj \
            -o "$startup/$object.o" "$(std_source)/rtstartup/$object.rs"
    done
    export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS=-Lnative=$startup
fi

[ -e "$WINEPREFIX/ready" ] || (
    lock_installs
    { wine wineboot --init && wine winecfg -v win10; } >/dev/null 2>&1 9>&-
    # Rust programs take random numbers from this library, which wine 8 lacks.
    x86_64-w64-mingw32-gcc -shared -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" -x c - <<<'
        #include <windows.h>
        #include <ntsecapi.h>
        __declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T len) { return RtlGenRandom(bytes, len); }'
    touch "$WINEPREFIX/ready"
)
