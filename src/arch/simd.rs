//! What a hand-written backend supplies beside its arithmetic.
#![expect(unsafe_code, reason = "declares raw memory access")]

use super::lanes::Lanes;
use super::token::Token;
use crate::types::options::Rounding;
use crate::types::view;

pub(crate) type Two<L> = [<L as Lanes>::Vector; 2];

/// Memory access, rearrangements and conversion instructions, on a little-endian CPU.
///
/// # Safety
/// `Vector` is nothing but bytes, and any bytes are a valid one.
#[cfg_attr(not(feature = "ggml"), expect(dead_code))]
pub(crate) unsafe trait Simd: Lanes + Token {
    /// `Self` if the backend has these instructions, and else [`Absent`].
    type Masks: Optional<Self> + MaskedAccess<Self>;
    /// `Self` if the backend converts f16 by instructions, and else [`Absent`].
    type F16: Optional<Self> + F16Instructions<Self>;

    /// Narrower vectors that do not lower the clock of any CPU, or `Self`.
    type Lighter: Simd;
    const HAS_LIGHTER: bool =
        size_of::<<Self::Lighter as Lanes>::Vector>() < size_of::<Self::Vector>();
    fn lighter(self) -> Self::Lighter;
    /// Vectors of 16 bytes.
    type Narrowest: Simd;
    fn narrowest(self) -> Self::Narrowest;

    /// # Safety
    /// `from` is readable for a vector.
    #[inline(always)]
    unsafe fn load(self, from: *const u8) -> Self::Vector {
        // SAFETY: the caller's promise, and the implementer's.
        unsafe { from.cast::<Self::Vector>().read_unaligned() }
    }

    /// # Safety
    /// `to` is writable for a vector.
    #[inline(always)]
    unsafe fn store(self, to: *mut u8, vector: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self::Vector>().write_unaligned(vector) }
    }

    /// Stores past the caches, where that can be done.
    ///
    /// # Safety
    /// `to` is writable and aligned for a vector, and this thread calls [`fence`](super::fence) before anything
    /// else uses that memory.
    #[inline(always)]
    unsafe fn stream(self, to: *mut u8, vector: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe { self.store(to, vector) }
    }

    /// As `stream`, where `to` is aligned only for 16 bytes.
    ///
    /// # Safety
    /// Otherwise the same.
    #[inline(always)]
    unsafe fn stream_in_sixteens(self, to: *mut u8, vector: Self::Vector) {
        let (narrowest, from) = (self.narrowest(), (&raw const vector).cast::<u8>());
        const { assert!(size_of::<<Self::Narrowest as Lanes>::Vector>() == 16) };
        for at in (0..size_of::<Self::Vector>() / 16).map(|part| 16 * part) {
            // SAFETY: the caller's promise, and a vector is nothing but bytes.
            unsafe { narrowest.stream(to.add(at), narrowest.load(from.add(at))) }
        }
    }

    /// A hint, which any address may be given to.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}

    fn any(self, mask: Self::Mask) -> bool;
    /// How many words are not zero.
    fn count_nonzero(self, words: Two<Self>) -> u32;
    /// Repeats 16 bytes across a vector.
    fn repeat(self, bytes: [u8; 16]) -> Self::Vector;
    /// Picks bytes by index, within each group of 16.
    fn shuffle(self, bytes: Self::Vector, indices: Self::Vector) -> Self::Vector;

    /// The indices of [`reversal`], for `shuffle`.
    #[inline(always)]
    fn reversal(self, width: usize) -> Self::Vector {
        self.repeat(reversal(width))
    }

    /// Moves each 16-bit element to the high half of a lane whose low half is zero.
    fn spread_halves(self, halves: Self::Vector) -> Two<Self>;
    /// The high and the low 16 bits of every lane, in an order that `order_halves` undoes.
    fn split_halves(self, lanes: Two<Self>) -> Two<Self>;
    /// `split_halves` in the fewest instructions, for a long step. On Skylake those instructions cost more.
    #[inline(always)]
    fn split_halves_briefly(self, lanes: Two<Self>) -> Two<Self> {
        self.split_halves(lanes)
    }
    #[inline(always)]
    fn order_halves(self, halves: Self::Vector) -> Self::Vector {
        halves
    }
    fn xor(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// 1 for each 16-bit element that is not 0, else 0.
    fn nonzero_halves(self, halves: Self::Vector) -> Self::Vector;
    fn count_nonzero_halves(self, halves: Self::Vector) -> u32;
    fn any_negative_half(self, halves: Self::Vector) -> bool;
    /// `(a + b + 1) / 2`, unsigned and with no overflow.
    fn average_halves(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn add_halves(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Signed, as is the next.
    fn min_halves(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn max_halves(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Unsigned, and 0 where `b` is the greater.
    fn saturating_sub_halves(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    fn add_bytes(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Unsigned.
    fn min_bytes(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn any_negative_byte(self, bytes: Self::Vector) -> bool;
    fn count_negative_bytes(self, bytes: Self::Vector) -> u32;

    // Vectors beyond 128 bits interleave and pack each 128 by themselves. One shuffle of the bytes,
    // before or after, makes up for that. `width` is the other side's bytes for each value: 2 or 4.

    #[inline(always)]
    fn before_interleaving(self, bytes: Self::Vector, _width: usize) -> Self::Vector {
        bytes
    }
    /// Elements of 1, 2, 4 or 8 `bytes` from `a` and from `b` in turn.
    fn interleave(self, a: Self::Vector, b: Self::Vector, bytes: usize) -> Two<Self>;
    /// Does for the results what `before_interleaving` does for bytes with a `width` of 2.
    #[inline(always)]
    fn after_interleaving(self, halves: Two<Self>) -> Two<Self> {
        halves
    }
    /// 16-bit elements from their low and their high bytes.
    #[inline(always)]
    fn interleave_bytes(self, low: Self::Vector, high: Self::Vector) -> Two<Self> {
        self.interleave(low, high, 1)
    }
    /// Does what `spread_halves` does, but within each 128 bits.
    #[inline(always)]
    fn interleave_with_zeros(self, halves: Self::Vector) -> Two<Self> {
        self.spread_halves(halves)
    }
    /// Every signed 16-bit element, saturated to a signed byte.
    fn pack_halves(self, halves: Two<Self>) -> Self::Vector;
    /// Every signed lane, saturated to 16 bits.
    fn pack_words(self, lanes: Two<Self>) -> Self::Vector;
    /// As `pack_halves` or `pack_words` for a result of 8 or 16 `bits`, but saturated to unsigned.
    fn pack_unsigned(self, signed: Two<Self>, bits: usize) -> Self::Vector;
    /// The low byte of every lane.
    fn low_bytes(self, lanes: [Self::Vector; 4]) -> Self::Vector;
    /// A byte with the sign of every lane.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn sign_bytes(self, [a, b, c, d]: [Self::Vector; 4]) -> Self::Vector {
        self.pack_halves([self.pack_words([a, b]), self.pack_words([c, d])])
    }
    #[inline(always)]
    fn after_packing(self, bytes: Self::Vector, _width: usize) -> Self::Vector {
        bytes
    }

    /// Deals the first half of `bytes` out to the first 8 bytes of each group of 16. Interleaved with
    /// themselves they are then as `before_interleaving` leaves them, or in order for a `width` of 1.
    #[inline(always)]
    fn deal_front(self, bytes: Self::Vector, _width: usize) -> Self::Vector {
        bytes
    }

    // Tables of sixteen 16-bit entries. There are 1, 2 or 4 of them, and each serves an equal share of
    // a vector's indices. By default they are held as their low and their high bytes, for `shuffle`.

    /// Whether the indices for several tables are dealt too, as those for one always are. Otherwise they
    /// are in order, and the results need `after_interleaving`.
    const DEALS_ALL_INDICES: bool = false;
    /// Takes the entries in order. One table is given as often as it fits.
    fn tables(self, entries: Two<Self>, count: usize) -> Two<Self>;
    /// Interleaves as `interleave_bytes` does. Bit 7 of each byte of `signs` flips the top bit of its result.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn look_up(
        self,
        [low, high]: Two<Self>,
        _count: usize,
        [indices, signs]: Two<Self>,
    ) -> Two<Self> {
        self.interleave_bytes(
            self.shuffle(low, indices),
            self.xor(self.shuffle(high, indices), signs),
        )
    }
    /// The only table of `tables`, for `load_tables`.
    fn save_table(self, tables: Two<Self>) -> [[u8; 16]; 2];
    /// Takes the table of each group of 16 bytes.
    fn load_tables(self, saved: [&[[u8; 16]; 2]; 4], count: usize) -> Two<Self>;

    /// Gives each lane one of the first `bytes`.
    fn widen_bytes(self, bytes: [u8; 16]) -> Self::Vector;
    /// The f32 of the entry that the low four bits of each lane pick.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn pick_level(self, table: &[i8; 16], indices: Self::Vector) -> Self::Vector {
        let entries =
            self.shuffle(self.repeat(view::prefix(*table)), self.and(indices, self.splat(15)));
        self.multiply_floats(self.int_to_float(self.shl(entries, 24)), self.splat((127 - 24) << 23))
    }

    /// The high and the low 32 bits of every 64-bit element.
    fn split_words(self, doubles: Two<Self>) -> Two<Self>;
    fn join_words(self, high: Self::Vector, low: Self::Vector) -> Two<Self>;

    // Conversion instructions round to nearest even unless told otherwise, and quiet a NaN but keep
    // its sign and payload.

    /// Whether this thread is set to take subnormal operands or results for zero.
    fn flushes(self) -> bool;
    fn subtract_floats(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// No operand of this or the next is a NaN.
    fn min_floats(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn max_floats(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn gt_floats(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    /// The product must be exact, so it does not matter whether the two steps are fused.
    #[inline(always)]
    fn add_exact_product(self, sum: Self::Vector, [a, b]: Two<Self>) -> Self::Vector {
        self.add_floats(self.multiply_floats(a, b), sum)
    }
    fn multiply_floats(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn divide_floats(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Gives what `divide_floats` does, given the rounded `1 ÷ b` too, unless a step overflows or
    /// underflows. An overflow may give a NaN. With fused instructions, the product `q` of `a` and
    /// the reciprocal is corrected by its exact remainder: `q − (q × b − a) × reciprocal`.
    #[inline(always)]
    fn divide_quickly(self, a: Self::Vector, [b, _reciprocal]: Two<Self>) -> Self::Vector {
        self.divide_floats(a, b)
    }
    /// Whether `float_to_int` gives `i32::MIN` for a NaN and for whatever is beyond the range.
    const MARKS_INVALID_INTEGERS: bool = false;
    /// Rounds each f32 to a signed integer.
    fn float_to_int(self, a: Self::Vector) -> Self::Vector;
    fn any_nan(self, singles: Two<Self>) -> bool;
    /// A flushing CPU loses results that are subnormal.
    fn f64_to_f32(self, doubles: Two<Self>) -> Self::Vector;
    /// A flushing CPU loses subnormal inputs.
    fn f32_to_f64(self, singles: Self::Vector) -> Two<Self>;
}

/// The indices that reverse each element of `width` bytes, a power of two up to 16.
#[inline(always)]
pub(super) const fn reversal(width: usize) -> [u8; 16] {
    const IDENTITY: u128 = 0x0F0E_0D0C_0B0A_0908_0706_0504_0302_0100;
    (IDENTITY ^ u128::from_ne_bytes([width as u8 - 1; 16])).to_le_bytes()
}

/// The bytes that one bit of a memory mask stands for.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Byte = 1,
    Half = 2,
    Word = 4,
    Double = 8,
}

impl Unit {
    /// The largest that an element of `width` bytes, a power of two, is made of.
    pub(crate) const fn of(width: usize) -> Self {
        match width {
            ..2 => Self::Byte,
            2..4 => Self::Half,
            4..8 => Self::Word,
            8.. => Self::Double,
        }
    }
}

pub(crate) trait MaskedAccess<L: Lanes>: Copy {
    /// Reads the units whose bit is set in `mask`. The others become zero.
    ///
    /// # Safety
    /// Those units are readable.
    unsafe fn load_masked(self, from: *const u8, unit: Unit, mask: u64) -> L::Vector;

    /// # Safety
    /// The units whose bit is set in `mask` are writable.
    unsafe fn store_masked(self, to: *mut u8, unit: Unit, mask: u64, vector: L::Vector);
}

pub(crate) trait F16Instructions<L: Lanes>: Copy {
    fn f16_to_f32(self, halves: L::Vector) -> Two<L>;
    fn f32_to_f16(self, singles: Two<L>) -> L::Vector;

    /// Returns `None` for a direction that the instruction lacks. A flushing CPU loses subnormal inputs.
    #[inline(always)]
    fn f32_to_f16_toward(self, singles: Two<L>, rounding: Rounding) -> Option<L::Vector> {
        if rounding == Rounding::NearestEven { Some(self.f32_to_f16(singles)) } else { None }
    }
}

/// A backend that is another one with this instruction added.
pub(crate) trait Bf16Instruction: Copy {
    type Lanes: Simd;

    fn lanes(self) -> Self::Lanes;
    /// Whether this thread's mode lets `f32_to_bf16` keep subnormals.
    fn keeps_subnormals(self) -> bool;
    /// For values of which none is subnormal.
    fn normal_to_bf16(self, singles: Two<Self::Lanes>) -> <Self::Lanes as Lanes>::Vector;
    #[inline(always)]
    fn f32_to_bf16(self, singles: Two<Self::Lanes>) -> <Self::Lanes as Lanes>::Vector {
        self.normal_to_bf16(singles)
    }
}

/// Stands for instructions that a backend lacks. It has no value, so none of them can be called.
#[derive(Clone, Copy)]
pub(crate) enum Absent {}

/// The way from a backend's lanes to instructions that it may lack.
pub(crate) trait Optional<L>: Sized {
    const PRESENT: bool;

    fn of(lanes: L) -> Option<Self>;
}

impl<L: Simd> Optional<L> for L {
    const PRESENT: bool = true;

    #[inline(always)]
    fn of(lanes: L) -> Option<L> {
        Some(lanes)
    }
}

impl<L: Simd> Optional<L> for Absent {
    const PRESENT: bool = false;

    #[inline(always)]
    fn of(_: L) -> Option<Self> {
        None
    }
}

impl<L: Lanes> MaskedAccess<L> for Absent {
    unsafe fn load_masked(self, _: *const u8, _: Unit, _: u64) -> L::Vector {
        match self {}
    }

    unsafe fn store_masked(self, _: *mut u8, _: Unit, _: u64, _: L::Vector) {
        match self {}
    }
}

impl<L: Lanes> F16Instructions<L> for Absent {
    fn f16_to_f32(self, _: L::Vector) -> Two<L> {
        match self {}
    }

    fn f32_to_f16(self, _: Two<L>) -> L::Vector {
        match self {}
    }
}

/// Tells the compiler to move the code that calls it out of the loop's way.
#[cold]
#[inline(always)]
fn cold() {}

#[inline(always)]
pub(crate) fn rarely(condition: bool) -> bool {
    if condition {
        cold();
    }
    condition
}
