//! The choices that change a conversion's results.

use crate::types::dtype::Dtype;
use crate::types::layout::BitLayout;

/// What to do with a value that lies between two values of the target type. It prints and parses as
/// `nearest-even`, `toward-zero`, `toward-positive` or `toward-negative`.
///
/// ```
/// use lanecast::{Bf16, Converter, Rounding};
///
/// let truncating = Converter::new().with_rounding(Rounding::TowardZero);
/// assert_eq!(truncating.convert_one::<f32, Bf16>(1.999).to_f32(), 1.9921875);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rounding {
    /// Take the nearer one, and on a tie the one whose last bit is 0.
    #[default]
    NearestEven,
    /// Take the one nearer to zero: truncate.
    TowardZero,
    /// Take the greater one.
    TowardPositive,
    /// Take the lesser one.
    TowardNegative,
}

/// What to do with a value that is too large for the target type.
///
/// ```
/// use lanecast::{Converter, F16, Overflow};
///
/// let saturating = Converter::new().with_overflow(Overflow::Saturate);
/// assert_eq!(saturating.convert_one::<f32, F16>(1e9), F16::MAX);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Overflow {
    /// `Ieee` for a type that has an infinity, and `Saturate` for one that has none. So no number
    /// becomes a NaN.
    #[default]
    Auto,
    /// Infinity, or the largest finite value where the rounding direction points toward zero. A
    /// type that has no infinity gets its NaN instead.
    Ieee,
    /// The largest finite value of the same sign, for infinities too. Conversions that never
    /// round, such as f16 to f32, keep their infinities.
    Saturate,
}

impl Overflow {
    #[inline(always)]
    pub(crate) const fn saturates(self, target: BitLayout) -> bool {
        match self {
            Self::Auto => !target.has_infinity(),
            Self::Ieee => false,
            Self::Saturate => true,
        }
    }
}

/// Which NaN comes out when a NaN goes in. No policy changes any other result. Each prints and
/// parses as its name in lower case, such as `onnx-runtime`.
///
/// Bits are in hex. "±" keeps the sign. "Quiet" keeps the sign and the top of the payload, and
/// sets the quiet bit. "Shift" keeps every bit.
///
/// | Policy | f32 to bf16 | f32 to f16 | bf16 to f32 | f16 to f32 |
/// | --- | --- | --- | --- | --- |
/// | `PROPAGATE` | quiet | quiet | shift | quiet |
/// | `CANONICAL` | 7FC0 | 7E00 | 7FC00000 | 7FC00000 |
/// | `PADDLE` | 7FFF | quiet | shift | quiet |
/// | `ONNX_RUNTIME` | 7FC1 | ±7E00 | 7FC00000 | shift |
/// | `EIGEN` | ±7FC0 | ±7E00 | shift | shift |
/// | `CUDA` | 7FFF | 7FFF | shift | 7FFFFFFF |
///
/// Other pairs treat a NaN as if it went through f32. The step between f32 and f64 is "quiet",
/// except under `CANONICAL`. A type converted to itself keeps every bit.
///
/// An 8-bit NaN has no payload. It widens to ±7FC00000, but to 7FC00000 under `CANONICAL` and to
/// 7FFFFFFF under `CUDA`. An f32 NaN narrows to 80 in the Fnuz types, and else:
///
/// | Policy | To `F8E4M3` | To `F8E5M2` |
/// | --- | --- | --- |
/// | `PROPAGATE`, `EIGEN` | ±7F | ±7E |
/// | `PADDLE`, `ONNX_RUNTIME` | ±7F | ±7F |
/// | `CANONICAL` | 7F | 7E |
/// | `CUDA` | 7F | 7F |
///
/// ```
/// use lanecast::{Bf16, Converter, NanPolicy};
///
/// let paddle = Converter::new().with_nan(NanPolicy::PADDLE);
/// assert_eq!(paddle.convert_one::<f32, Bf16>(f32::NAN).to_bits(), 0x7FFF);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NanPolicy(Preset);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Preset {
    #[default]
    Propagate,
    Canonical,
    Paddle,
    OnnxRuntime,
    Eigen,
    Cuda,
}

impl NanPolicy {
    /// The default: keep the sign and the payload, as x86 and Arm f16 hardware does.
    pub const PROPAGATE: Self = Self(Preset::Propagate);
    /// Always the positive quiet NaN with no payload.
    pub const CANONICAL: Self = Self(Preset::Canonical);
    /// The NaNs of Paddle's `bfloat16` on the CPU.
    pub const PADDLE: Self = Self(Preset::Paddle);
    /// The NaNs of ONNX Runtime's `MFloat16` and `BFloat16` on the CPU.
    pub const ONNX_RUNTIME: Self = Self(Preset::OnnxRuntime);
    /// The NaNs of Eigen's scalar code when it is built without F16C, and of bf16 in ml_dtypes.
    pub const EIGEN: Self = Self(Preset::Eigen);
    /// The NaNs of the host code in CUDA 12.9's headers.
    pub const CUDA: Self = Self(Preset::Cuda);

    /// The edit for two different types.
    #[inline(always)]
    pub(crate) const fn edit(self, from: Dtype, to: Dtype) -> NanEdit {
        use Dtype::{F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz};
        use Preset::{Canonical, Cuda, Eigen, OnnxRuntime, Paddle};
        const SHIFT: NanEdit = NanEdit { keep: !0, set: 0 };
        const QUIET: NanEdit = NanEdit { keep: !0, set: 0x7FC0_0000 };
        const SIGN_ONLY: NanEdit = NanEdit { keep: 1 << 31, set: 0x7FC0_0000 };
        const fn always(set: u32) -> NanEdit {
            NanEdit { keep: 0, set }
        }

        let into_f32 = match (from, self.0) {
            (Dtype::F32, _) => SHIFT,
            (_, Canonical) | (Dtype::Bf16, OnnxRuntime) => always(0x7FC0_0000),
            (Dtype::Bf16, _) | (Dtype::F16, OnnxRuntime | Eigen) => SHIFT,
            (Dtype::F16 | F8E4M3 | F8E5M2 | F8E4M3Fnuz | F8E5M2Fnuz, Cuda) => always(0x7FFF_FFFF),
            (Dtype::F16 | Dtype::F64, _) => QUIET,
            (F8E4M3 | F8E5M2 | F8E4M3Fnuz | F8E5M2Fnuz, _) => SIGN_ONLY,
        };
        let out_of_f32 = match (to, self.0) {
            (Dtype::F32, _) => SHIFT,
            (_, Canonical) => always(0x7FC0_0000),
            (Dtype::Bf16, Paddle) | (Dtype::Bf16 | Dtype::F16, Cuda) => always(0x7FFF_FFFF),
            (Dtype::Bf16, OnnxRuntime) => always(0x7FC1_0000),
            (Dtype::Bf16, Eigen) | (Dtype::F16, OnnxRuntime | Eigen) => SIGN_ONLY,
            (Dtype::Bf16 | Dtype::F16 | Dtype::F64, _) => QUIET,
            (F8E4M3 | F8E5M2, Cuda) => always(0x7FFF_FFFF),
            (F8E5M2, Paddle | OnnxRuntime) => NanEdit { set: 0x7FFF_FFFF, ..SIGN_ONLY },
            (F8E4M3 | F8E5M2 | F8E4M3Fnuz | F8E5M2Fnuz, _) => SIGN_ONLY,
        };
        NanEdit {
            keep: into_f32.keep & out_of_f32.keep,
            set: into_f32.set & out_of_f32.keep | out_of_f32.set,
        }
    }
}

/// The bits to keep and the bits to set in a NaN, at the positions that they have in an f32.
#[derive(Clone, Copy)]
pub(crate) struct NanEdit {
    pub(crate) keep: u32,
    pub(crate) set: u32,
}

impl NanEdit {
    /// The edited NaN, where one of the two types has 8 bits and so no payload gets across.
    #[inline(always)]
    pub(crate) const fn without_payload(self, negative: bool) -> u32 {
        (negative as u32) << 31 & self.keep | self.set
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Options {
    pub(crate) rounding: Rounding,
    pub(crate) overflow: Overflow,
    pub(crate) nan: NanPolicy,
}

impl Options {
    pub(crate) const DEFAULT: Self = Self {
        rounding: Rounding::NearestEven,
        overflow: Overflow::Auto,
        nan: NanPolicy::PROPAGATE,
    };

    /// For a target that has an infinity. Only the NaN policy matters to a conversion that cannot round.
    #[inline(always)]
    pub(crate) fn act_as_default(self, can_round: bool) -> bool {
        let rounds_so =
            self.rounding == Self::DEFAULT.rounding && self.overflow != Overflow::Saturate;
        self.nan == Self::DEFAULT.nan && (rounds_so || !can_round)
    }
}

/// How [`quantize`](crate::Converter::quantize) chooses a scale from `a`, the largest magnitude in a
/// block. The first two differ only for [`E8M0`](crate::E8M0) scales. It prints and parses as `ocp` (also `max`),
/// `round-up` or `search`.
///
/// ```
/// use lanecast::{Blocks, Converter, E8M0, F4x2, ScaleRule};
///
/// let (mut codes, mut scales) = ([F4x2::default()], [E8M0::default()]);
/// let blocks = Blocks::new([1, 2], [1, 32])?.with_scale_rule(ScaleRule::RoundUp);
/// Converter::new().quantize(&[7f32, 1.0], blocks, &mut codes, &mut scales)?;
/// assert_eq!(scales[0].to_f32(), 2.0);
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScaleRule {
    /// The rule of the OCP Microscaling specification: `a ÷ scale` has the exponent of the code
    /// type's `MAX`. The largest values may clip.
    #[default]
    Ocp,
    /// The least scale with `a ÷ scale ≤ MAX`. Nothing clips, but a value next to the limit of
    /// `f32` can read back as infinity.
    RoundUp,
    /// Tries up to eight scales and keeps the one with the least squared error, which is never more
    /// than under `Ocp`. It takes integer and FP4 codes, in blocks of one row and at most 256 values.
    Search,
}
