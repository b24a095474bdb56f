//! The C types and their values. None of them may ever change.
//!
//! Enumerations are integers, since C can pass any value for one.
#![expect(non_camel_case_types, reason = "they are the names in C")]

use std::ffi::CStr;

use lanecast::{Converter, Dtype, Endian, NanPolicy, Overflow, Rounding};

/// `LANECAST_OK`, or why a call was refused with nothing written. More may be added.
pub type lanecast_status = u32;
/// Done.
pub const LANECAST_OK: lanecast_status = 0;
/// A pointer is null, and the count is not 0.
pub const LANECAST_ERROR_NULL: lanecast_status = 1;
/// Memory that is written overlaps other memory of the call.
pub const LANECAST_ERROR_OVERLAP: lanecast_status = 2;
/// The values would take more bytes than any object has.
pub const LANECAST_ERROR_SIZE: lanecast_status = 3;
/// A type is none of the `lanecast_dtype` values.
pub const LANECAST_ERROR_DTYPE: lanecast_status = 4;
/// A rounding, a NaN policy or a byte order is unknown.
pub const LANECAST_ERROR_OPTION: lanecast_status = 5;
/// The reserved space of the options is not all zero.
pub const LANECAST_ERROR_RESERVED: lanecast_status = 6;
/// The width of an element is 0.
pub const LANECAST_ERROR_WIDTH: lanecast_status = 7;
/// A bug in lanecast. After this one alone, the destination may have been written.
pub const LANECAST_ERROR_INTERNAL: lanecast_status = 8;

/// A float type.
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

/// A rounding direction.
pub type lanecast_rounding = u32;
/// To nearest, ties to even.
pub const LANECAST_ROUNDING_NEAREST_EVEN: lanecast_rounding = 0;
/// Truncation.
pub const LANECAST_ROUNDING_TOWARD_ZERO: lanecast_rounding = 1;
/// Upward.
pub const LANECAST_ROUNDING_TOWARD_POSITIVE: lanecast_rounding = 2;
/// Downward.
pub const LANECAST_ROUNDING_TOWARD_NEGATIVE: lanecast_rounding = 3;

/// Which NaNs come out.
pub type lanecast_nan = u32;
/// They keep their sign and their payload.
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
/// This CPU's.
pub const LANECAST_ENDIAN_NATIVE: lanecast_endian = 0;
/// The most significant byte first.
pub const LANECAST_ENDIAN_BIG: lanecast_endian = 1;
/// The least significant byte first.
pub const LANECAST_ENDIAN_LITTLE: lanecast_endian = 2;

/// All zero means the defaults. Start with `= {0}` in C, or `{}` in C++.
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
    /// The same for the destination.
    pub dst_endian: lanecast_endian,
    /// It must be zero.
    pub reserved: [u32; 11],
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
    /// It is set to zero.
    pub reserved: [u64; 4],
}

pub(crate) fn message(status: lanecast_status) -> &'static CStr {
    match status {
        LANECAST_OK => c"no error",
        LANECAST_ERROR_NULL => c"a pointer is null, and the count is not 0",
        LANECAST_ERROR_OVERLAP => c"the source, the destination and the report must not overlap",
        LANECAST_ERROR_SIZE => c"the size of so many values overflows",
        LANECAST_ERROR_DTYPE => c"unknown type",
        LANECAST_ERROR_OPTION => c"unknown rounding, NaN policy or byte order in the options",
        LANECAST_ERROR_RESERVED => c"the reserved space of the options is not zero",
        LANECAST_ERROR_WIDTH => c"the element width is 0; it must be 1 or more",
        LANECAST_ERROR_INTERNAL => c"a bug in lanecast",
        _ => c"unknown status",
    }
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

pub(crate) fn converter(options: &lanecast_options) -> Result<Converter, lanecast_status> {
    if options.reserved != [0; _] {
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
    let overflow = if options.saturate == 0 { Overflow::Ieee } else { Overflow::Saturate };
    Ok(Converter::new().with_rounding(rounding).with_overflow(overflow).with_nan(nan))
}
