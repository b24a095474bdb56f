//! The operations on one tile in scaled blocks. `converter/blocks/` strings them together.

#[cfg(vector)]
use core::ops::Range;

use super::Operation;
use super::backend::Backend;
#[cfg(hand_written)]
use crate::{
    arch::Simd,
    kernel::blocks::{encode::Encode, look_up, multiply::Multiply},
    kernel::driver::slices::Streaming,
};
#[cfg(vector)]
use crate::{
    kernel::blocks::portable,
    kernel::blocks::results::{Factors, Reading, Results},
    kernel::small::Narrowing,
    types::block_encoding::Numbers,
    types::encoding::Encoding,
    types::tile::{Granules, PerBlock},
    types::view::Sink,
};

/// Safe code that the compiler vectorises well, compiled for each backend.
struct Vectorised<F>(F);

impl<R, F: FnOnce() -> R> Operation for Vectorised<F> {
    type Output = R;

    #[inline(never)]
    fn scalar(self) -> R {
        self.0()
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) -> R {
        self.scalar()
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) -> R {
        use crate::arch::Token;
        lanes.lighter().enter(
            self.0,
            (),
            (),
            (),
            #[inline(always)]
            |body, (), (), ()| body(),
        )
    }
}

impl Backend {
    /// `body` must be `#[inline(always)]`, and must neither call anything nor be able to panic.
    #[inline(always)]
    pub(crate) fn vectorised<R>(self, body: impl FnOnce() -> R) -> R {
        self.run(Vectorised(body))
    }
}

/// Defines a function that runs an operation for which `scalar` has no kernel, and is never asked.
/// Its arguments are the operation's fields.
#[cfg(vector)]
macro_rules! vector_operation {
    (
        $(#[$doc:meta])*
        fn $name:ident<$($type:ident)?>($($(#[$only:meta])* $field:ident: $field_type:ty),*) -> $output:ty {
            portable: $portable:expr,
            simd($lanes:ident): $simd:expr,
        }
    ) => {
        $(#[$doc])*
        #[inline(never)]
        pub(crate) fn $name<'a, $($type: Encoding)?>(backend: Backend, $($(#[$only])* $field: $field_type),*) -> $output {
            struct Arguments<'a, $($type)?> {
                $($(#[$only])* $field: $field_type,)*
                types: core::marker::PhantomData<($($type,)?)>,
            }

            #[allow(unused_variables, reason = "each kind of backend needs only some")]
            impl<$($type: Encoding)?> Operation for Arguments<'_, $($type)?> {
                type Output = $output;

                #[inline(always)]
                fn scalar(self) -> $output {
                    self.portable()
                }

                #[inline(always)]
                fn portable(self) -> $output {
                    let Self { $($(#[$only])* $field,)* .. } = self;
                    $portable
                }

                #[cfg(hand_written)]
                #[inline(always)]
                fn simd<L: Simd>(self, $lanes: L) -> $output {
                    let Self { $($(#[$only])* $field,)* .. } = self;
                    $simd
                }
            }
            backend.run(Arguments::<$($type)?> { $($(#[$only])* $field,)* types: core::marker::PhantomData })
        }
    };
}

#[cfg(vector)]
vector_operation! {
    /// Fills the `tables`. If it `counts`, it returns whether any entry was rounded, or `None` if
    /// this backend cannot tell.
    fn make_results<D>(factors: Factors<'a>, tables: Range<usize>, results: &'a mut Results, counts: bool) -> Option<bool> {
        portable: (!counts).then(|| {
            portable::make::<D>(factors, tables, results);
            false
        }),
        simd(lanes): Some(make_in::<L::Lighter, D>(lanes.lighter(), factors, tables, results, counts)),
    }
}

#[cfg(vector)]
vector_operation! {
    /// For granules of 16 values or more. Returns how many bytes of `codes` it took, and how many
    /// results were rounded if it `counts`.
    fn look_up<>(
        reading: Reading,
        results: &'a Results,
        granules: Granules<'a>,
        slices: (&'a [u8], &'a mut [Sink]),
        counts: bool,
        #[cfg(hand_written)] streaming: Option<&'a Streaming>
    ) -> (usize, u32) {
        portable: {
            portable::look_up(reading, results, granules, slices.0, slices.1);
            (slices.0.len(), 0)
        },
        simd(lanes): {
            let kernel = look_up::LookUp { results, granules, inexact: counts.then_some(0), streaming };
            match 1 << granules.shift >= size_of::<<L::Lighter as crate::arch::Lanes>::Vector>() {
                true => read_in(lanes.lighter(), kernel, reading, slices),
                false => read_in(lanes.narrowest(), kernel, reading, slices),
            }
        },
    }
}

#[cfg(hand_written)]
vector_operation! {
    /// Takes granules of 16 values or more. Returns how many bytes of `codes` it used.
    fn multiply<D>(
        reading: Reading,
        factors: Factors<'a>,
        granules: Granules<'a>,
        slices: (&'a [u8], &'a mut [Sink]),
        streaming: Option<&'a Streaming>
    ) -> usize {
        portable: 0,
        simd(lanes): {
            let kernel = Multiply::<D>::new(factors, granules, streaming);
            match takes_widest(granules) {
                true => read_in(lanes, kernel, reading, slices).0,
                false => read_in(lanes.lighter(), kernel, reading, slices).0,
            }
        },
    }
}

/// What a caller of `encode` knows of a tile.
#[cfg(vector)]
#[derive(Clone, Copy)]
#[cfg_attr(not(hand_written), expect(dead_code))]
pub(crate) struct Known {
    pub(crate) has_no_nan: bool,
    pub(crate) has_powers: bool,
    pub(crate) ahead: usize,
}

#[cfg(vector)]
vector_operation! {
    /// Writes the codes of values that are f32 or bf16.
    fn encode<S>(
        numbers: (Numbers, &'a Narrowing),
        scales: &'a PerBlock,
        granules: Granules<'a>,
        slices: (&'a [u8], &'a mut [Sink]),
        known: Known
    ) -> () {
        portable: portable::encode::<S>(numbers, (scales, granules, 0), slices.0, slices.1),
        simd(lanes): {
            let (Known { has_no_nan, has_powers, ahead }, (src, dst)) = (known, slices);
            let kernel = Encode { numbers: numbers.0, rules: numbers.1, scales, granules, has_powers, ahead };
            let done = match granules.shift {
                _ if !has_no_nan => 0,
                ..4 => 0,
                _ if takes_widest(granules) => encode_in::<L, S>(lanes, kernel, src, dst),
                _ => encode_in::<L::Lighter, S>(lanes.lighter(), kernel, src, dst),
            };
            if done * S::BYTES < src.len() {
                let (src, dst) = (&src[done * S::BYTES..], &mut dst[done / numbers.0.values_in_a_byte()..]);
                portable::encode::<S>(numbers, (scales, granules, done), src, dst);
            }
        },
    }
}

/// Vectors of 64 bytes need granules of 32 values, and more stack than a debug build has to spare.
#[cfg(hand_written)]
fn takes_widest(granules: Granules<'_>) -> bool {
    granules.shift >= 5 && cfg!(not(unoptimised))
}

// Functions of their own, so that two backends which use the same vectors share one loop.

#[cfg(hand_written)]
fn make_in<L: Simd, D: Encoding>(
    lanes: L,
    factors: Factors<'_>,
    tables: Range<usize>,
    results: &mut Results,
    counts: bool,
) -> bool {
    lanes.enter(
        factors,
        tables,
        results,
        counts,
        #[inline(always)]
        |factors, tables, results, counts| {
            look_up::make::<L, D>(lanes, factors, tables, results, counts)
        },
    )
}

#[cfg(hand_written)]
fn read_in<L: Simd, R: look_up::CodeReader>(
    lanes: L,
    kernel: R,
    reading: Reading,
    (codes, dst): (&[u8], &mut [Sink]),
) -> (usize, u32) {
    lanes.enter(
        kernel,
        codes,
        dst,
        reading,
        #[inline(always)]
        |mut kernel, codes, dst, reading| {
            (look_up::walk(lanes, reading, &mut kernel, codes, dst), kernel.rounded())
        },
    )
}

#[cfg(hand_written)]
fn encode_in<L: Simd, S: Encoding>(
    lanes: L,
    kernel: Encode<'_>,
    src: &[u8],
    dst: &mut [Sink],
) -> usize {
    lanes.enter(
        kernel,
        src,
        dst,
        (),
        #[inline(always)]
        |kernel, src, dst, ()| kernel.run::<L, S>(lanes, src, dst),
    )
}
