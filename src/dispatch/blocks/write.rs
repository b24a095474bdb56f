//! From a tile's values to its maxima and its codes.

use super::finish;
use crate::dispatch::Operation;
use crate::dispatch::backend::Backend;
use crate::reference;
use crate::types::block_encoding::Numbers;
use crate::types::tile::{Factors, Rows, Values};
use crate::types::view::Sink;
#[cfg(hand_written)]
use crate::{
    Bf16,
    arch::Simd,
    kernel::blocks::encode::{Round, ToFp4, ToIntegers, divide, shift_to_fp4},
    kernel::blocks::maxima,
    kernel::driver::blocks::Course,
    kernel::small::Narrowing,
    types::layout::Small,
};

impl Backend {
    /// Raises each block's entry to the largest magnitude that it has in a tile.
    pub(crate) fn raise_maxima(
        self,
        values: Values<'_>,
        (rows, width): (Rows, usize),
        maxima: &mut [u32],
    ) {
        let done = self.run(RaiseMaxima(values, (rows, width), maxima));
        for row in (0..rows.count).take_while(|_| done * width < rows.len) {
            let bytes = &values.bytes[row * rows.stride * values.size()..]
                [done * width * values.size()..rows.len * values.size()];
            reference::blocks::raise_maxima(Values { bytes, ..values }, width, &mut maxima[done..]);
        }
    }
}

/// The output says how many blocks a kernel has taken.
#[cfg_attr(not(hand_written), expect(dead_code))]
struct RaiseMaxima<'a>(Values<'a>, (Rows, usize), &'a mut [u32]);

impl Operation for RaiseMaxima<'_> {
    type Output = usize;

    fn scalar(self) -> usize {
        0
    }

    #[cfg(vector)]
    fn portable(self) -> usize {
        0
    }

    #[cfg(hand_written)]
    fn simd<L: Simd>(self, lanes: L) -> usize {
        match self.0.is_bf16 {
            true => enter!(lanes, self, |job| maxima::raise::<L, Bf16>(
                lanes,
                job.0.bytes,
                job.1,
                job.2
            )),
            false => {
                enter!(lanes, self, |job| maxima::raise::<L, f32>(lanes, job.0.bytes, job.1, job.2))
            }
        }
    }
}

/// Writes a tile's codes.
#[cfg_attr(not(hand_written), expect(dead_code))]
pub(crate) struct Write<'a> {
    pub(crate) numbers: Numbers,
    /// They have no reciprocals unless the scales are positive and ordinary, and no quotient is beyond
    /// the integers of 32 bits.
    pub(crate) factors: Factors<'a>,
    pub(crate) are_powers: bool,
    pub(crate) values: Values<'a>,
    pub(crate) codes: &'a mut [Sink],
    /// How many bytes further on the values lie that will be read next.
    pub(crate) ahead: usize,
}

impl Write<'_> {
    #[inline(always)]
    pub(crate) fn run(mut self, backend: Backend) {
        let backend =
            if self.factors.partners.is_empty() { backend.for_any_values() } else { backend };
        let (done, values) = (backend.run(&mut self), self.values);
        if done < self.factors.rows.len {
            let rest = |factors: Factors<'_>, bytes: &[u8], codes: &mut [Sink]| {
                Some(backend.run(&mut Write {
                    factors,
                    values: Values { bytes, ..values },
                    codes,
                    ..self
                }))
            };
            let bits = [8 * values.size(), 8 / self.numbers.values_in_a_byte()];
            finish((self.factors, values.bytes, self.codes), (done, bits), &rest);
        }
    }

    fn one_row(&mut self, write: fn(Numbers, Factors<'_>, Values<'_>, &mut [Sink])) -> usize {
        if self.factors.rows.count > 1 {
            return 0;
        }
        write(self.numbers, self.factors, self.values, self.codes);
        self.factors.rows.len
    }
}

impl Operation for &mut Write<'_> {
    /// How many values of a row are done.
    type Output = usize;

    fn scalar(self) -> usize {
        self.one_row(reference::blocks::write)
    }

    #[cfg(vector)]
    fn portable(self) -> usize {
        self.one_row(crate::kernel::blocks::portable::write)
    }

    #[cfg(hand_written)]
    fn simd<L: Simd>(self, lanes: L) -> usize {
        let shifts = self.values.is_bf16 && self.are_powers && self.factors.width != 16;
        match self.numbers {
            Numbers::Float(Small::E2M1) if shifts => {
                enter!(lanes, self, |write| shift_to_fp4(
                    lanes,
                    write.factors.scales,
                    write.course()
                ))
            }
            Numbers::Float(Small::E2M1) => self.divide(lanes, ToFp4),
            Numbers::Float(small) => self.divide(lanes, Narrowing::for_blocks(small)),
            Numbers::Integer(integers) if integers.max < 8 => {
                self.divide(lanes, ToIntegers::<4>(integers))
            }
            Numbers::Integer(integers) => self.divide(lanes, ToIntegers::<8>(integers)),
        }
    }
}

#[cfg(hand_written)]
impl Write<'_> {
    #[inline(always)]
    fn course(&mut self) -> Course<'_> {
        let (src, width, ahead) = (self.values.bytes, self.factors.width, self.ahead);
        Course { src, dst: self.codes, rows: self.factors.rows, width, ahead, streaming: None }
    }

    #[cfg_attr(not(unoptimised), inline(always))]
    fn divide<L: Simd, R: Round>(&mut self, lanes: L, round: R) -> usize {
        match self.values.is_bf16 {
            true => enter!(lanes, self, |write| divide::<L, Bf16, R>(
                lanes,
                round,
                write.factors,
                write.course()
            )),
            false => enter!(lanes, self, |write| divide::<L, f32, R>(
                lanes,
                round,
                write.factors,
                write.course()
            )),
        }
    }
}
