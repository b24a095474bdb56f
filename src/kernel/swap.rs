//! Reversing the bytes of each element.

use core::marker::PhantomData;

use super::driver::{Block, Kernel};
use crate::arch::Simd;
use crate::options::Options;
use crate::task::Word;

pub(crate) struct Swap<W>(PhantomData<W>);

impl<W: Word> Kernel for Swap<W> {
    const SOURCE_WIDTH: usize = size_of::<W>();
    const TARGET_WIDTH: usize = size_of::<W>();
    const INPUT_VECTORS: usize = 1;
    const UNROLL: usize = 4;
    type Tally = ();

    #[inline(always)]
    fn new(_: Options) -> Self {
        Self(PhantomData)
    }

    #[inline(always)]
    fn step<L: Simd>(&self, lanes: L, block: Block<L>, (): &mut ()) -> Block<L> {
        [lanes.shuffle(block[0], lanes.repeat(const { reversal(size_of::<W>()) })); 4]
    }
}

/// The shuffle that reverses elements of `width` bytes, a power of two up to 16.
pub(super) const fn reversal(width: usize) -> [u8; 16] {
    const IDENTITY: u128 = 0x0F0E_0D0C_0B0A_0908_0706_0504_0302_0100;
    (IDENTITY ^ u128::from_ne_bytes([width as u8 - 1; 16])).to_le_bytes()
}
