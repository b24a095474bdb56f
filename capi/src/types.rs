//! The C types and their values. None of them may ever change.
//!
//! Enumerations are integers, since C can pass any value for one.
#![expect(non_camel_case_types, reason = "they are the names in C")]

use std::ffi::CStr;

use lanecast::{
    Converter, Dtype, Endian, Error, ErrorKind, Format, NanPolicy, Overflow, Report, Rounding,
};

/// The first number of this header's version.
pub const LANECAST_VERSION_MAJOR: u32 = 0;
/// The second number.
pub const LANECAST_VERSION_MINOR: u32 = 2;
/// The third number.
pub const LANECAST_VERSION_PATCH: u32 = 0;
/// All three in one number, which is greater in each later version.
pub const LANECAST_VERSION: u32 =
    LANECAST_VERSION_MAJOR * 1000000 + LANECAST_VERSION_MINOR * 1000 + LANECAST_VERSION_PATCH;

/// `LANECAST_OK`, or why a call was refused with nothing written. More may be added.
pub type lanecast_status = u32;
/// Done.
pub const LANECAST_OK: lanecast_status = 0;
/// A pointer that is needed is null. One to an array is not needed if the count is 0.
pub const LANECAST_ERROR_NULL: lanecast_status = 1;
/// Memory that is written overlaps other memory of the call.
pub const LANECAST_ERROR_OVERLAP: lanecast_status = 2;
/// The values would take more bytes than any object has.
pub const LANECAST_ERROR_SIZE: lanecast_status = 3;
/// A type is unknown, or is not one that the function takes there.
pub const LANECAST_ERROR_DTYPE: lanecast_status = 4;
/// A rounding, a NaN policy, a byte order, a scale rule or an operation is unknown.
pub const LANECAST_ERROR_OPTION: lanecast_status = 5;
/// The reserved space of a struct is not all zero.
pub const LANECAST_ERROR_RESERVED: lanecast_status = 6;
/// The width of an element or of a field is 0, or a record has no field.
pub const LANECAST_ERROR_WIDTH: lanecast_status = 7;
/// A bug in lanecast. After this one alone, the destination may have been written.
pub const LANECAST_ERROR_INTERNAL: lanecast_status = 8;

/// No backend of that name runs on this CPU.
pub const LANECAST_ERROR_BACKEND: lanecast_status = 32;
/// The stride of the destination is less than the length of its rows.
pub const LANECAST_ERROR_STRIDE: lanecast_status = 33;
/// A block is empty, or a block or a row of 4-bit codes has an odd width.
pub const LANECAST_ERROR_BLOCK: lanecast_status = 34;
/// The values lie outside the tensor, or start or end inside a byte of codes.
pub const LANECAST_ERROR_RANGE: lanecast_status = 35;
/// The values start or end inside a block that is needed whole, or inside a row of tall blocks.
pub const LANECAST_ERROR_SPLIT_BLOCK: lanecast_status = 36;
/// There are zero points, but the codes are no integers.
pub const LANECAST_ERROR_ZEROS: lanecast_status = 37;
/// The search does not take these codes or blocks, or lacks the values.
pub const LANECAST_ERROR_SEARCH: lanecast_status = 38;
/// To choose scales, the global scale must be positive and finite.
pub const LANECAST_ERROR_GLOBAL_SCALE: lanecast_status = 39;
/// A value is a NaN, or too large for the type of ggml's.
pub const LANECAST_ERROR_VALUE: lanecast_status = 40;
/// An importance is negative or not finite, or their count is not whole blocks that divide the values.
pub const LANECAST_ERROR_IMPORTANCE: lanecast_status = 41;

/// A type of values, codes, scales or samples. The first eight are the float types.
pub type lanecast_dtype = u32;
/// `double`.
pub const LANECAST_F64: lanecast_dtype = 1;
/// `float`.
pub const LANECAST_F32: lanecast_dtype = 2;
/// IEEE 754 half precision.
pub const LANECAST_F16: lanecast_dtype = 3;
/// bfloat16.
pub const LANECAST_BF16: lanecast_dtype = 4;
/// float8_e4m3fn.
pub const LANECAST_F8E4M3: lanecast_dtype = 5;
/// float8_e5m2.
pub const LANECAST_F8E5M2: lanecast_dtype = 6;
/// float8_e4m3fnuz.
pub const LANECAST_F8E4M3FNUZ: lanecast_dtype = 7;
/// float8_e5m2fnuz.
pub const LANECAST_F8E5M2FNUZ: lanecast_dtype = 8;

/// A power of two in one byte. It is only a scale.
pub const LANECAST_E8M0: lanecast_dtype = 16;
/// Two FP4 (E2M1) codes in a byte, the first in the low four bits.
pub const LANECAST_F4X2: lanecast_dtype = 17;
/// Two unsigned 4-bit codes in a byte, the first in the low four bits. Their zero point defaults to 8.
pub const LANECAST_U4X2: lanecast_dtype = 18;
/// Two 4-bit indices into a table in a byte, as in NF4. Such codes can only be dequantised.
pub const LANECAST_TABLE: lanecast_dtype = 19;
/// `int8_t`, as a sample or as a code. Its zero point defaults to 0.
pub const LANECAST_I8: lanecast_dtype = 20;
/// `uint8_t`, as a sample or as a code. Its zero point defaults to 128.
pub const LANECAST_U8: lanecast_dtype = 21;
/// `int16_t`, as a sample.
pub const LANECAST_I16: lanecast_dtype = 22;
/// `uint16_t`, as a sample.
pub const LANECAST_U16: lanecast_dtype = 23;
/// A signed sample of three bytes.
pub const LANECAST_I24: lanecast_dtype = 24;
/// `int32_t`, as a sample.
pub const LANECAST_I32: lanecast_dtype = 25;
/// `uint32_t`, as a sample.
pub const LANECAST_U32: lanecast_dtype = 26;
/// An unsigned sample of three bytes.
pub const LANECAST_U24: lanecast_dtype = 27;

/// A rounding direction.
pub type lanecast_rounding = u32;
/// Rounds to the nearest value, and ties to even.
pub const LANECAST_ROUNDING_NEAREST_EVEN: lanecast_rounding = 0;
/// Truncation.
pub const LANECAST_ROUNDING_TOWARD_ZERO: lanecast_rounding = 1;
/// Upward.
pub const LANECAST_ROUNDING_TOWARD_POSITIVE: lanecast_rounding = 2;
/// Downward.
pub const LANECAST_ROUNDING_TOWARD_NEGATIVE: lanecast_rounding = 3;

/// Chooses the bits of the NaNs that come out.
pub type lanecast_nan = u32;
/// NaNs keep their sign and their payload.
pub const LANECAST_NAN_PROPAGATE: lanecast_nan = 0;
/// The positive quiet one with no payload.
pub const LANECAST_NAN_CANONICAL: lanecast_nan = 1;
/// Paddle's on the CPU.
pub const LANECAST_NAN_PADDLE: lanecast_nan = 2;
/// ONNX Runtime's on the CPU.
pub const LANECAST_NAN_ONNX_RUNTIME: lanecast_nan = 3;
/// Eigen's.
pub const LANECAST_NAN_EIGEN: lanecast_nan = 4;
/// CUDA's.
pub const LANECAST_NAN_CUDA: lanecast_nan = 5;

/// A byte order.
pub type lanecast_endian = u32;
/// The byte order of this CPU.
pub const LANECAST_ENDIAN_NATIVE: lanecast_endian = 0;
/// The most significant byte first.
pub const LANECAST_ENDIAN_BIG: lanecast_endian = 1;
/// The least significant byte first.
pub const LANECAST_ENDIAN_LITTLE: lanecast_endian = 2;

/// Options that are all zero are the defaults. Start with `= {0}` in C, or `{}` in C++.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct lanecast_options {
    /// A `LANECAST_ROUNDING_` value.
    pub rounding: lanecast_rounding,
    /// If not 0, overflows and infinities become the largest finite value, where values can round.
    pub saturate: u32,
    /// A `LANECAST_NAN_` value.
    pub nan: lanecast_nan,
    /// A `LANECAST_ENDIAN_` value, for the source.
    pub src_endian: lanecast_endian,
    /// A `LANECAST_ENDIAN_` value, for the destination.
    pub dst_endian: lanecast_endian,
    /// If not 0, they become NaNs in a type that has no infinity, where by default they saturate.
    /// `saturate` must then be 0.
    pub ieee_overflow: u32,
    /// The caller must set this space to zero.
    pub reserved: [u32; 10],
}

/// How many values a conversion could not keep as they were.
#[repr(C)]
pub struct lanecast_report {
    /// Inputs that were NaN.
    pub nan: u64,
    /// Finite inputs that, once rounded, exceed the target's largest value.
    pub overflowed: u64,
    /// Non-zero inputs that became zero.
    pub underflowed: u64,
    /// Inputs other than NaNs whose value changed, the overflowed and underflowed ones included.
    pub inexact: u64,
    /// The library sets this space to zero.
    pub reserved: [u64; 4],
}

/// Comparing with zeros would call `memcmp`, which is a fifth of a short call.
pub(crate) fn is_zero(reserved: &[u32]) -> bool {
    reserved.iter().fold(0, |all, word| all | word) == 0
}

pub(crate) fn message(status: lanecast_status) -> &'static CStr {
    match status {
        LANECAST_OK => c"no error",
        LANECAST_ERROR_NULL => c"a pointer that is needed is null",
        LANECAST_ERROR_OVERLAP => c"memory that is written must not overlap other memory of the call",
        LANECAST_ERROR_SIZE => c"the size of so many values overflows",
        LANECAST_ERROR_DTYPE => c"a type is unknown, or is not one that the function takes there",
        LANECAST_ERROR_OPTION => c"unknown rounding, NaN policy, byte order, scale rule or operation",
        LANECAST_ERROR_RESERVED => c"the reserved space of a struct is not zero",
        LANECAST_ERROR_WIDTH => c"the element width is 0; it must be 1 or more",
        LANECAST_ERROR_INTERNAL => c"a bug in lanecast",
        LANECAST_ERROR_BACKEND => c"no backend of that name runs on this CPU",
        LANECAST_ERROR_STRIDE => c"the stride of the destination is less than the length of its rows",
        LANECAST_ERROR_BLOCK => c"a block is empty, or a block or a row of 4-bit codes has an odd width",
        LANECAST_ERROR_RANGE => c"the values lie outside the tensor, or split a byte of codes",
        LANECAST_ERROR_SPLIT_BLOCK => c"the values to quantise split a block, or a row of tall blocks",
        LANECAST_ERROR_ZEROS => c"there are zero points, but the codes are no integers",
        LANECAST_ERROR_SEARCH => c"the search needs the values, integer or FP4 codes, and blocks of one row and at most 256 values",
        LANECAST_ERROR_VALUE => c"a value is a NaN, or too large for this type of block",
        LANECAST_ERROR_IMPORTANCE => c"an importance is negative or not finite, or they do not fit the rows",
        LANECAST_ERROR_GLOBAL_SCALE => c"the global scale must be positive and finite",
        _ => c"unknown status",
    }
}

/// The sizes of all slices are computed here, so an error about one is a bug.
pub(crate) fn status(error: Error) -> lanecast_status {
    match error.kind() {
        ErrorKind::TooManyValues => LANECAST_ERROR_SIZE,
        ErrorKind::TableIsReadOnly | ErrorKind::BlockTypeIsReadOnly => LANECAST_ERROR_DTYPE,
        ErrorKind::OverlappingRows { .. } => LANECAST_ERROR_STRIDE,
        ErrorKind::EmptyBlock { .. } | ErrorKind::OddWidth { .. } => LANECAST_ERROR_BLOCK,
        ErrorKind::UnusablePart { .. } => LANECAST_ERROR_RANGE,
        ErrorKind::SplitBlock { .. } | ErrorKind::PartialBlock { .. } => LANECAST_ERROR_SPLIT_BLOCK,
        ErrorKind::ZeroPointCountMismatch { .. } => LANECAST_ERROR_ZEROS,
        ErrorKind::CannotSearch => LANECAST_ERROR_SEARCH,
        ErrorKind::UnusableGlobalScale => LANECAST_ERROR_GLOBAL_SCALE,
        ErrorKind::UnreachableValue { .. } => LANECAST_ERROR_VALUE,
        ErrorKind::ImportanceCountMismatch { .. } | ErrorKind::UnusableImportance { .. } => {
            LANECAST_ERROR_IMPORTANCE
        }
        _ => LANECAST_ERROR_INTERNAL,
    }
}

impl From<Report> for lanecast_report {
    fn from(Report { nan, overflowed, underflowed, inexact, .. }: Report) -> Self {
        let [nan, overflowed, underflowed, inexact] =
            [nan, overflowed, underflowed, inexact].map(|count| count as u64);
        Self { nan, overflowed, underflowed, inexact, reserved: [0; _] }
    }
}

pub(crate) fn format(float: lanecast_dtype, endian: Endian) -> Result<Format, lanecast_status> {
    Ok(Format::new(dtype(float)?, endian))
}

pub(crate) fn dtype(dtype: lanecast_dtype) -> Result<Dtype, lanecast_status> {
    Ok(match dtype {
        LANECAST_F64 => Dtype::F64,
        LANECAST_F32 => Dtype::F32,
        LANECAST_F16 => Dtype::F16,
        LANECAST_BF16 => Dtype::Bf16,
        LANECAST_F8E4M3 => Dtype::F8E4M3,
        LANECAST_F8E5M2 => Dtype::F8E5M2,
        LANECAST_F8E4M3FNUZ => Dtype::F8E4M3Fnuz,
        LANECAST_F8E5M2FNUZ => Dtype::F8E5M2Fnuz,
        _ => return Err(LANECAST_ERROR_DTYPE),
    })
}

pub(crate) fn endian(endian: lanecast_endian) -> Result<Endian, lanecast_status> {
    Ok(match endian {
        LANECAST_ENDIAN_NATIVE => Endian::NATIVE,
        LANECAST_ENDIAN_BIG => Endian::Big,
        LANECAST_ENDIAN_LITTLE => Endian::Little,
        _ => return Err(LANECAST_ERROR_OPTION),
    })
}

/// The converter has the default backend.
pub(crate) fn converter(options: &lanecast_options) -> Result<Converter, lanecast_status> {
    if !is_zero(&options.reserved) {
        return Err(LANECAST_ERROR_RESERVED);
    }
    let rounding = match options.rounding {
        LANECAST_ROUNDING_NEAREST_EVEN => Rounding::NearestEven,
        LANECAST_ROUNDING_TOWARD_ZERO => Rounding::TowardZero,
        LANECAST_ROUNDING_TOWARD_POSITIVE => Rounding::TowardPositive,
        LANECAST_ROUNDING_TOWARD_NEGATIVE => Rounding::TowardNegative,
        _ => return Err(LANECAST_ERROR_OPTION),
    };
    let nan = match options.nan {
        LANECAST_NAN_PROPAGATE => NanPolicy::PROPAGATE,
        LANECAST_NAN_CANONICAL => NanPolicy::CANONICAL,
        LANECAST_NAN_PADDLE => NanPolicy::PADDLE,
        LANECAST_NAN_ONNX_RUNTIME => NanPolicy::ONNX_RUNTIME,
        LANECAST_NAN_EIGEN => NanPolicy::EIGEN,
        LANECAST_NAN_CUDA => NanPolicy::CUDA,
        _ => return Err(LANECAST_ERROR_OPTION),
    };
    let overflow = match (options.saturate, options.ieee_overflow) {
        (0, 0) => Overflow::Auto,
        (0, _) => Overflow::Ieee,
        (_, 0) => Overflow::Saturate,
        _ => return Err(LANECAST_ERROR_OPTION),
    };
    Ok(Converter::new().with_rounding(rounding).with_overflow(overflow).with_nan(nan))
}
