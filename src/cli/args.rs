//! The command line.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::{Backend, Converter, Dtype, Endian, NanPolicy, Overflow, Rounding};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser};
use globset::Glob;

/// Converts tensor files between f64, f32, f16 and bf16, and swaps their byte order.
#[derive(Parser)]
#[command(name = "lanecast", version)]
pub(crate) enum Command {
    /// Convert the floats in a .safetensors file, a model folder, a .npy file or raw data
    Convert(ConvertArgs),
    /// Reverse the byte order of a .npy file or of raw data
    Swap(SwapArgs),
    /// Show this CPU's features, its backends and the one chosen
    Info,
    /// Compare every backend with the scalar reference on this machine
    Verify {
        /// Also try all 2^32 values of f32, which takes a minute or two
        #[arg(long)]
        exhaustive: bool,
    },
    /// Time every backend beside memcpy, in about ten seconds
    Bench {
        /// Print JSON instead of a table
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub(crate) struct Paths {
    /// What to read. The extension tells the format; any other name is raw, and - is standard input
    #[arg(value_name = "IN")]
    pub(crate) input: PathBuf,
    /// What to write, in the same format; - is standard output
    #[arg(value_name = "OUT")]
    pub(crate) output: PathBuf,
    /// Replace OUT if it exists
    #[arg(long)]
    pub(crate) force: bool,
}

#[derive(Args)]
pub(crate) struct ConvertArgs {
    /// The type to convert to
    #[arg(long, value_name = "TYPE", value_parser = one_of(DTYPES))]
    pub(crate) to: Dtype,
    #[command(flatten)]
    pub(crate) paths: Paths,
    /// Leave tensors whose whole name matches as they are, such as '*norm*'; can be repeated
    #[arg(long, value_name = "GLOB")]
    pub(crate) keep: Vec<Glob>,
    /// Write nothing if any value overflows
    #[arg(long)]
    pub(crate) strict: bool,
    /// Also print the summary as JSON on standard output
    #[arg(long)]
    pub(crate) json: bool,
    /// How to round
    #[arg(long, default_value = "nearest-even", value_parser = one_of(ROUNDINGS))]
    rounding: Rounding,
    /// When rounding, turn overflows and infinities into the largest finite value
    #[arg(long)]
    pub(crate) saturate: bool,
    /// Which NaNs to write
    #[arg(long, value_name = "POLICY", default_value = "propagate", value_parser = one_of(NAN_POLICIES))]
    nan: NanPolicy,
    /// Use this backend instead of the best one; `lanecast info` lists them
    #[arg(long, value_name = "NAME")]
    backend: Option<Backend>,
    /// The type of raw data, or bf16 for a .npy file that holds it
    #[arg(long, value_name = "TYPE", value_parser = one_of(DTYPES))]
    pub(crate) from: Option<Dtype>,
    /// The byte order of raw data [default: little]
    #[arg(long, value_name = "ORDER", value_parser = one_of(ENDIANS))]
    pub(crate) input_endian: Option<Endian>,
    /// The byte order to write raw data or a .npy file in
    #[arg(long, value_name = "ORDER", default_value = "little", value_parser = one_of(ENDIANS))]
    pub(crate) output_endian: Endian,
}

impl ConvertArgs {
    pub(crate) fn backend(&self) -> Backend {
        self.backend.unwrap_or_else(Backend::best)
    }

    pub(crate) fn converter(&self) -> Converter {
        let overflow = if self.saturate { Overflow::Saturate } else { Overflow::Ieee };
        let converter = Converter::new().with_backend(self.backend()).with_rounding(self.rounding);
        converter.with_overflow(overflow).with_nan(self.nan)
    }
}

#[derive(Args)]
pub(crate) struct SwapArgs {
    #[command(flatten)]
    pub(crate) paths: Paths,
    /// Bytes in each element of raw data
    #[arg(long, value_name = "N")]
    pub(crate) width: Option<NonZeroUsize>,
}

/// Arguments that do not fit each other or the format. It ends the program with status 2.
#[derive(Debug)]
pub(crate) struct Usage(pub(crate) String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

type Names<T> = &'static [(&'static str, T)];

const DTYPES: Names<Dtype> =
    &[("bf16", Dtype::Bf16), ("f16", Dtype::F16), ("f32", Dtype::F32), ("f64", Dtype::F64)];
const ENDIANS: Names<Endian> = &[("big", Endian::Big), ("little", Endian::Little)];
pub(crate) const ROUNDINGS: Names<Rounding> = &[
    ("nearest-even", Rounding::NearestEven),
    ("toward-zero", Rounding::TowardZero),
    ("toward-positive", Rounding::TowardPositive),
    ("toward-negative", Rounding::TowardNegative),
];
pub(crate) const NAN_POLICIES: Names<NanPolicy> = &[
    ("propagate", NanPolicy::PROPAGATE),
    ("canonical", NanPolicy::CANONICAL),
    ("paddle", NanPolicy::PADDLE),
    ("onnx-runtime", NanPolicy::ONNX_RUNTIME),
    ("eigen", NanPolicy::EIGEN),
    ("cuda", NanPolicy::CUDA),
];

fn one_of<T: Copy + Send + Sync + 'static>(names: Names<T>) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names.iter().map(|&(name, _)| name))
        .try_map(move |name| value_named(names, &name).ok_or("unknown name"))
}

fn value_named<T: Copy>(names: Names<T>, wanted: &str) -> Option<T> {
    names.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|&(_, value)| value)
}

/// Takes any letter case, and so safetensors' names too.
pub(crate) fn dtype_named(name: &str) -> Option<Dtype> {
    value_named(DTYPES, name)
}

pub(crate) fn dtype_name(dtype: Dtype) -> &'static str {
    DTYPES.iter().find(|&&(_, known)| known == dtype).map_or("?", |&(name, _)| name)
}
