//! From codes to values in one pass: unpack, scale, narrow, store.
//!
//! Where a block has only 16 results, those are scaled and narrowed once, and its codes look them up.

use core::marker::PhantomData;

use super::unpack::{Indices, Unpack, sixteen_values};
use super::values::default_offsets;
use crate::arch::{Simd, Two};
use crate::kernel::driver::Batch;
use crate::kernel::driver::blocks::{Course, GROUP, Pass, spread, walk};
use crate::kernel::ieee::{ByIntegers, ToBf16, from_singles};
use crate::types::block_encoding::Code;
use crate::types::dtype::Dtype;
use crate::types::encoding::Encoding;
use crate::types::tile::{Factors, SharedTables};

#[inline(always)]
fn entries<'a>(code: &Code, Factors { scales, partners, .. }: Factors<'a>) -> [&'a [u32]; 2] {
    [scales, if partners.is_empty() { default_offsets(code) } else { partners }]
}

/// `(value + offset) × scale` for each vector.
#[cfg_attr(not(unoptimised), inline(always))]
fn products<L: Simd, U: Unpack<L>>(
    lanes: L,
    mut values: Batch<L>,
    factors: &[Two<L>; 4],
) -> Batch<L> {
    unrolled!(i < 4 => {
        let sum = if const { U::HAS_OFFSETS } { lanes.add_floats(values[i], factors[i][1]) } else { values[i] };
        values[i] = lanes.multiply_floats(sum, factors[i][0]);
    });
    values
}

#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) fn narrowed<R: ToBf16, D: Encoding>(
    rounder: R,
    [a, b, c, d]: Batch<R::Lanes>,
) -> Two<R::Lanes> {
    let lanes = rounder.lanes();
    match const { D::DTYPE.is(Dtype::Bf16) } {
        true => [rounder.ordinary_to_bf16([a, b]), rounder.ordinary_to_bf16([c, d])],
        false => [from_singles::<_, D>(lanes, [a, b]), from_singles::<_, D>(lanes, [c, d])],
    }
}

struct Multiply<R, U, D>(R, U, PhantomData<D>);

impl<L: Simd, R: ToBf16<Lanes = L>, U: Unpack<L>, D: Encoding> Pass<L> for Multiply<R, U, D> {
    const BITS: [usize; 2] = [U::BITS, 8 * D::BYTES];
    const TAKES_EACH: bool = U::BITS == 8 && D::BYTES == 4;
    const IS_SPLIT: bool = D::BYTES == 2;
    type Entry = u32;
    type Prepared = [Two<L>; 4];

    #[inline(always)]
    fn prepare<const N: usize>(&self, entries: [&[u32]; 2]) -> Self::Prepared {
        spread::<L, N>(self.0.lanes(), entries)
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn begin<const N: usize>(&mut self, factors: &Self::Prepared, src: &[u8]) -> Batch<L> {
        let lanes = self.0.lanes();
        let bytes = self.1.bytes(lanes, src, 4);
        products::<L, U>(lanes, self.1.singles(lanes, bytes), factors)
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn finish<const N: usize>(&mut self, products: Batch<L>) -> Batch<L> {
        let [a, b] = narrowed::<R, D>(self.0, products);
        [a, b, a, b]
    }
}

/// Makes a product for each value. To 16 bits, the scales must be ordinary. Like the other passes, it
/// returns what `walk` does, or `None` if a code was not finite.
#[inline(always)]
pub(crate) fn multiply<R: ToBf16, U: Unpack<R::Lanes>, D: Encoding>(
    rounder: R,
    code: &Code,
    factors: Factors<'_>,
    course: Course<'_>,
) -> Option<usize> {
    let lanes = rounder.lanes();
    let mut pass = Multiply(rounder, U::new(lanes, code), PhantomData::<D>);
    let done = walk(lanes, &mut pass, entries(code, factors), course);
    pass.1.were_finite(lanes).then_some(done)
}

/// Where the tables of a step come from.
trait Tables<L: Simd, U> {
    type Entry;

    fn of_step<const N: usize>(&self, unpack: &U, entries: [&[Self::Entry]; 2]) -> Two<L>;
}

/// Tables that are made in registers, from the values of the codes from 0 to 15.
struct Made<R: ToBf16, D>(R, Batch<R::Lanes>, PhantomData<D>);

impl<L: Simd, R: ToBf16<Lanes = L>, D: Encoding> Made<R, D> {
    #[cfg_attr(not(unoptimised), inline(always))]
    fn products<U: Unpack<L>, const N: usize>(&self, [scales, offsets]: [&[u32]; 2]) -> Batch<L> {
        let (lanes, mut factors) = (self.0.lanes(), [[self.1[0]; 2]; 4]);
        // The tables follow each other, and the vectors that are left over repeat them.
        unrolled!(i < 4 => {
            let block = i * size_of::<L::Vector>() / 4 / GROUP % N.max(1);
            factors[i] = [lanes.splat(scales[block]), lanes.splat(offsets[block])];
        });
        products::<L, U>(lanes, self.1, &factors)
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn of_products<U: Indices<L>, const N: usize>(&self, unpack: &U, products: Batch<L>) -> Two<L> {
        let lanes = self.0.lanes();
        lanes.tables(unpack.entries(lanes, narrowed::<R, D>(self.0, products)), N)
    }
}

impl<L: Simd, R: ToBf16<Lanes = L>, U: Indices<L>, D: Encoding> Tables<L, U> for Made<R, D> {
    type Entry = u32;

    #[cfg_attr(not(unoptimised), inline(always))]
    fn of_step<const N: usize>(&self, unpack: &U, entries: [&[u32]; 2]) -> Two<L> {
        self.of_products::<U, N>(unpack, self.products::<U, N>(entries))
    }
}

impl<L: Simd, U> Tables<L, U> for (L, &SharedTables) {
    type Entry = u8;

    #[cfg_attr(not(unoptimised), inline(always))]
    fn of_step<const N: usize>(&self, _: &U, [scales, _]: [&[u8]; 2]) -> Two<L> {
        let (groups, mut saved) = (size_of::<L::Vector>() / GROUP, [&self.1[0]; 4]);
        unrolled!(i < 4 => saved[i] = &self.1[usize::from(scales[i % groups * N / groups])]);
        self.0.load_tables(saved, N)
    }
}

struct LookUp<L, U, T>(L, U, T);

impl<L: Simd, U: Indices<L>, T> LookUp<L, U, T> {
    const fn deals(blocks: usize) -> bool {
        blocks == 1 || L::DEALS_ALL_INDICES
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn bytes<const N: usize>(&mut self, src: &[u8]) -> L::Vector {
        self.1.bytes(self.0, src, if const { Self::deals(N) } { 2 } else { 1 })
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn results<const N: usize>(&self, tables: Two<L>, bytes: L::Vector) -> Batch<L> {
        let Self(lanes, ref unpack, _) = *self;
        let results =
            unpack.results(lanes, bytes, lanes.look_up(tables, N, unpack.indices(lanes, bytes)));
        let [a, b] =
            if const { Self::deals(N) } { results } else { lanes.after_interleaving(results) };
        [a, b, a, b]
    }
}

impl<L: Simd, U: Indices<L>, T: Tables<L, U>> Pass<L> for LookUp<L, U, T> {
    const BITS: [usize; 2] = [U::BITS, 16];
    const TAKES_ONE_STEP: bool = size_of::<T::Entry>() == 1 && size_of::<L::Vector>() < 64;
    const IS_SPLIT: bool = false;
    type Entry = T::Entry;
    type Prepared = Two<L>;

    #[inline(always)]
    fn prepare<const N: usize>(&self, entries: [&[T::Entry]; 2]) -> Two<L> {
        self.2.of_step::<N>(&self.1, entries)
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn begin<const N: usize>(&mut self, &tables: &Two<L>, src: &[u8]) -> Batch<L> {
        let bytes = self.bytes::<N>(src);
        self.results::<N>(tables, bytes)
    }
}

/// Has a second table of the bits that each result loses, and counts the codes that lose any.
struct Counting<L: Simd, U, D>(LookUp<L, U, Made<ByIntegers<L>, D>>, usize);

impl<L: Simd, U: Indices<L>, D: Encoding> Pass<L> for Counting<L, U, D> {
    const BITS: [usize; 2] = [U::BITS, 16];
    const IS_SPLIT: bool = false;
    type Entry = u32;
    type Prepared = [Two<L>; 2];

    #[cfg_attr(not(unoptimised), inline(always))]
    fn prepare<const N: usize>(&self, entries: [&[u32]; 2]) -> Self::Prepared {
        let (lanes, [a, b, c, d]) = (self.0.0, self.0.2.products::<U, N>(entries));
        let dropped =
            lanes.splat(if const { D::DTYPE.is(Dtype::Bf16) } { u32::MAX } else { 0x1FFF_1FFF });
        let ([_, front], [_, back]) = (lanes.split_halves([a, b]), lanes.split_halves([c, d]));
        let lost = [
            lanes.and(lanes.order_halves(front), dropped),
            lanes.and(lanes.order_halves(back), dropped),
        ];
        [self.0.2.of_products::<U, N>(&self.0.1, [a, b, c, d]), lanes.tables(lost, N)]
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn begin<const N: usize>(&mut self, [tables, lost]: &Self::Prepared, src: &[u8]) -> Batch<L> {
        let bytes = self.0.bytes::<N>(src);
        let LookUp(lanes, ref unpack, _) = self.0;
        let [a, b] = lanes.look_up(*lost, N, [unpack.indices(lanes, bytes)[0], lanes.splat(0)]);
        let counted = lanes.count_nonzero_halves(a).wrapping_add(lanes.count_nonzero_halves(b));
        self.1 = self.1.wrapping_add(counted as usize);
        self.0.results::<N>(*tables, bytes)
    }
}

/// As `look_up`, and then how many results are inexact. They must be normal, and no steps may overlap.
#[inline(always)]
pub(crate) fn look_up_and_count<L: Simd, U: Indices<L>, D: Encoding>(
    lanes: L,
    code: &Code,
    factors: Factors<'_>,
    course: Course<'_>,
) -> Option<[usize; 2]> {
    let tables = Made(ByIntegers(lanes), sixteen_values(lanes, code), PhantomData::<D>);
    let mut pass = Counting(LookUp(lanes, U::new(lanes, code), tables), 0);
    let done = walk(lanes, &mut pass, entries(code, factors), course);
    pass.0.1.were_finite(lanes).then_some([done, pass.1])
}

/// Makes a table for each block. The scales must be ordinary.
#[inline(always)]
pub(crate) fn look_up<R: ToBf16, U: Indices<R::Lanes>, D: Encoding>(
    rounder: R,
    code: &Code,
    factors: Factors<'_>,
    course: Course<'_>,
) -> Option<usize> {
    let lanes = rounder.lanes();
    let tables = Made(rounder, sixteen_values(lanes, code), PhantomData::<D>);
    let mut pass = LookUp(lanes, U::new(lanes, code), tables);
    let done = walk(lanes, &mut pass, entries(code, factors), course);
    pass.1.were_finite(lanes).then_some(done)
}

/// Makes a table for each of `scales`, to be shared.
#[inline(always)]
pub(crate) fn make_tables<R: ToBf16, U: Indices<R::Lanes>, D: Encoding>(
    rounder: R,
    code: &Code,
    scales: &[u32],
    saved: &mut [[[u8; 16]; 2]],
) {
    let lanes = rounder.lanes();
    let (unpack, tables) =
        (U::new(lanes, code), Made(rounder, sixteen_values(lanes, code), PhantomData::<D>));
    for (saved, &scale) in saved.iter_mut().zip(scales) {
        *saved = lanes.save_table(tables.of_step::<1>(&unpack, [&[scale], default_offsets(code)]));
    }
}

/// As `look_up`, for `scales` of one byte that have their `shared` tables.
#[inline(always)]
pub(crate) fn look_up_shared<L: Simd, U: Indices<L>>(
    lanes: L,
    code: &Code,
    (shared, scales): (&SharedTables, &[u8]),
    course: Course<'_>,
) -> Option<usize> {
    let mut pass = LookUp(lanes, U::new(lanes, code), (lanes, shared));
    let done = walk(lanes, &mut pass, [scales; 2], course);
    pass.1.were_finite(lanes).then_some(done)
}
