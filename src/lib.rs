//! Fast, bit-exact conversions of whole slices between `f64`, `f32`, [`F16`], [`Bf16`] and 8-bit
//! floats such as [`F8E4M3`], scaled [`Blocks`] of FP8, FP4 and integers, and byte swaps.
//!
//! The best SIMD [`Backend`] for the CPU is picked at run time, and every backend gives the same
//! bits as the scalar reference. Values are rounded once, subnormals are kept, and a NaN stays a
//! NaN. No input makes a function panic, and none allocates but those named `_to_vec`, `Passes`
//! and rayon.
//!
//! ```
//! use lanecast::{Bf16, Endian, F16};
//!
//! let weights = [0.1f32, -2.5, 3e38];
//! let mut narrowed = [Bf16::ZERO; 3];
//! lanecast::convert(&weights, &mut narrowed)?;
//! assert_eq!(narrowed[1].to_f32(), -2.5);
//!
//! // Big-endian f32 bytes to f16, in one pass.
//! let mut halves = [F16::ZERO; 1];
//! lanecast::decode::<f32, F16>(&[0x3F, 0x80, 0, 0], Endian::Big, &mut halves)?;
//! assert_eq!(halves, [F16::ONE]);
//! # Ok::<(), lanecast::Error>(())
//! ```
//!
//! The functions here use the default options. A [`Converter`] adds rounding directions,
//! saturation, the NaNs of other frameworks, counts of what was lost, in-place work and threads.
//!
//! # Features
//!
//! | Feature | Default | Gives |
//! | --- | --- | --- |
//! | `std` | yes | CPU detection at run time, readers and writers; implies `alloc` |
//! | `simd` | yes | the vector backends; without `std`, chosen from the compile-time target features |
//! | `alloc` | by `std` | `convert_to_vec`, `decode_to_vec`, `Passes` |
//! | `force-scalar` | | the scalar backend alone, even if another crate turns `simd` on |
//! | `half` | | slices of `half::f16` and `half::bf16` as elements, and `From` both ways |
//! | `bytemuck`, `zerocopy` | | their traits for the number types |
//! | `serde` | | its traits, which store the bits, and `serde_number` |
//! | `num-traits` | | its traits for [`F16`] and [`Bf16`], `Float` among them |
//! | `rand_distr` | | the distributions of rand 0.9 and rand_distr 0.5, for [`F16`] and [`Bf16`]; implies `alloc` |
//! | `rayon` | | `Converter::with_parallel` and `Threads`; implies `std` |
//! | `ggml` | | the module `ggml`, which reads and writes the blocks of llama.cpp and GGUF |
//! | `checkpoint` | | the module `checkpoint`, which reads models; implies `std` and `ggml` |
//! | `cli` | | the `lanecast` command; implies `checkpoint` |
//! | `full` | | all of these but `force-scalar` |
//!
//! With `default-features = false` the crate is `no_std`, scalar, and has no dependency.
#![cfg_attr(not(feature = "checkpoint"), no_std)]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(not(feature = "std"), allow(rustdoc::broken_intra_doc_links))]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[macro_use]
mod macros;

#[cfg(vector)]
mod arch;
#[cfg(feature = "checkpoint")]
pub mod checkpoint;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod converter;
mod dispatch;
#[cfg(feature = "ggml")]
pub mod ggml;
#[cfg(vector)]
mod kernel;
mod messages;
mod number;
mod reference;
#[cfg(feature = "serde")]
pub mod serde_number;
#[cfg(feature = "rayon")]
mod threads;
mod tuning;
mod types;
mod value;

pub use converter::Converter;
#[cfg(feature = "alloc")]
pub use converter::blocks::passes::Passes;
pub use converter::sample_coding::SampleCoding;
pub use dispatch::backend::Backend;
pub use number::ParseFloatError;
#[cfg(feature = "rayon")]
pub use threads::{Team, Threads};
#[cfg(feature = "__tuning")]
#[doc(hidden)]
pub use tuning::{CpuModel, Tuning};
pub use types::block_encoding::{BlockEncoding, Code, GlobalScale, Quantized, ScaleType};
pub use types::blocks::{BlockCode, BlockScale, Blocks};
pub use types::dtype::{Dtype, Endian, Format};
pub use types::element::{CastTo, Element, Float, Integer, Plain};
pub use types::error::{Error, ErrorKind};
pub use types::numbers::{Bf16, E8M0, F4x2, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};
pub use types::options::{NanPolicy, Overflow, Rounding, ScaleRule};
pub use types::piece::Piece;
pub use types::report::Report;
pub use types::sample::{Arithmetic, I24, Sample, SampleType, U24};
pub use types::view::OutputByte;
pub use value::{bit_cast, store_swapped};

/// Converts each value of `src` into the same place in `dst`.
///
/// ```
/// use lanecast::F16;
///
/// let mut halves = [F16::ZERO; 2];
/// lanecast::convert(&[1f32, 1e6], &mut halves)?;
/// assert_eq!(halves, [F16::ONE, F16::INFINITY]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If the lengths differ.
#[inline]
#[doc(alias(
    "convert_from_f32_slice",
    "convert_to_f32_slice",
    "convert_from_f64_slice",
    "convert_to_f64_slice"
))]
pub fn convert<S: Float, D: Float>(src: &[S], dst: &mut [D]) -> Result<(), Error> {
    Converter::new().convert(src, dst)
}

/// Converts a matrix and transposes it in the same pass, with the bits that [`convert`] gives.
///
/// `shape` is the source's rows and columns. Both slices hold one row after another. It takes about
/// 40 KiB of stack, or 5 KiB without the feature `simd`.
///
/// ```
/// use lanecast::Bf16;
///
/// let mut columns = [Bf16::ZERO; 6];
/// lanecast::convert_transposed(&[1f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3], &mut columns)?;
/// assert_eq!(columns.map(Bf16::to_f32), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If either slice is not the size of the matrix.
#[inline]
pub fn convert_transposed<S: Float, D: Float>(
    src: &[S],
    shape: [usize; 2],
    dst: &mut [D],
) -> Result<(), Error> {
    Converter::new().convert_transposed(src, shape, dst)
}

/// Converts into a new vector, which is not zeroed first.
///
/// ```
/// let singles: Vec<f32> = lanecast::convert_to_vec(&[lanecast::Bf16::NEG_ONE]);
/// assert_eq!(singles, [-1.0]);
/// ```
///
/// # Panics
/// If the vector cannot be allocated.
#[cfg(feature = "alloc")]
#[inline]
#[doc(alias("to_f32_vec", "to_f64_vec", "from_f32_slice", "from_f64_slice"))]
pub fn convert_to_vec<S: Float, D: Float>(src: &[S]) -> alloc::vec::Vec<D> {
    Converter::new().convert_to_vec(src)
}

/// Copies `src` to `dst` with the bytes of each element reversed.
///
/// ```
/// let mut swapped = [0u32];
/// lanecast::swap_bytes(&[0x1122_3344], &mut swapped)?;
/// assert_eq!(swapped, [0x4433_2211]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If the lengths differ.
#[inline]
pub fn swap_bytes<T: Element>(src: &[T], dst: &mut [T]) -> Result<(), Error> {
    Converter::new().swap_bytes(src, dst)
}

/// Reverses the bytes of each element.
///
/// Flatten complex numbers first, so that each component is swapped by itself:
///
/// ```
/// let mut complex: [[f32; 2]; 1] = [[1.0, -2.0]];
/// lanecast::swap_bytes_in_place(complex.as_flattened_mut());
/// assert_eq!(complex[0].map(f32::to_bits), [0x0000_803F, 0x0000_00C0]);
/// ```
#[inline]
#[doc(alias("from_slice_u16", "from_slice_u32", "from_slice_u64", "from_slice_i16"))]
#[doc(alias("from_slice_i32", "from_slice_i64", "from_slice_f32", "from_slice_f64"))]
pub fn swap_bytes_in_place<T: Element>(data: &mut [T]) {
    Converter::new().swap_bytes_in_place(data);
}

/// Reverses each group of `width` bytes, at any alignment. Widths up to 16 use SIMD, and
/// width 1 does nothing.
///
/// ```
/// let mut samples_24_bit = [1, 2, 3, 4, 5, 6];
/// lanecast::swap_raw_in_place(&mut samples_24_bit, 3)?;
/// assert_eq!(samples_24_bit, [3, 2, 1, 6, 5, 4]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If `width` is 0, or `bytes` is not a whole number of elements.
#[inline]
pub fn swap_raw_in_place(bytes: &mut [u8], width: usize) -> Result<(), Error> {
    Converter::new().swap_raw_in_place(bytes, width)
}

/// Copies `src` to `dst` with each group of `width` bytes reversed, at any alignment.
///
/// ```
/// let mut swapped = [0u8; 6];
/// lanecast::swap_raw(&[1, 2, 3, 4, 5, 6], &mut swapped, 3)?;
/// assert_eq!(swapped, [3, 2, 1, 6, 5, 4]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If `width` is 0, `src` is not a whole number of elements, or the lengths differ.
#[inline]
pub fn swap_raw(src: &[u8], dst: &mut [impl OutputByte], width: usize) -> Result<(), Error> {
    Converter::new().swap_raw(src, dst, width)
}

/// Copies records from `src` to `dst` with the bytes of each field reversed, at any alignment.
///
/// `widths` has the bytes of each field of one record. Give a 1 for each byte of text or of padding.
/// It uses SIMD unless a field is wider than 16 bytes.
///
/// ```
/// // Two records of a u32, a flag and a u16.
/// let mut swapped = [0u8; 14];
/// lanecast::swap_fields(b"abcd-efghij+kl", &mut swapped, &[4, 1, 2])?;
/// assert_eq!(&swapped, b"dcba-fejihg+lk");
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If there is no field, a width is 0, `src` is not a whole number of records, or the lengths differ.
#[inline]
pub fn swap_fields(src: &[u8], dst: &mut [impl OutputByte], widths: &[usize]) -> Result<(), Error> {
    Converter::new().swap_fields(src, dst, widths)
}

/// As [`swap_fields`], within one slice.
///
/// ```
/// let mut header = [0, 0, 1, 0, 0, 7];
/// lanecast::swap_fields_in_place(&mut header, &[4, 2])?;
/// assert_eq!(header, [0, 1, 0, 0, 7, 0]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If there is no field, a width is 0, or `bytes` is not a whole number of records.
#[inline]
pub fn swap_fields_in_place(bytes: &mut [u8], widths: &[usize]) -> Result<(), Error> {
    Converter::new().swap_fields_in_place(bytes, widths)
}

/// Reads values of type `S` in byte order `order` from `bytes`, at any alignment, and converts
/// them into `dst` in the same pass. An integer type is read as itself.
///
/// ```
/// use lanecast::{Endian, F16};
///
/// let mut singles = [0f32; 2];
/// lanecast::decode::<F16, f32>(&[0x3C, 0x00, 0xC1, 0x00], Endian::Big, &mut singles)?;
/// assert_eq!(singles, [1.0, -2.5]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If `bytes` does not hold exactly one `S` for each element of `dst`.
#[inline]
#[doc(alias("read_u16_into", "read_u32_into", "read_u64_into", "read_i16_into"))]
#[doc(alias("read_i32_into", "read_i64_into", "read_f32_into", "read_f64_into"))]
pub fn decode<S: CastTo<D>, D>(bytes: &[u8], order: Endian, dst: &mut [D]) -> Result<(), Error> {
    Converter::new().decode::<S, D>(bytes, order, dst)
}

/// Converts `src` to type `D` and writes the results in byte order `order` to `bytes`, at any
/// alignment, in the same pass. An integer type is written as itself.
///
/// ```
/// use lanecast::{Bf16, Endian};
///
/// let mut bytes = [0; 4];
/// lanecast::encode::<f32, Bf16>(&[1.0, -2.5], Endian::Big, &mut bytes)?;
/// assert_eq!(bytes, [0x3F, 0x80, 0xC0, 0x20]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If `bytes` does not hold exactly one `D` for each element of `src`.
#[inline]
#[doc(alias("write_u16_into", "write_u32_into", "write_u64_into", "write_i16_into"))]
#[doc(alias("write_i32_into", "write_i64_into", "write_f32_into", "write_f64_into"))]
pub fn encode<S: CastTo<D>, D>(src: &[S], order: Endian, bytes: &mut [u8]) -> Result<(), Error> {
    Converter::new().encode::<S, D>(src, order, bytes)
}

/// As [`decode`], into a new vector.
///
/// ```
/// let words = lanecast::decode_to_vec::<u16, _>(&[0, 1, 1, 0], lanecast::Endian::Big)?;
/// assert_eq!(words, [1, 256]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If `bytes` is not a whole number of `S`.
///
/// # Panics
/// If the vector cannot be allocated.
#[cfg(feature = "alloc")]
#[inline]
pub fn decode_to_vec<S: CastTo<D>, D>(
    bytes: &[u8],
    order: Endian,
) -> Result<alloc::vec::Vec<D>, Error> {
    Converter::new().decode_to_vec::<S, D>(bytes, order)
}

/// As [`decode`], from a reader. It takes exactly one `S` for each element of `dst`, through at most
/// 8 KiB of stack. Pass `&mut reader` to go on reading afterwards.
///
/// ```
/// use lanecast::{Endian, F16};
///
/// let (mut file, mut singles) = (&[0x3C, 0x00, 0xC1, 0x00, 7][..], [0f32; 2]);
/// lanecast::decode_from::<F16, f32>(&mut file, Endian::Big, &mut singles)?;
/// assert_eq!((singles, file), ([1.0, -2.5], &[7][..]));
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
/// The reader's, or `UnexpectedEof` if it ends early. `dst` may then hold anything.
#[cfg(feature = "std")]
#[inline]
#[doc(alias("ReadBytesExt", "read_f32_into", "read_f64_into"))]
pub fn decode_from<S: CastTo<D>, D>(
    reader: impl std::io::Read,
    order: Endian,
    dst: &mut [D],
) -> std::io::Result<()> {
    Converter::new().decode_from::<S, D>(reader, order, dst)
}

/// As [`encode`], to a writer, through at most 8 KiB of stack. It does not flush.
///
/// ```
/// let mut file = Vec::new();
/// lanecast::encode_to::<f32, lanecast::Bf16>(&[1.0, -2.5], lanecast::Endian::Big, &mut file)?;
/// assert_eq!(file, [0x3F, 0x80, 0xC0, 0x20]);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
/// The writer's. Some of the bytes may have been written.
#[cfg(feature = "std")]
#[inline]
#[doc(alias("WriteBytesExt"))]
pub fn encode_to<S: CastTo<D>, D>(
    src: &[S],
    order: Endian,
    writer: impl std::io::Write,
) -> std::io::Result<()> {
    Converter::new().encode_to::<S, D>(src, order, writer)
}

/// Reads integers of type `S` in byte order `order` from `bytes`, at any alignment, and writes
/// `sample as D * scale + offset` for each.
///
/// Every backend gives the bits of that expression: each step rounds to nearest even, and none is
/// fused. A result that is a NaN is the positive quiet one with no payload. On a CPU that is set to
/// flush subnormals, a subnormal scale, offset, product or result is zero, as it is in that expression.
///
/// An `f32` cannot hold every 32-bit sample, so those are computed in `f64` and then rounded once to `D`.
/// Small values thus survive an offset such as FITS's 2^31.
///
/// ```
/// let mut sound = [0f32; 2];
/// lanecast::decode_samples::<i16, f32>(&[0x40, 0, 0x80, 0], lanecast::Endian::Big, 1.0 / 32768.0, 0.0, &mut sound)?;
/// assert_eq!(sound, [0.5, -1.0]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If `bytes` does not hold exactly one `S` for each element of `dst`.
#[inline]
#[doc(alias("read_i24"))]
pub fn decode_samples<S: Sample, D: Arithmetic>(
    bytes: &[u8],
    order: Endian,
    scale: D,
    offset: D,
    dst: &mut [D],
) -> Result<(), Error> {
    Converter::new().decode_samples::<S, D>(bytes, order, scale, offset, dst)
}

/// The inverse of [`decode_samples`]: writes `(x - offset) / scale` for each value as an integer of
/// type `D`, in byte order `order`, at any alignment.
///
/// The expression is computed in `S`, or in `f64` for 32-bit samples. Its result is rounded to the nearest
/// integer with ties to even, and clamped to the range of `D`. A NaN gives 0. Every backend gives the same bits. On a CPU that is
/// set to flush subnormals, a subnormal value, scale, offset or difference is zero.
///
/// ```
/// let mut bytes = [0; 6];
/// lanecast::encode_samples::<f32, i16>(&[0.5, 1.0, -7.0], lanecast::Endian::Big, 1.0 / 32768.0, 0.0, &mut bytes)?;
/// assert_eq!(bytes, [0x40, 0, 0x7F, 0xFF, 0x80, 0]);
/// # Ok::<(), lanecast::Error>(())
/// ```
///
/// # Errors
/// If `bytes` does not hold exactly one `D` for each element of `src`.
#[inline]
#[doc(alias("write_i24"))]
pub fn encode_samples<S: Arithmetic, D: Sample>(
    src: &[S],
    order: Endian,
    scale: S,
    offset: S,
    bytes: &mut [u8],
) -> Result<(), Error> {
    Converter::new().encode_samples::<S, D>(src, order, scale, offset, bytes)
}

#[cfg(all(doctest, feature = "alloc"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/embedded.md")]
#[doc = include_str!("../docs/migrating.md")]
#[doc = include_str!("../docs/numerics.md")]
struct ExamplesInTheManual;
