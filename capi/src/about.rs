//! What the library says of itself: its version, its backends, its types and its statuses.

use std::ffi::{CStr, c_char};
use std::ptr;

use crate::backend::{self, AVAILABLE};
use crate::types::*;

/// The `LANECAST_VERSION` of the library that is running, which may be later than the header's.
#[unsafe(no_mangle)]
pub extern "C" fn lanecast_version() -> u32 {
    LANECAST_VERSION
}

/// What a status means. It is never null, and lasts as long as the library is loaded.
#[unsafe(no_mangle)]
pub extern "C" fn lanecast_status_message(status: lanecast_status) -> *const c_char {
    message(status).as_ptr()
}

/// The name of the backend that calls use, such as "avx2". It lasts as long as the library is loaded.
#[unsafe(no_mangle)]
pub extern "C" fn lanecast_backend() -> *const c_char {
    let current = backend::current();
    AVAILABLE.iter().find(|(backend, _)| *backend == current).map_or(c"", |(_, name)| name).as_ptr()
}

/// The name of each backend that this CPU can run, from "scalar" at index 0 to the best one, and then null.
#[unsafe(no_mangle)]
pub extern "C" fn lanecast_available_backend(index: usize) -> *const c_char {
    AVAILABLE.get(index).map_or(ptr::null(), |(_, name)| name.as_ptr())
}

/// Makes later calls on all threads use the backend with this `name`, or the best one if it is null.
/// Only their speed changes, since every backend gives the same bits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanecast_set_backend(name: *const c_char) -> lanecast_status {
    // SAFETY: it points to a string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    if backend::choose(name) { LANECAST_OK } else { LANECAST_ERROR_BACKEND }
}

/// The bytes in a value of this type, or 0 if it is unknown. For two codes in a byte it is 1.
#[unsafe(no_mangle)]
pub extern "C" fn lanecast_dtype_size(dtype: lanecast_dtype) -> usize {
    describe(dtype).map_or(0, |(_, size)| size)
}

/// The name of a type, such as "bf16", or null if it is unknown. It lasts as long as the library is loaded.
#[unsafe(no_mangle)]
pub extern "C" fn lanecast_dtype_name(dtype: lanecast_dtype) -> *const c_char {
    describe(dtype).map_or(ptr::null(), |(name, _)| name.as_ptr())
}

fn describe(dtype: lanecast_dtype) -> Option<(&'static CStr, usize)> {
    Some(match dtype {
        LANECAST_F64 => (c"f64", 8),
        LANECAST_F32 => (c"f32", 4),
        LANECAST_F16 => (c"f16", 2),
        LANECAST_BF16 => (c"bf16", 2),
        LANECAST_F8E4M3 => (c"f8e4m3", 1),
        LANECAST_F8E5M2 => (c"f8e5m2", 1),
        LANECAST_F8E4M3FNUZ => (c"f8e4m3fnuz", 1),
        LANECAST_F8E5M2FNUZ => (c"f8e5m2fnuz", 1),
        LANECAST_E8M0 => (c"e8m0", 1),
        LANECAST_F4X2 => (c"f4x2", 1),
        LANECAST_U4X2 => (c"u4x2", 1),
        LANECAST_TABLE => (c"table", 1),
        LANECAST_I8 => (c"i8", 1),
        LANECAST_U8 => (c"u8", 1),
        LANECAST_I16 => (c"i16", 2),
        LANECAST_U16 => (c"u16", 2),
        LANECAST_I24 => (c"i24", 3),
        LANECAST_U24 => (c"u24", 3),
        LANECAST_I32 => (c"i32", 4),
        LANECAST_U32 => (c"u32", 4),
        _ => return None,
    })
}
