//! What types, byte orders and options are called on the command line.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::{Dtype, Endian, NanPolicy, Rounding};

/// Each value after its name, and after any other names that people know it by.
pub(super) type Names<T> = &'static [(&'static [&'static str], T)];

/// A bare `float` is left out: it has 32 bits in C and PyTorch, but 64 in NumPy. So is `fp8`.
pub(super) const DTYPES: Names<Dtype> = &[
    (dtype_names(Dtype::Bf16), Dtype::Bf16),
    (dtype_names(Dtype::F16), Dtype::F16),
    (dtype_names(Dtype::F32), Dtype::F32),
    (dtype_names(Dtype::F64), Dtype::F64),
    (dtype_names(Dtype::F8E4M3), Dtype::F8E4M3),
    (dtype_names(Dtype::F8E5M2), Dtype::F8E5M2),
    (dtype_names(Dtype::F8E4M3Fnuz), Dtype::F8E4M3Fnuz),
    (dtype_names(Dtype::F8E5M2Fnuz), Dtype::F8E5M2Fnuz),
];
/// Those that a model is computed in.
pub(super) const MODEL_DTYPES: Names<Dtype> = DTYPES.split_at(3).0;
pub(super) const ENDIANS: Names<Endian> = &[(&["big"], Endian::Big), (&["little"], Endian::Little)];
pub(super) const ROUNDINGS: Names<Rounding> = &[
    (&["nearest-even"], Rounding::NearestEven),
    (&["toward-zero"], Rounding::TowardZero),
    (&["toward-positive"], Rounding::TowardPositive),
    (&["toward-negative"], Rounding::TowardNegative),
];
pub(super) const NAN_POLICIES: Names<NanPolicy> = &[
    (&["propagate"], NanPolicy::PROPAGATE),
    (&["canonical"], NanPolicy::CANONICAL),
    (&["paddle"], NanPolicy::PADDLE),
    (&["onnx-runtime"], NanPolicy::ONNX_RUNTIME),
    (&["eigen"], NanPolicy::EIGEN),
    (&["cuda"], NanPolicy::CUDA),
];

/// Ours, then PyTorch's, then the rest.
const fn dtype_names(dtype: Dtype) -> &'static [&'static str] {
    macro_rules! names {
        ($($dtype:ident: $torch:literal $(, $other:literal)*;)*) => {
            match dtype {
                $(Dtype::$dtype => const { &[Dtype::$dtype.name(), $torch, concat!("torch.", $torch), $($other),*] },)*
            }
        };
    }
    names! {
        Bf16: "bfloat16", "bfloat";
        F16: "float16", "fp16", "half";
        F32: "float32", "fp32", "single";
        F64: "float64", "fp64", "double";
        F8E4M3: "float8_e4m3fn", "f8_e4m3", "e4m3", "e4m3fn";
        F8E5M2: "float8_e5m2", "f8_e5m2", "e5m2";
        F8E4M3Fnuz: "float8_e4m3fnuz", "f8_e4m3fnuz", "e4m3fnuz";
        F8E5M2Fnuz: "float8_e5m2fnuz", "f8_e5m2fnuz", "e5m2fnuz";
    }
}

pub(super) fn torch_name(dtype: Dtype) -> &'static str {
    dtype_names(dtype)[1]
}

/// In any letter case.
pub(super) fn value_named<T: Copy>(names: Names<T>, wanted: &str) -> Option<T> {
    let is_wanted = |name: &&str| name.eq_ignore_ascii_case(wanted);
    names.iter().find(|(names, _)| names.iter().any(is_wanted)).map(|&(_, value)| value)
}

pub(super) fn one_of<T: Copy + Send + Sync + 'static>(
    names: Names<T>,
) -> impl TypedValueParser<Value = T> {
    let values = names.iter().map(|(names, _)| PossibleValue::new(names[0]).aliases(&names[1..]));
    PossibleValuesParser::new(values)
        .try_map(move |name| value_named(names, &name).ok_or("unknown name"))
}
