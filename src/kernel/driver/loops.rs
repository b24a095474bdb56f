//! The loops that are compiled for a kernel.

use super::split::{self, CACHE_LINE, Geometry, Loops, Place, STAGE_BYTES, Walk};
use super::{Batch, Kernel};
use crate::arch::{self, Lanes, MaskedAccess, Optional, Simd, Token, Two, Unit};
use crate::kernel::rarely;
use crate::tuning::Tuning;
use crate::types::encoding::Foreign;
use crate::types::request::Request;

type Masks<K> = <<K as Kernel>::Lanes as Simd>::Masks;

/// Constants that no kernel can override.
pub(super) trait Sizes: Kernel {
    const VECTOR: usize = size_of::<<Self::Lanes as Lanes>::Vector>();
    const GEOMETRY: Geometry = Geometry::new(Self::SHAPE, Self::VECTOR);
    const BATCH: usize = Self::GEOMETRY.batch;
    const RUN: usize = Self::GEOMETRY.run;
    const FITS_STAGE: bool = size_of::<Batch<Self::Lanes>>() <= STAGE_BYTES;
}

impl<K: Kernel> Sizes for K {}

/// A constant for a kernel that takes only native order, so that no code is spent on the others.
#[inline(always)]
pub(super) fn foreign_to<K: Kernel>(foreign: Foreign) -> Foreign {
    if const { K::SHAPE.native_order } { Foreign::NEITHER } else { foreign }
}

/// The fastest way through cached data in native order. Its first and last batch overlap the
/// aligned ones between them.
///
/// # Safety
/// `count` elements are at `start`, at least a batch. In place, the kernel is unrolled.
#[inline(always)]
pub(super) unsafe fn near<K: Kernel>(kernel: K, start: Place, count: usize, tuning: &Tuning) {
    kernel.lanes().enter(
        kernel,
        start,
        count,
        (tuning.prefetches_widenings, tuning.aligns_narrowed_sources),
        #[inline(always)]
        |kernel, start, count, (prefetch, aligns_source)| {
            let last = count - K::BATCH;
            let aligned = match const { K::SHAPE.unroll > 1 && K::SHAPE.inputs > K::SHAPE.outputs }
                && aligns_source
            {
                true => K::BATCH - start.src.addr() % K::VECTOR / K::SHAPE.source_width,
                false => K::BATCH - start.dst.addr() % K::VECTOR / K::SHAPE.target_width,
            };
            // SAFETY: the caller's promise, and `last` is the index of its last batch.
            unsafe {
                if const { K::SHAPE.unroll > 1 } {
                    near_unrolled(kernel, start, aligned, last, prefetch);
                } else {
                    near_compact(kernel, start, aligned, last, prefetch);
                }
            }
        },
    )
}

#[inline(always)]
unsafe fn near_unrolled<K: Kernel>(
    kernel: K,
    start: Place,
    mut index: usize,
    last: usize,
    prefetch: bool,
) {
    let lanes = kernel.lanes();
    // SAFETY: no batch starts after `last`. The two outer ones are loaded first and stored last: in
    // place, too, each store then writes the result for the original bytes.
    unsafe {
        let first_results = kernel.step(load::<K>(lanes, start));
        if last > 0 {
            let last_results = kernel.step(load::<K>(lanes, at::<K>(start, last)));
            if last > 3 * K::BATCH {
                let unrolled_end = last - (K::SHAPE.unroll - 1) * K::BATCH;
                while index < unrolled_end {
                    // With no load between them, NEON's stores go in pairs.
                    let (place, mut results) = (at::<K>(start, index), [first_results; 4]);
                    unrolled!(i < K::SHAPE.unroll => results[i] = near_results(kernel, at::<K>(place, i * K::BATCH), prefetch));
                    unrolled!(i < K::SHAPE.unroll => store::<K>(lanes, at::<K>(place, i * K::BATCH), results[i]));
                    index += K::SHAPE.unroll * K::BATCH;
                }
                // Fewer batches are left than a turn has.
                unrolled!(i < K::SHAPE.unroll - 1 => if index + i * K::BATCH < last {
                    near_step(kernel, at::<K>(start, index + i * K::BATCH), false);
                });
            } else if last > K::BATCH {
                // Aligning so few would take one batch more.
                let (second, third) = (at::<K>(start, K::BATCH), at::<K>(start, last - K::BATCH));
                let third_results = near_results(kernel, third, false);
                near_step(kernel, second, false);
                store::<K>(lanes, third, third_results);
            }
            store::<K>(lanes, at::<K>(start, last), last_results);
        }
        store::<K>(lanes, start, first_results);
    }
}

/// With one copy of a long step: the same loop takes the first batch, the aligned ones and the last.
#[inline(always)]
unsafe fn near_compact<K: Kernel>(
    kernel: K,
    start: Place,
    aligned: usize,
    last: usize,
    prefetch: bool,
) {
    let (mut index, mut end) = (0, if aligned == K::BATCH { last } else { 0 });
    loop {
        while index <= end {
            // SAFETY: no batch starts after `last`, and the source is not the destination.
            unsafe { near_step(kernel, at::<K>(start, index), prefetch) };
            index += K::BATCH;
        }
        if index == last + K::BATCH {
            return;
        }
        (index, end) = (if end < last { aligned.min(last) } else { last }, last);
    }
}

#[inline(always)]
unsafe fn near_step<K: Kernel>(kernel: K, place: Place, prefetch: bool) {
    // SAFETY: the caller has a batch here.
    unsafe { store::<K>(kernel.lanes(), place, near_results(kernel, place, prefetch)) }
}

#[inline(always)]
unsafe fn near_results<K: Kernel>(kernel: K, place: Place, prefetch: bool) -> Batch<K::Lanes> {
    let lanes = kernel.lanes();
    if const { K::SHAPE.outputs > K::SHAPE.inputs } && prefetch {
        // In L2, a widening may wait for the lines that it writes.
        unrolled!(line < K::SHAPE.outputs * K::VECTOR / CACHE_LINE => {
            lanes.prefetch(place.dst.wrapping_add((8 + line) * CACHE_LINE));
        });
    }
    // SAFETY: the caller has a batch here.
    kernel.step(unsafe { load::<K>(lanes, place) })
}

impl<K: Kernel> Loops for K {
    fn geometry(&self) -> &'static Geometry {
        &K::GEOMETRY
    }

    unsafe fn whole(&self, start: Place, count: usize, walk: &Walk) {
        self.lanes().enter(
            *self,
            start,
            count,
            walk,
            #[inline(always)]
            |kernel, start, count, &Walk { foreign, stream, run, runs, stride, ahead }| {
                let lanes = kernel.lanes();
                let (mut index, reversals) = (0, reversals::<K>(lanes));
                for _ in 0..runs {
                    if ahead > 0 {
                        prefetch_run::<K>(lanes, at::<K>(start, index + ahead), !stream);
                    }
                    let mut next = at::<K>(start, index);
                    for _ in 0..run / K::BATCH {
                        // SAFETY: the runs tile `count` elements, and each is whole batches. A batch
                        // is whole vectors, so streaming stays aligned; its fence is below.
                        unsafe {
                            let results = ordered_step(kernel, load::<K>(lanes, next), foreign, reversals);
                            if rarely(stream) {
                                unrolled!(i < K::SHAPE.outputs => lanes.stream(next.dst.add(i * K::VECTOR), results[i]));
                            } else {
                                store::<K>(lanes, next, results);
                            }
                        }
                        next = at::<K>(next, K::BATCH);
                    }
                    index += stride;
                    if index >= count {
                        index = index - count + run;
                    }
                }
                if stream {
                    arch::fence();
                }
            },
        );
    }

    unsafe fn partial(&self, start: Place, count: usize, foreign: Foreign) {
        // SAFETY: the caller's promise.
        unsafe { partial(*self, start, count, foreign) }
    }
}

/// # Safety
/// `count` elements are at `start`.
#[inline(never)]
pub(super) unsafe fn in_parts<K: Kernel>(
    kernel: K,
    start: Place,
    count: usize,
    request: Request,
    tuning: &Tuning,
) {
    // SAFETY: the caller's promise.
    unsafe { split::in_parts(&kernel, start, count, request, tuning) };
}

/// # Safety
/// `count` elements are at `start`, and they are fewer than a batch.
#[inline(always)]
pub(super) unsafe fn partial<K: Kernel>(kernel: K, start: Place, count: usize, foreign: Foreign) {
    #[inline(never)]
    unsafe fn staged<K: Kernel>(kernel: K, start: Place, count: usize, foreign: Foreign) {
        const { assert!(Masks::<K>::PRESENT || K::FITS_STAGE) };
        // `Optional` is a safe trait, so the buffer's size must not rest on what it answers.
        assert!(K::FITS_STAGE, "a backend with masks did not give them");
        // SAFETY: the caller's promise, and the assertion.
        unsafe { split::staged(&kernel, start, count, foreign) };
    }

    if const { Masks::<K>::PRESENT }
        && let Some(masks) = Masks::<K>::of(kernel.lanes())
    {
        // SAFETY: the caller's promise.
        unsafe { masked(kernel, masks, start, count, foreign) }
    } else {
        // SAFETY: the caller's promise.
        unsafe { staged(kernel, start, count, foreign) }
    }
}

/// # Safety
/// `count` elements are at `start`, and they are fewer than a batch.
#[inline(always)]
unsafe fn masked<K: Kernel>(
    kernel: K,
    masks: impl MaskedAccess<K::Lanes>,
    start: Place,
    count: usize,
    foreign: Foreign,
) {
    kernel.lanes().enter(
        kernel,
        start,
        count,
        foreign,
        #[inline(always)]
        move |kernel, Place { src, dst }, count, foreign| {
            let (source, target) = const { (Unit::of(K::SHAPE.source_width), Unit::of(K::SHAPE.target_width)) };
            const { assert!(!Masks::<K>::PRESENT || K::BATCH <= 64) };
            let mask_of = |bytes: usize, unit: Unit| (1u64 << (bytes / unit as usize)) - 1;
            let (read, written) = (mask_of(count * K::SHAPE.source_width, source), mask_of(count * K::SHAPE.target_width, target));
            let mut batch = [kernel.lanes().splat(0); 4];
            unrolled!(i < K::SHAPE.inputs => {
                let at = i * K::VECTOR;
                // SAFETY: the mask ends with the last element.
                batch[i] = unsafe { masks.load_masked(src.wrapping_add(at), source, read >> (at / source as usize)) };
            });
            let results = ordered_step(kernel, batch, foreign, reversals::<K>(kernel.lanes()));
            unrolled!(i < K::SHAPE.outputs => {
                let (at, mask) = (i * K::VECTOR, written >> (i * K::VECTOR / target as usize));
                // SAFETY: as above.
                unsafe { masks.store_masked(dst.wrapping_add(at), target, mask, results[i]) };
            });
        },
    )
}

/// The shuffles that reverse the bytes of the source's elements, and of the destination's.
#[inline(always)]
fn reversals<K: Kernel>(lanes: K::Lanes) -> Two<K::Lanes> {
    [lanes.reversal(K::SHAPE.source_width), lanes.reversal(K::SHAPE.target_width)]
}

/// One step, from and to any byte order.
#[inline(always)]
fn ordered_step<K: Kernel>(
    kernel: K,
    mut batch: Batch<K::Lanes>,
    foreign: Foreign,
    reversals: Two<K::Lanes>,
) -> Batch<K::Lanes> {
    let lanes = kernel.lanes();
    let foreign = foreign_to::<K>(foreign);
    if const { K::SHAPE.source_width > 1 } && rarely(foreign.source()) {
        unrolled!(i < K::SHAPE.inputs => batch[i] = lanes.shuffle(batch[i], reversals[0]));
    }
    let mut batch = kernel.step(batch);
    if const { K::SHAPE.target_width > 1 } && rarely(foreign.target()) {
        unrolled!(i < K::SHAPE.outputs => batch[i] = lanes.shuffle(batch[i], reversals[1]));
    }
    batch
}

#[inline(always)]
fn at<K: Kernel>(start: Place, index: usize) -> Place {
    start.after(index, &K::SHAPE)
}

#[inline(always)]
unsafe fn load<K: Kernel>(lanes: K::Lanes, place: Place) -> Batch<K::Lanes> {
    let mut batch = [lanes.splat(0); 4];
    // SAFETY: the caller has a batch here.
    unrolled!(i < K::SHAPE.inputs => batch[i] = unsafe { lanes.load(place.src.add(i * K::VECTOR)) });
    batch
}

#[inline(always)]
unsafe fn store<K: Kernel>(lanes: K::Lanes, place: Place, batch: Batch<K::Lanes>) {
    // SAFETY: the caller has a batch here.
    unrolled!(i < K::SHAPE.outputs => unsafe { lanes.store(place.dst.add(i * K::VECTOR), batch[i]) });
}

#[inline(always)]
fn prefetch_run<K: Kernel>(lanes: K::Lanes, place: Place, destination_too: bool) {
    for line in 0..K::RUN * K::SHAPE.source_width / CACHE_LINE {
        lanes.prefetch(place.src.wrapping_add(line * CACHE_LINE));
    }
    if destination_too {
        for line in 0..K::RUN * K::SHAPE.target_width / CACHE_LINE {
            lanes.prefetch(place.dst.wrapping_add(line * CACHE_LINE));
        }
    }
}
