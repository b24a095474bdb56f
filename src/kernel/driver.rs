//! The loops of the hand-written backends: alignment, tails, byte order, prefetching, streaming.
//!
//! No byte outside the slices is accessed, and the destination is never read.
#![expect(unsafe_code, reason = "moves vectors through raw pointers")]

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr;

use super::swap::reversal;
use crate::arch::{Lanes, Simd};
use crate::options::Options;
use crate::report::Tally;
use crate::task::{Stores, Task};
use crate::view::Sink;

/// The vectors of one step. Those beyond a kernel's count hold anything, and compile to nothing.
pub(crate) type Block<L> = [<L as Lanes>::Vector; 4];

pub(crate) trait Kernel {
    /// Bytes in one element.
    const SOURCE_WIDTH: usize;
    const TARGET_WIDTH: usize;
    const INPUT_VECTORS: usize;
    const OUTPUT_VECTORS: usize = Self::INPUT_VECTORS * Self::TARGET_WIDTH / Self::SOURCE_WIDTH;
    /// Blocks in one turn of the loop over cached data: up to 4, where a step is very short.
    const UNROLL: usize = 1;
    /// No element may be seen twice. Zeros, which pad a short block, count as nothing.
    const COUNTS: bool = false;
    type Tally: Tally;

    fn new(options: Options) -> Self;
    fn step<L: Simd>(&self, lanes: L, block: Block<L>, tally: &mut Self::Tally) -> Block<L>;
}

// docs/performance.md has the measurements behind these.
/// Bytes read plus bytes written from which the data is taken to lie beyond the L2 cache.
const FAR_FROM: usize = 2 << 20;
/// Far data is walked in this many places at once, which keeps more cache misses in flight.
const REGIONS: usize = 4;
/// Bytes of the wider side that are handled in one region before moving to the next.
const RUN_BYTES: usize = 512;
const PREFETCH_RUNS: usize = 2;
const CACHE_LINE: usize = 64;

/// Runs `K` on as many whole elements as both slices hold.
#[inline(always)]
pub(crate) fn run<L: Simd, K: Kernel>(
    lanes: L,
    src: &[u8],
    dst: &mut [Sink],
    task: Task,
) -> K::Tally {
    let count = (src.len() / K::SOURCE_WIDTH).min(dst.len() / K::TARGET_WIDTH);
    // SAFETY: the slices hold `count` elements each, and cannot overlap.
    unsafe {
        Cursor::<L, K>::new(lanes, src.as_ptr(), dst.as_mut_ptr().cast()).any_length(count, task)
    }
}

#[inline(always)]
pub(crate) fn run_in_place<L: Simd, K: Kernel>(lanes: L, data: &mut [u8]) -> K::Tally {
    const { assert!(K::SOURCE_WIDTH == K::TARGET_WIDTH) };
    let (count, start) = (data.len() / K::SOURCE_WIDTH, data.as_mut_ptr());
    let task = Task { stores: Stores::Cached, ..Task::new(Options::DEFAULT) };
    // SAFETY: the slice holds `count` elements, and source and destination coincide exactly.
    unsafe { Cursor::<L, K>::new(lanes, start, start).any_length(count, task) }
}

/// Runs `$body` for each `$index` below `$count`, with no loop for the compiler to unroll.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index, $count, $body, 0 1 2 3)
    };
    ($index:ident, $count:expr, $body:expr, $($value:literal)*) => {{$(
        if const { $value < $count } {
            let $index: usize = $value;
            $body;
        }
    )*}};
}

/// The same element's place in the source and in the destination.
///
/// # Safety
/// Each `unsafe` method needs the elements that it is asked for to be readable at `src` and
/// writable at `dst`. The two ranges are either disjoint or identical.
struct Cursor<L, K> {
    src: *const u8,
    dst: *mut u8,
    lanes: L,
    kernel: PhantomData<K>,
}

impl<L: Simd, K> Copy for Cursor<L, K> {}

impl<L: Simd, K> Clone for Cursor<L, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L: Simd, K: Kernel> Cursor<L, K> {
    /// Elements in a block.
    const BLOCK: usize = K::INPUT_VECTORS * L::BYTES / K::SOURCE_WIDTH;
    /// Elements in a run: whole blocks, and whole cache lines on both sides.
    const RUN: usize = RUN_BYTES
        / if K::SOURCE_WIDTH > K::TARGET_WIDTH { K::SOURCE_WIDTH } else { K::TARGET_WIDTH };
    const FAR: usize = FAR_FROM / (K::SOURCE_WIDTH + K::TARGET_WIDTH);

    #[inline(always)]
    fn new(lanes: L, src: *const u8, dst: *mut u8) -> Self {
        Self { src, dst, lanes, kernel: PhantomData }
    }

    #[inline(always)]
    fn at(self, index: usize) -> Self {
        let src = self.src.wrapping_add(index * K::SOURCE_WIDTH);
        Self::new(self.lanes, src, self.dst.wrapping_add(index * K::TARGET_WIDTH))
    }

    /// Whole elements before the destination next reaches a multiple of `alignment`.
    #[inline(always)]
    fn until_aligned(self, alignment: usize) -> usize {
        self.dst.addr().wrapping_neg() % alignment / K::TARGET_WIDTH
    }

    #[inline(always)]
    unsafe fn any_length(self, count: usize, task: Task) -> K::Tally {
        // SAFETY: each callee gets the caller's elements, in the numbers that it asks for.
        unsafe {
            if count < Self::BLOCK {
                self.partial_block(count, task)
            } else if !K::COUNTS && count < Self::FAR && !task.swaps() {
                self.near(count)
            } else {
                self.in_parts(count, task)
            }
        }
    }

    /// The fastest way through cached data in native order: at least one block of it.
    #[inline(always)]
    unsafe fn near(self, count: usize) -> K::Tally {
        self.lanes.enter(
            self,
            count,
            (),
            #[inline(always)]
            |lanes, start, count, ()| {
                let (kernel, mut tally) = (K::new(Options::DEFAULT), K::Tally::default());
                // SAFETY: every block lies within `count` elements. The two outer blocks overlap
                // the aligned ones, so they are loaded first and stored last: in place, too, each
                // store then writes the result for the original bytes.
                unsafe {
                    let first = kernel.step(lanes, start.load(), &mut tally);
                    let last_index = count - Self::BLOCK;
                    if last_index > 0 {
                        let last = kernel.step(lanes, start.at(last_index).load(), &mut tally);
                        let mut index = start.at(1).until_aligned(L::BYTES) + 1;
                        while K::UNROLL > 1 && index + (K::UNROLL - 1) * Self::BLOCK < last_index {
                            unrolled!(i < K::UNROLL => {
                                start.at(index + i * Self::BLOCK).near_step(&kernel, &mut tally);
                            });
                            index += K::UNROLL * Self::BLOCK;
                        }
                        while index < last_index {
                            start.at(index).near_step(&kernel, &mut tally);
                            index += Self::BLOCK;
                        }
                        start.at(last_index).store(last);
                    }
                    start.store(first);
                }
                tally
            },
        )
    }

    #[inline(always)]
    unsafe fn near_step(self, kernel: &K, tally: &mut K::Tally) {
        if K::OUTPUT_VECTORS > K::INPUT_VECTORS {
            // In L2, a widening waits for the lines that it writes.
            unrolled!(line < K::OUTPUT_VECTORS * L::BYTES / CACHE_LINE => {
                self.lanes.prefetch(self.dst.wrapping_add((8 + line) * CACHE_LINE));
            });
        }
        // SAFETY: the caller has a block here.
        unsafe { self.store(kernel.step(self.lanes, self.load(), tally)) }
    }

    /// Any length, byte order and kernel: a head that aligns the destination, a far part if there
    /// is that much data, and the rest.
    #[inline(never)]
    unsafe fn in_parts(self, count: usize, task: Task) -> K::Tally {
        let bytes_moved = count.saturating_mul(K::SOURCE_WIDTH + K::TARGET_WIDTH);
        let head = if count >= 16 * Self::RUN { self.until_aligned(CACHE_LINE) } else { 0 };
        let body = self.at(head);
        let stream = L::HAS_STREAMING
            && task.stores.resolve(bytes_moved) == Stores::Streaming
            && body.dst.addr().is_multiple_of(CACHE_LINE);
        let far = if count >= Self::FAR {
            // A length that sets the regions apart within a page keeps them out of each other's
            // cache sets.
            let runs = (count - head) / (REGIONS * Self::RUN);
            (runs - (runs - 3) % 8) * REGIONS * Self::RUN
        } else {
            0
        };
        // SAFETY: the three parts are consecutive and add up to `count`. If it streams, the far
        // part starts at a cache line.
        unsafe {
            let mut tally = self.in_order(head, task);
            if far > 0 {
                tally = tally.merge(body.whole_blocks(far, Walk { task, far: true, stream }));
            }
            tally.merge(body.at(far).in_order(count - head - far, task))
        }
    }

    #[inline(never)]
    unsafe fn in_order(self, count: usize, task: Task) -> K::Tally {
        let whole = count - count % Self::BLOCK;
        let mut tally = K::Tally::default();
        // SAFETY: the two parts are consecutive and add up to `count`.
        unsafe {
            if whole > 0 {
                tally = self.whole_blocks(whole, Walk::in_order(task));
            }
            if whole < count {
                tally = tally.merge(self.at(whole).partial_block(count - whole, task));
            }
        }
        tally
    }

    /// `count` is a multiple of `BLOCK`, or for a far walk of `REGIONS * RUN`. To stream, the
    /// destination starts at a cache line.
    #[inline(always)]
    unsafe fn whole_blocks(self, count: usize, walk: Walk) -> K::Tally {
        self.lanes.enter(
            self,
            count,
            walk,
            #[inline(always)]
            |lanes, start, count, Walk { task, far, stream }| {
                let (kernel, mut tally) = (K::new(task.options), K::Tally::default());
                let (stride, run) = if far { (count / REGIONS, Self::RUN) } else { (count, count) };
                let mut index = 0;
                for _ in 0..if far { count / Self::RUN } else { 1 } {
                    if far {
                        start.at(index + PREFETCH_RUNS * Self::RUN).prefetch_run(!stream);
                    }
                    let mut next = start.at(index);
                    for _ in 0..run / Self::BLOCK {
                        // SAFETY: the runs tile `count` elements, and each is whole blocks. A block
                        // is whole vectors, so streaming stays aligned; its fence is below.
                        unsafe {
                            let block =
                                Self::convert(lanes, &kernel, next.load(), task, &mut tally);
                            if stream { next.stream(block) } else { next.store(block) }
                        }
                        next = next.at(Self::BLOCK);
                    }
                    index += stride;
                    if index >= count {
                        index = index - count + run;
                    }
                }
                if stream {
                    lanes.fence();
                }
                tally
            },
        )
    }

    /// `count` is less than `BLOCK`.
    #[inline(always)]
    unsafe fn partial_block(self, count: usize, task: Task) -> K::Tally {
        if !L::HAS_MASKED_ACCESS {
            // SAFETY: the caller's promise.
            return unsafe { self.staged_block(count, task) };
        }
        self.lanes.enter(
            self,
            count,
            task,
            #[inline(always)]
            |lanes, start, count, task| {
                let (kernel, mut tally) = (K::new(task.options), K::Tally::default());
                // A 16-byte element is two units.
                let (input, output) = (K::SOURCE_WIDTH.min(8), K::TARGET_WIDTH.min(8));
                let mask = (1u64 << (count * (K::SOURCE_WIDTH / input))) - 1;
                let mut block = [lanes.splat(0); 4];
                unrolled!(i < K::INPUT_VECTORS => {
                    let (from, mask) = (start.src.wrapping_add(i * L::BYTES), mask >> (i * L::BYTES / input));
                    // SAFETY: the mask ends with the last element.
                    block[i] = unsafe { lanes.load_masked(from, input, mask) };
                });
                let block = Self::convert(lanes, &kernel, block, task, &mut tally);
                unrolled!(i < K::OUTPUT_VECTORS => {
                    let (to, mask) = (start.dst.wrapping_add(i * L::BYTES), mask >> (i * L::BYTES / output));
                    // SAFETY: the mask ends with the last element.
                    unsafe { lanes.store_masked(to, output, mask, block[i]) };
                });
                tally
            },
        )
    }

    /// `count` is less than `BLOCK`.
    #[inline(never)]
    unsafe fn staged_block(self, count: usize, task: Task) -> K::Tally {
        let mut stage = MaybeUninit::<Block<L>>::zeroed();
        let stage = stage.as_mut_ptr().cast::<u8>();
        // SAFETY: the stage has room for a block of either type. One block is loaded whole before
        // it is stored, so input and output may share it.
        unsafe {
            ptr::copy_nonoverlapping(self.src, stage, count * K::SOURCE_WIDTH);
            let tally =
                Self::new(self.lanes, stage, stage).whole_blocks(Self::BLOCK, Walk::in_order(task));
            ptr::copy_nonoverlapping(stage, self.dst, count * K::TARGET_WIDTH);
            tally
        }
    }

    /// One step, from and to the task's byte orders.
    #[inline(always)]
    fn convert(
        lanes: L,
        kernel: &K,
        mut block: Block<L>,
        task: Task,
        tally: &mut K::Tally,
    ) -> Block<L> {
        if task.swap_input {
            let indices = lanes.repeat(const { reversal(K::SOURCE_WIDTH) });
            unrolled!(i < K::INPUT_VECTORS => block[i] = lanes.shuffle(block[i], indices));
        }
        let mut block = kernel.step(lanes, block, tally);
        if task.swap_output {
            let indices = lanes.repeat(const { reversal(K::TARGET_WIDTH) });
            unrolled!(i < K::OUTPUT_VECTORS => block[i] = lanes.shuffle(block[i], indices));
        }
        block
    }

    #[inline(always)]
    unsafe fn load(self) -> Block<L> {
        let mut block = [self.lanes.splat(0); 4];
        unrolled!(i < K::INPUT_VECTORS => {
            // SAFETY: the caller has a block here.
            block[i] = unsafe { self.lanes.load(self.src.add(i * L::BYTES)) };
        });
        block
    }

    #[inline(always)]
    unsafe fn store(self, block: Block<L>) {
        unrolled!(i < K::OUTPUT_VECTORS => {
            // SAFETY: the caller has a block here.
            unsafe { self.lanes.store(self.dst.add(i * L::BYTES), block[i]) };
        });
    }

    #[inline(always)]
    unsafe fn stream(self, block: Block<L>) {
        unrolled!(i < K::OUTPUT_VECTORS => {
            // SAFETY: the caller has an aligned block here, and fences.
            unsafe { self.lanes.stream(self.dst.add(i * L::BYTES), block[i]) };
        });
    }

    #[inline(always)]
    fn prefetch_run(self, destination_too: bool) {
        for line in 0..Self::RUN * K::SOURCE_WIDTH / CACHE_LINE {
            self.lanes.prefetch(self.src.wrapping_add(line * CACHE_LINE));
        }
        if destination_too {
            for line in 0..Self::RUN * K::TARGET_WIDTH / CACHE_LINE {
                self.lanes.prefetch(self.dst.wrapping_add(line * CACHE_LINE));
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Walk {
    task: Task,
    /// Take turns between regions, and prefetch.
    far: bool,
    stream: bool,
}

impl Walk {
    #[inline(always)]
    fn in_order(task: Task) -> Self {
        Self { task, far: false, stream: false }
    }
}
