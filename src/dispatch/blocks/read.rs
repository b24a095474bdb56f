//! From a tile's codes to its values.

use super::finish;
use crate::dispatch::Operation;
use crate::dispatch::backend::Backend;
use crate::types::block_encoding::Code;
use crate::types::dtype::Dtype;
use crate::types::tile::{Factors, SharedTables};
use crate::types::view::{Sink, Streaming};
#[cfg(vector)]
use crate::{Bf16, F16, kernel::blocks::portable};
#[cfg(hand_written)]
use crate::{
    arch::{Bf16Instruction, Simd, Token},
    kernel::blocks::read::{look_up, look_up_and_count, look_up_shared, make_tables, multiply},
    kernel::blocks::unpack::{ByteFloats, ByteIntegers, Indices, Nibbles, Unpack},
    kernel::driver::blocks::Course,
    kernel::ieee::{ByInstruction, ByIntegers, ToBf16},
    types::encoding::Encoding,
};

/// Whether a block has so few results that they are looked up.
#[inline]
pub(crate) fn has_tables(code: &Code, to: Dtype) -> bool {
    match code.values_in_a_byte() {
        1 => to == Dtype::Bf16 && code.integers().is_none(),
        _ => to.size() == 2,
    }
}

/// One pass over a tile, to nearest even and in native order.
#[cfg_attr(not(hand_written), expect(dead_code))]
pub(crate) struct Read<'a> {
    pub(crate) code: &'a Code,
    /// This is f32, f16 or bf16. Unless it is f32, the scales are ordinary.
    pub(crate) to: Dtype,
    pub(crate) factors: Factors<'a>,
    pub(crate) tables: Tabling<'a>,
    pub(crate) codes: &'a [u8],
    pub(crate) dst: &'a mut [Sink],
    pub(crate) streaming: Option<&'a Streaming>,
}

/// What a kernel does that looks its results up.
#[cfg_attr(not(hand_written), expect(dead_code))]
pub(crate) enum Tabling<'a> {
    /// It makes a table for each block.
    Own,
    /// It also adds the inexact results to this count. The tile `is_even`.
    Counted(&'a mut usize),
    Shared(Shared<'a>),
}

/// With these, the factors' scales are those of the tables that are still to be made.
#[cfg_attr(not(vector), expect(dead_code))]
pub(crate) struct Shared<'a> {
    pub(crate) tables: &'a mut SharedTables,
    pub(crate) first_missing: usize,
    /// The stored scale of each block.
    pub(crate) scales: &'a [u8],
}

impl Read<'_> {
    /// Returns false if the backend has no such kernel or a code is not finite. `dst` may then hold anything.
    #[inline(always)]
    pub(crate) fn run(&mut self, backend: Backend) -> bool {
        let (code, to, in_a_byte) = (self.code, self.to, self.code.values_in_a_byte());
        let Some(done) = backend.run(&mut *self) else { return false };
        let rest = |factors: Factors<'_>, codes: &[u8], dst: &mut [Sink]| {
            backend.run(&mut Read {
                code,
                to,
                factors,
                tables: Tabling::Own,
                codes,
                dst,
                streaming: None,
            })
        };
        done == self.factors.rows.len
            || finish(
                (self.factors, self.codes, self.dst),
                (done, [8 / in_a_byte, 8 * to.size()]),
                &rest,
            )
            .is_some()
    }
}

impl Operation for &mut Read<'_> {
    /// How many values are done.
    type Output = Option<usize>;

    #[inline(always)]
    fn scalar(self) -> Option<usize> {
        None
    }

    #[cfg(vector)]
    #[cfg_attr(not(unoptimised), inline(always))]
    fn portable(self) -> Option<usize> {
        let Read { code, to, factors, codes, ref mut dst, .. } = *self;
        match (&mut self.tables, factors.rows.count) {
            (Tabling::Own, 2..) => return Some(0),
            (Tabling::Own, _) => match to {
                Dtype::F32 => portable::read::<f32>(code, factors, codes, dst),
                Dtype::Bf16 => portable::read::<Bf16>(code, factors, codes, dst),
                _ => portable::read::<F16>(code, factors, codes, dst),
            },
            (Tabling::Shared(Shared { tables, first_missing, scales }), rows)
                if code.values_in_a_byte() == 2 =>
            {
                let make = if to == Dtype::Bf16 {
                    portable::make_tables::<Bf16>
                } else {
                    portable::make_tables::<F16>
                };
                make(code, factors.scales, &mut tables[*first_missing..]);
                (rows == 1)
                    .then(|| {
                        portable::read_shared((code, factors.width), (tables, scales), codes, dst)
                    })
                    .is_some()
            }
            _ => false,
        }
        .then_some(factors.rows.len)
    }

    #[cfg(hand_written)]
    #[cfg_attr(not(unoptimised), inline(always))]
    fn simd<L: Simd>(self, lanes: L) -> Option<usize> {
        let rounder = ByIntegers(lanes);
        match (self.to, self.code.values_in_a_byte(), self.code.integers()) {
            (Dtype::F32, 2, _) => self.multiply::<_, Nibbles<L>, f32>(rounder),
            (Dtype::F32, _, Some(_)) => self.multiply::<_, ByteIntegers, f32>(rounder),
            (Dtype::F32, _, None) => self.multiply::<_, ByteFloats<L>, f32>(rounder),
            (Dtype::F16, 2, _) => self.look_up::<L, Nibbles<L>, F16>(lanes),
            (Dtype::F16, _, Some(_)) => self.multiply::<_, ByteIntegers, F16>(rounder),
            (Dtype::F16, _, None) => self.multiply::<_, ByteFloats<L>, F16>(rounder),
            (_, 2, _) => self.look_up::<L, Nibbles<L>, Bf16>(lanes),
            (_, _, Some(_)) => self.multiply::<_, ByteIntegers, Bf16>(rounder),
            (_, _, None) => self.look_up::<L, ByteFloats<L>, Bf16>(lanes),
        }
    }

    /// Other tables are too few for the instruction to matter.
    #[cfg(hand_written)]
    #[cfg_attr(not(unoptimised), inline(always))]
    fn simd_with_bf16<B: Bf16Instruction>(self, instruction: B) -> Option<usize> {
        let rounder = ByInstruction(instruction);
        match (self.to, self.code.values_in_a_byte(), self.code.integers()) {
            (Dtype::Bf16, 2, _) if matches!(self.tables, Tabling::Own) => {
                self.in_own_tables::<_, Nibbles<_>, Bf16>(rounder)
            }
            (Dtype::Bf16, 1, Some(_)) => self.multiply::<_, ByteIntegers, Bf16>(rounder),
            _ => self.simd(instruction.lanes()),
        }
    }
}

#[cfg(hand_written)]
impl Read<'_> {
    #[inline(always)]
    fn course(&mut self) -> Course<'_> {
        let Self { codes: src, ref mut dst, factors, streaming, .. } = *self;
        // Past the end of a short row there may be no page, and looking for one is slow.
        Course {
            src,
            dst,
            rows: factors.rows,
            width: factors.width,
            ahead: src.len().min(4096) & !1023,
            streaming,
        }
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn multiply<R: ToBf16, U: Unpack<R::Lanes>, D: Encoding>(
        &mut self,
        rounder: R,
    ) -> Option<usize> {
        enter!(rounder.lanes(), self, |read| multiply::<R, U, D>(
            rounder,
            read.code,
            read.factors,
            read.course()
        ))
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn look_up<L: Simd, U: Indices<L>, D: Encoding>(&mut self, lanes: L) -> Option<usize> {
        let (code, factors, rounder) = (self.code, self.factors, ByIntegers(lanes));
        let (tables, first_missing, scales) =
            match core::mem::replace(&mut self.tables, Tabling::Own) {
                Tabling::Own => return self.in_own_tables::<_, U, D>(rounder),
                Tabling::Counted(count) => {
                    let [done, inexact] =
                        enter!(lanes, self, |read| look_up_and_count::<L, U, D>(
                            lanes,
                            code,
                            read.factors,
                            read.course()
                        ))?;
                    *count += inexact;
                    return Some(done);
                }
                Tabling::Shared(Shared { tables, first_missing, scales }) => {
                    (tables, first_missing, scales)
                }
            };
        if !factors.scales.is_empty() {
            enter!(lanes, &mut tables[first_missing..], |saved| make_tables::<_, U, D>(
                rounder,
                code,
                factors.scales,
                saved
            ));
        }
        self.in_shared_tables::<L, U>(lanes, (tables, scales))
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn in_own_tables<R: ToBf16, U: Indices<R::Lanes>, D: Encoding>(
        &mut self,
        rounder: R,
    ) -> Option<usize> {
        enter!(rounder.lanes(), self, |read| look_up::<R, U, D>(
            rounder,
            read.code,
            read.factors,
            read.course()
        ))
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn in_shared_tables<L: Simd, U: Indices<L>>(
        &mut self,
        lanes: L,
        shared: (&SharedTables, &[u8]),
    ) -> Option<usize> {
        let done = enter!(lanes, &mut *self, |read| look_up_shared::<L, U>(
            lanes,
            read.code,
            shared,
            read.course()
        ));
        done.filter(|&done| done == self.factors.rows.len)
    }
}
