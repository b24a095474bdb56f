//! Integer samples, and the floats that they are scaled in.
#![expect(private_bounds, reason = "private supertraits seal these traits and hide their members")]

use core::ops::{Add, Div, Mul, Sub};

use super::element::Float;
use super::view::{self, Sink};

/// The integers that [`decode_samples`](crate::decode_samples) reads and
/// [`encode_samples`](crate::encode_samples) writes: `i8`, `u8`, `i16`, `u16`, [`I24`], [`U24`], `i32`
/// and `u32`. Sealed.
///
/// ```
/// fn first<S: lanecast::Sample>(bytes: &[u8]) -> Result<f64, lanecast::Error> {
///     let mut value = [0.0];
///     lanecast::decode_samples::<S, f64>(bytes, lanecast::Endian::Big, 1.0, 0.0, &mut value)?;
///     Ok(value[0])
/// }
/// assert_eq!((first::<u8>(&[0xFF]), first::<i8>(&[0xFF])), (Ok(255.0), Ok(-1.0)));
/// ```
pub trait Sample: 'static + Stored {}

/// The floats that [samples](Sample) are scaled in: `f32` and `f64`. Sealed.
///
/// ```
/// fn gain<D: lanecast::Arithmetic>(bytes: &[u8], by: D, zero: D, dst: &mut [D]) {
///     lanecast::decode_samples::<i8, D>(bytes, lanecast::Endian::NATIVE, by, zero, dst).unwrap();
/// }
/// let mut louder = [0f32];
/// gain(&[3], 2.0, 0.0, &mut louder);
/// assert_eq!(louder, [6.0]);
/// ```
pub trait Arithmetic: Float + Primitive {}

/// Names the signed [`Sample`] of three bytes. It has no values.
///
/// ```
/// let mut value = [0f32];
/// lanecast::decode_samples::<lanecast::I24, f32>(&[0x80, 0, 0], lanecast::Endian::Big, 1.0, 0.0, &mut value)?;
/// assert_eq!(value, [-8_388_608.0]);
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum I24 {}

/// Names the unsigned [`Sample`] of three bytes. It has no values.
///
/// ```
/// let mut value = [0f32];
/// lanecast::decode_samples::<lanecast::U24, f32>(&[0x80, 0, 0], lanecast::Endian::Big, 1.0, 0.0, &mut value)?;
/// assert_eq!(value, [8_388_608.0]);
/// # Ok::<(), lanecast::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum U24 {}

/// A [`Sample`] that is chosen at run time, for a [`SampleCoding`](crate::SampleCoding).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named after its type")]
pub enum SampleType {
    I8,
    U8,
    I16,
    U16,
    I24,
    U24,
    I32,
    U32,
}

impl SampleType {
    /// The bytes in one sample.
    ///
    /// ```
    /// assert_eq!(lanecast::SampleType::I24.size(), 3);
    /// ```
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I24 | Self::U24 => 3,
            Self::I32 | Self::U32 => 4,
        }
    }
}

pub(crate) trait Stored {
    const SAMPLE_TYPE: SampleType;
    const SAMPLE_BYTES: usize = Self::SAMPLE_TYPE.size();
    /// What values of `F` are computed in. It holds every sample exactly.
    type Working<F: Arithmetic>: Arithmetic;

    /// Writes `change` of each sample.
    fn map_samples<D: Arithmetic>(
        src: &[u8],
        big_endian: bool,
        wide_vectors: bool,
        dst: &mut [Sink],
        change: impl Fn(Self::Working<D>) -> D,
    );

    /// Writes the sample that is nearest to `change` of each `S`.
    fn map_to_samples<S: Arithmetic>(
        src: &[u8],
        big_endian: bool,
        dst: &mut [Sink],
        change: impl Fn(S) -> Self::Working<S>,
    );
}

pub(crate) trait Primitive:
    Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Sized
{
    fn nearest_to_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
    fn nearest_to_i32(integer: i32) -> Self;
    fn nearest_to_u32(integer: u32) -> Self;
    /// The low bits of the nearest integer within the limits, with ties to even. A NaN gives 0.
    fn nearest_integer(self, least: i64, greatest: i64) -> u32;
}

macro_rules! samples {
    ($($type:ident $variant:ident $nearest:ident $working:ident),*) => {$(
        impl Stored for $type {
            const SAMPLE_TYPE: SampleType = SampleType::$variant;
            type Working<F: Arithmetic> = $working;

            #[inline(always)]
            fn map_samples<D: Arithmetic>(src: &[u8], big_endian: bool, _: bool, dst: &mut [Sink], change: impl Fn(Self::Working<D>) -> D) {
                let native = |stored| if big_endian { Self::from_be(stored) } else { Self::from_le(stored) };
                view::map(src, dst, |stored| change(Primitive::$nearest(native(stored).into())));
            }

            #[inline(always)]
            fn map_to_samples<S: Arithmetic>(src: &[u8], big_endian: bool, dst: &mut [Sink], change: impl Fn(S) -> Self::Working<S>) {
                view::map(src, dst, #[inline(always)] |value| {
                    let sample = change(value).nearest_integer(Self::MIN.into(), Self::MAX.into()) as Self;
                    if big_endian { sample.to_be() } else { sample.to_le() }
                });
            }
        }
        impl Sample for $type {}
    )*};
}
samples!(
    i8 I8 nearest_to_i32 F, u8 U8 nearest_to_i32 F, i16 I16 nearest_to_i32 F, u16 U16 nearest_to_i32 F,
    i32 I32 nearest_to_i32 f64, u32 U32 nearest_to_u32 f64
);

trait ThreeBytes {
    const IS_SIGNED: bool;
    const LEAST: i64 = if Self::IS_SIGNED { -(1 << 23) } else { 0 };
}

impl ThreeBytes for I24 {
    const IS_SIGNED: bool = true;
}

impl ThreeBytes for U24 {
    const IS_SIGNED: bool = false;
}

impl<T: ThreeBytes> Stored for T {
    const SAMPLE_TYPE: SampleType = if T::IS_SIGNED { SampleType::I24 } else { SampleType::U24 };
    type Working<F: Arithmetic> = F;

    /// The compiler makes one shuffle for each wide vector out of a block of bytes. For narrow vectors
    /// it does far better with four samples as three words.
    #[inline(always)]
    fn map_samples<D: Arithmetic>(
        src: &[u8],
        big_endian: bool,
        wide_vectors: bool,
        dst: &mut [Sink],
        change: impl Fn(Self::Working<D>) -> D,
    ) {
        const BLOCK: usize = 32;
        let from_top = |top: u32| {
            change(D::nearest_to_i32(if T::IS_SIGNED {
                top.cast_signed() >> 8
            } else {
                (top >> 8).cast_signed()
            }))
        };
        // The lowest byte is dropped. A copy there keeps this a pure shuffle.
        let widen = |[a, b, c]: [u8; 3]| if big_endian { [c, c, b, a] } else { [a, a, b, c] };
        let from_bytes = |bytes| from_top(u32::from_le_bytes(bytes));
        let step = if wide_vectors {
            view::map(
                src,
                dst,
                #[inline(always)]
                |block: [[u8; 3]; BLOCK]| {
                    let mut widened = [[0; 4]; BLOCK];
                    for index in 0..BLOCK {
                        widened[index] = widen(block[index]);
                    }
                    let mut values = [D::nearest_to_i32(0); BLOCK];
                    for index in 0..BLOCK {
                        values[index] = from_bytes(widened[index]);
                    }
                    values
                },
            );
            BLOCK
        } else {
            view::map(
                src,
                dst,
                #[inline(always)]
                |[a, b, c]: [u32; 3]| {
                    let [a, b, c, d] = if big_endian {
                        let (a, b, c) = (u32::from_be(a), u32::from_be(b), u32::from_be(c));
                        [a, a << 24 | b >> 8, b << 16 | c >> 16, c << 8]
                    } else {
                        let (a, b, c) = (u32::from_le(a), u32::from_le(b), u32::from_le(c));
                        [a << 8, b << 16 | a >> 16, c << 24 | b >> 8, c]
                    };
                    [from_top(a), from_top(b), from_top(c), from_top(d)]
                },
            );
            4
        };
        let done = src.len() / (3 * step) * step;
        let rest = dst.get_mut(done * size_of::<D>()..).unwrap_or_default();
        view::map(src.get(3 * done..).unwrap_or_default(), rest, |bytes| from_bytes(widen(bytes)));
    }

    /// The compiler vectorises the arithmetic only in a loop of its own, so a block is packed afterwards.
    #[inline(always)]
    fn map_to_samples<S: Arithmetic>(
        src: &[u8],
        big_endian: bool,
        dst: &mut [Sink],
        change: impl Fn(S) -> Self::Working<S>,
    ) {
        const BLOCK: usize = 32;
        let nearest = |value| change(value).nearest_integer(T::LEAST, T::LEAST + (1 << 24) - 1);
        let order = if big_endian { [2, 1, 0] } else { [0, 1, 2] };
        // Four samples are written as 16 bytes, of which the next four write the last ones again.
        let mut done = 0usize;
        for block in view::each::<[S; BLOCK]>(src) {
            let rest = dst.get_mut(done.wrapping_mul(3)..).unwrap_or_default();
            let Some(room) = rest.get_mut(..3 * BLOCK + 4) else { break };
            let mut words = [[0; 4]; BLOCK];
            for index in 0..BLOCK {
                words[index] = nearest(block[index]).to_le_bytes();
            }
            for (group, four) in words.as_chunks::<4>().0.iter().enumerate() {
                let mut bytes = [0; 16];
                for index in 0..16 {
                    bytes[index] = four[index / 3 % 4][order[index % 3]];
                }
                Sink::copy(&bytes, &mut room[12 * group..12 * group + 16]);
            }
            done = done.wrapping_add(BLOCK);
        }
        let rest =
            (src.get(done.wrapping_mul(size_of::<S>())..), dst.get_mut(done.wrapping_mul(3)..));
        view::map(rest.0.unwrap_or_default(), rest.1.unwrap_or_default(), |value| {
            let bytes = nearest(value).to_le_bytes();
            [bytes[order[0]], bytes[order[1]], bytes[order[2]]]
        });
    }
}
impl Sample for I24 {}
impl Sample for U24 {}

/// `f32::clamp` would keep a NaN, and can panic.
#[inline(always)]
fn clamp_or_zero<F: PartialOrd + Default + Copy>(value: F, least: F, greatest: F) -> F {
    let value = if value.partial_cmp(&value).is_none() { F::default() } else { value };
    let value = if value > least { value } else { least };
    if value < greatest { value } else { greatest }
}

// Both types round by adding a number whose last bit weighs 1, which leaves the integer in the low
// bits of the sum. That vectorises on every CPU, and needs no `std`.

impl Primitive for f32 {
    #[inline(always)]
    fn nearest_to_f64(value: f64) -> Self {
        value as Self
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }

    #[inline(always)]
    fn nearest_to_i32(integer: i32) -> Self {
        integer as Self
    }

    #[inline(always)]
    fn nearest_to_u32(integer: u32) -> Self {
        integer as Self
    }

    #[inline(always)]
    fn nearest_integer(self, least: i64, greatest: i64) -> u32 {
        const WHOLE: f32 = (1 << 23) as f32;
        if greatest >= 1 << 23 {
            // Such limits are not exact as f32.
            return f64::from(self).nearest_integer(least, greatest);
        }
        let value = clamp_or_zero(self, least as f32, greatest as f32);
        if greatest < 1 << 22 {
            return (value + 1.5 * WHOLE).to_bits().wrapping_sub((1.5 * WHOLE).to_bits());
        }
        let magnitude = (value.abs() + WHOLE).to_bits().wrapping_sub(WHOLE.to_bits());
        if value.is_sign_negative() { magnitude.wrapping_neg() } else { magnitude }
    }
}
impl Arithmetic for f32 {}

impl Primitive for f64 {
    #[inline(always)]
    fn nearest_to_f64(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }

    #[inline(always)]
    fn nearest_to_i32(integer: i32) -> Self {
        integer.into()
    }

    #[inline(always)]
    fn nearest_to_u32(integer: u32) -> Self {
        integer.into()
    }

    #[inline(always)]
    fn nearest_integer(self, least: i64, greatest: i64) -> u32 {
        const WHOLE: f64 = (1u64 << 52) as f64;
        (clamp_or_zero(self, least as f64, greatest as f64) + 1.5 * WHOLE).to_bits() as u32
    }
}
impl Arithmetic for f64 {}
