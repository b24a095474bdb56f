//! `lanecast info`.

use anyhow::Result;

use crate::cli::terminal::print;
use crate::{Backend, Converter};

/// The features that this CPU has, of those that tell the backends apart.
fn features() -> Vec<&'static str> {
    #[allow(unused_macros, reason = "other architectures have no features to ask for")]
    macro_rules! detected {
        ($detect:ident: $($feature:tt)*) => {
            return [$(std::arch::$detect!($feature).then_some($feature)),*].into_iter().flatten().collect()
        };
    }
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    detected!(is_x86_feature_detected:
        "sse2" "ssse3" "sse4.1" "sse4.2" "popcnt" "avx" "f16c" "avx2" "fma" "bmi2"
        "avx512f" "avx512bw" "avx512dq" "avx512vl" "avx512bf16");
    #[cfg(target_arch = "aarch64")]
    detected!(is_aarch64_feature_detected: "neon" "bf16");
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
    Vec::new()
}

pub(crate) fn run() -> Result<()> {
    let backends: Vec<&str> = Backend::available().map(Backend::name).collect();
    print(format_args!("lanecast {} on {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH))?;
    print(format_args!("features: {}", features().join(" ")))?;
    print(format_args!("tuning:   {}", Converter::new().describe_tuning()))?;
    print(format_args!("backends: {}", backends.join(" ")))?;
    print(format_args!("chosen:   {}", Backend::best()))
}
