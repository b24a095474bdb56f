//! From blocks to values: in one pass where a kernel fits, and else by way of the stack.

use super::block_type::BlockType;
use super::reference::ReadPlainly;
use super::{RUN, SINGLES};
use crate::converter::Converter;
use crate::dispatch::Operation;
use crate::dispatch::backend::Backend;
use crate::types::dtype::{Dtype, Endian, Format};
use crate::types::options::Options;
use crate::types::view::{self, Scratch, Sink, Streaming};
#[cfg(hand_written)]
use {
    super::block_type::PerType,
    crate::arch::{Bf16Instruction, Lanes, Simd, Token},
    crate::kernel::driver::slices::{load, stream},
    crate::kernel::ieee::{ByInstruction, ByIntegers, ToBf16},
    crate::types::encoding::Encoding,
    crate::{Bf16, F16},
    core::marker::PhantomData,
};

/// The slices hold `count` blocks, and their values.
pub(super) fn read(
    converter: Converter,
    block_type: BlockType,
    count: usize,
    src: &[u8],
    dst: &mut [Sink],
    to: Format,
) {
    let (backend, tuning) = converter.backend_and_tuning();
    let reader = BlockReader { converter: converter.alone(), backend, block_type };
    converter.in_shares(count, src, dst, tuning, |src, dst, tuning| {
        match tuning.streams_widenings && src.len() + dst.len() >= tuning.streaming_from {
            true => reader.read_past_the_caches(src, dst, to),
            false => reader.read(src, dst, to),
        }
    });
}

#[derive(Clone, Copy)]
struct BlockReader {
    converter: Converter,
    backend: Backend,
    block_type: BlockType,
}

impl BlockReader {
    fn read(&self, mut src: &[u8], mut dst: &mut [Sink], to: Format) {
        let Self { converter, backend, block_type } = *self;
        let (values, bytes, size) = (block_type.values(), block_type.bytes(), to.dtype().size());
        let is_plain =
            to == SINGLES || to.endian() == Endian::NATIVE && converter.options == Options::DEFAULT;
        let mut singles = Scratch::<f32, RUN>::new();
        while !src.is_empty() {
            let job = ReadInVectors { block_type, to: to.dtype(), src, dst };
            let done = is_plain.then(|| backend.run(job)).flatten();
            (src, dst) =
                (&src[done.unwrap_or(0) * bytes..], &mut dst[done.unwrap_or(0) * values * size..]);
            // The reference takes a block that has stopped a kernel.
            let count = if done.is_some() { 1 } else { RUN / values };
            let blocks = src.split_off(..src.len().min(count * bytes)).unwrap_or_default();
            let singles = singles.first((dst.len() / size).min(count * values));
            if done.is_some() || to == SINGLES {
                block_type.select(ReadPlainly(blocks, singles));
            } else {
                self.read(blocks, Sink::of(singles), SINGLES);
            }
            let results = dst.split_off_mut(..singles.len() * size).unwrap_or_default();
            _ = converter.cast_bytes(view::slice_as(singles), SINGLES, results, to);
        }
    }

    /// Memory sets the pace here, so the kernels are spared a second kind of store.
    fn read_past_the_caches(&self, src: &[u8], dst: &mut [Sink], to: Format) {
        let (streaming, stage) = (Streaming, &mut Scratch::<u8, { 8 * RUN }>::new());
        let count = RUN / self.block_type.values();
        let runs = dst.chunks_mut(count * self.block_type.values() * to.dtype().size());
        for (src, dst) in src.chunks(count * self.block_type.bytes()).zip(runs) {
            let stage = stage.first(dst.len());
            self.read(src, Sink::of(stage), to);
            self.backend.run(StreamOut(stage, dst, &streaming));
        }
    }
}

/// Copies a multiple of 32 bytes.
#[cfg_attr(not(hand_written), expect(dead_code))]
struct StreamOut<'a>(&'a [u8], &'a mut [Sink], &'a Streaming);

impl Operation for StreamOut<'_> {
    type Output = ();

    fn scalar(self) {
        Sink::copy(self.0, self.1);
    }

    #[cfg(vector)]
    fn portable(self) {
        self.scalar();
    }

    #[cfg(hand_written)]
    fn simd<L: Simd>(self, lanes: L) {
        let lanes = lanes.narrowest();
        enter!(lanes, self, |job| for (src, dst) in
            job.0.chunks_exact(32).zip(job.1.chunks_exact_mut(32))
        {
            let [a, b] = [load(lanes, src, 0), load(lanes, src, 16)];
            stream(lanes, dst, [a, b, a, b], Some(job.2));
        });
    }
}

/// The output is how many blocks a kernel has read, if the backend has one for that type.
#[cfg_attr(not(hand_written), expect(dead_code))]
struct ReadInVectors<'a> {
    block_type: BlockType,
    to: Dtype,
    src: &'a [u8],
    dst: &'a mut [Sink],
}

impl Operation for ReadInVectors<'_> {
    type Output = Option<usize>;

    fn scalar(self) -> Option<usize> {
        None
    }

    #[cfg(vector)]
    fn portable(self) -> Option<usize> {
        None
    }

    /// Vectors of 128 bits convert in a second pass, which saves much code.
    #[cfg(hand_written)]
    fn simd<L: Simd>(self, lanes: L) -> Option<usize> {
        if self.to == Dtype::F32 {
            self.by::<_, f32>(ByIntegers(lanes))
        } else if const { size_of::<L::Vector>() >= 32 } {
            match self.to {
                Dtype::F16 => self.by::<_, F16>(ByIntegers(lanes)),
                Dtype::Bf16 => self.by::<_, Bf16>(ByIntegers(lanes)),
                _ => None,
            }
        } else {
            None
        }
    }

    #[cfg(hand_written)]
    fn simd_with_bf16<B: Bf16Instruction>(self, instruction: B) -> Option<usize> {
        if const { size_of::<<B::Lanes as Lanes>::Vector>() == 64 } {
            match self.to {
                Dtype::Bf16 => self.by::<_, Bf16>(ByInstruction(instruction)),
                _ => self.simd(instruction.lanes()),
            }
        } else {
            self.simd(instruction.lanes())
        }
    }
}

#[cfg(hand_written)]
impl ReadInVectors<'_> {
    fn by<R: ToBf16, D: Encoding>(self, rounder: R) -> Option<usize> {
        struct Chosen<'a, R, D>(ReadInVectors<'a>, R, PhantomData<D>);

        impl<R: ToBf16, D: Encoding> PerType for Chosen<'_, R, D> {
            type Output = usize;

            fn run<const TYPE: usize>(self) -> usize {
                let Self(job, rounder, _) = self;
                // As arguments of their own, the slices are known to lie apart.
                rounder.lanes().enter(
                    job.src,
                    job.dst,
                    (),
                    (),
                    #[inline(always)]
                    |src, dst, (), ()| super::kernel::read::<R, TYPE, D>(rounder, src, dst),
                )
            }
        }
        Some(self.block_type.select(Chosen(self, rounder, PhantomData::<D>)))
    }
}
