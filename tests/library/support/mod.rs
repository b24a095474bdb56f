pub(crate) mod blocks;
pub(crate) mod calls;
pub(crate) mod flush;
pub(crate) mod inputs;
pub(crate) mod oracle;
pub(crate) mod small;
pub(crate) mod tensor;

use lanecast::{Backend, Converter, NanPolicy, Overflow, Rounding};

/// Takes every kind of loop within a few hundred kilobytes.
#[cfg(feature = "__tuning")]
pub(crate) static EAGER: lanecast::Tuning = lanecast::Tuning {
    name: "eager",
    prefetches_widenings: true,
    aligns_narrowed_sources: true,
    all_lighter_from: 150_000,
    bf16_by_integers: 5000..9000,
    regions: 3,
    prefetch_runs: 2,
    lighter: [100..400, 20_000..70_000],
    far_from: 40_000,
    streaming_from: 100_000,
    streams_widenings: true,
};

pub(crate) const ROUNDINGS: [Rounding; 4] = [
    Rounding::NearestEven,
    Rounding::TowardZero,
    Rounding::TowardPositive,
    Rounding::TowardNegative,
];
pub(crate) const POLICIES: [NanPolicy; 6] = [
    NanPolicy::PROPAGATE,
    NanPolicy::CANONICAL,
    NanPolicy::PADDLE,
    NanPolicy::ONNX_RUNTIME,
    NanPolicy::EIGEN,
    NanPolicy::CUDA,
];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) rounding: Rounding,
    pub(crate) overflow: Overflow,
    pub(crate) nan: NanPolicy,
}

impl Options {
    /// All 48 combinations, the default first.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..48).map(|i| Self {
            rounding: ROUNDINGS[i % 4],
            overflow: [Overflow::Ieee, Overflow::Saturate][i / 4 % 2],
            nan: POLICIES[i / 8],
        })
    }

    /// Each rounding with each overflow rule, and every NaN policy among them. The default first.
    pub(crate) fn covering() -> impl Iterator<Item = Self> {
        Self::all()
            .take(8)
            .zip(POLICIES.iter().cycle())
            .map(|(options, &nan)| Self { nan, ..options })
    }

    pub(crate) fn on(self, backend: Backend) -> Converter {
        let converter = Converter::new().with_backend(backend).with_rounding(self.rounding);
        converter.with_overflow(self.overflow).with_nan(self.nan)
    }
}

/// The step between the inputs that a long sweep takes. It is odd, so that it hits every low bit.
pub(crate) fn sampling_step() -> usize {
    // WebAssembly has no environment to ask.
    let default = if cfg!(target_family = "wasm") { 8 } else { 1 };
    std::env::var("LANECAST_SAMPLE").map_or(default, |step| step.parse().unwrap()) | 1
}

pub(crate) fn all_halves() -> impl Iterator<Item = u16> {
    (0..=u16::MAX).step_by(sampling_step())
}
