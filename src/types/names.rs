//! What types and options are called. Each prints as its first name, and parses from any of them in
//! any letter case.

use core::fmt;
use core::str::FromStr;

use super::dtype::Dtype;
use super::error::{Error, ErrorKind};
use super::options::ScaleRule;
use super::options::{NanPolicy, Rounding};

/// Pairs of a list of names and the value that they stand for.
pub(crate) type Names<T> = &'static [(&'static [&'static str], T)];

pub(crate) trait Named: Copy + 'static {
    const NAMES: Names<Self>;
}

/// Finds a value by one of its names, in any letter case.
fn value_named<T: Copy>(names: Names<T>, wanted: &str) -> Option<T> {
    let is_wanted = |name: &&str| name.eq_ignore_ascii_case(wanted);
    names.iter().find(|(names, _)| names.iter().any(is_wanted)).map(|&(_, value)| value)
}

macro_rules! names {
    ($($type:ident, $unknown:ident { $($value:ident: $($name:expr),+;)* })*) => {$(
        impl Named for $type {
            const NAMES: Names<Self> = &[$((&[$($name),+], Self::$value)),*];
        }

        impl $type {
            pub(crate) const fn names(self) -> &'static [&'static str] {
                match self {
                    $(Self::$value => &[$($name),+],)*
                }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.names()[0])
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self, Error> {
                value_named(Self::NAMES, name).ok_or(Error::new(ErrorKind::$unknown))
            }
        }
    )*};
}

// A type's second name is PyTorch's. A bare `float` is left out: it has 32 bits in C and PyTorch, but
// 64 in NumPy. So is `fp8`.
names! {
    Dtype, UnknownDtype {
        Bf16: "bf16", "bfloat16", "torch.bfloat16", "bfloat";
        F16: "f16", "float16", "torch.float16", "fp16", "half";
        F32: "f32", "float32", "torch.float32", "fp32", "single";
        F64: "f64", "float64", "torch.float64", "fp64", "double";
        F8E4M3: "f8e4m3", "float8_e4m3fn", "torch.float8_e4m3fn", "f8_e4m3", "e4m3", "e4m3fn";
        F8E5M2: "f8e5m2", "float8_e5m2", "torch.float8_e5m2", "f8_e5m2", "e5m2";
        F8E4M3Fnuz: "f8e4m3fnuz", "float8_e4m3fnuz", "torch.float8_e4m3fnuz", "f8_e4m3fnuz", "e4m3fnuz";
        F8E5M2Fnuz: "f8e5m2fnuz", "float8_e5m2fnuz", "torch.float8_e5m2fnuz", "f8_e5m2fnuz", "e5m2fnuz";
    }
    Rounding, UnknownRounding {
        NearestEven: "nearest-even";
        TowardZero: "toward-zero";
        TowardPositive: "toward-positive";
        TowardNegative: "toward-negative";
    }
    NanPolicy, UnknownNanPolicy {
        PROPAGATE: "propagate";
        CANONICAL: "canonical";
        PADDLE: "paddle";
        ONNX_RUNTIME: "onnx-runtime";
        EIGEN: "eigen";
        CUDA: "cuda";
    }
    ScaleRule, UnknownScaleRule {
        Ocp: "ocp", "max";
        RoundUp: "round-up";
        Search: "search";
    }
}
