//! Names the conditions under which each group of backends is compiled, and how.

use std::env;

fn main() {
    let var = |name: &str| env::var(name).unwrap_or_default();
    let has = |name: &str, item: &str| var(name).split(',').any(|found| found == item);
    let arch = var("CARGO_CFG_TARGET_ARCH");

    let vector = has("CARGO_CFG_FEATURE", "simd") && !has("CARGO_CFG_FEATURE", "force-scalar");
    let x86 = vector && arch.starts_with("x86") && has("CARGO_CFG_TARGET_FEATURE", "sse2");
    let neon = vector
        && arch == "aarch64"
        && has("CARGO_CFG_TARGET_FEATURE", "neon")
        && has("CARGO_CFG_TARGET_ENDIAN", "little");

    // Without optimisation, whatever is inlined keeps all its stack slots: 180 KB for some loops.
    let unoptimised =
        var("OPT_LEVEL") == "0" && !var("CARGO_ENCODED_RUSTFLAGS").contains("opt-level");

    println!("cargo::rerun-if-changed=build.rs");
    for (name, holds) in [
        ("vector", vector),
        ("x86_simd", x86),
        ("neon_simd", neon),
        ("hand_written", x86 || neon),
        ("unoptimised", unoptimised),
    ] {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if holds {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
