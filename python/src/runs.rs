//! Copying between an array whose elements lie apart and a buffer in which they lie together.
#![expect(unsafe_code, reason = "reads and writes memory that Python owns")]

use std::{ptr, slice};

use lanecast::{Converter, Dtype, Endian, Format};

use crate::running::cut;

/// How many runs lie between one that is read and one that is prefetched.
const RUNS_AHEAD: isize = 6;
const CACHE_LINE: usize = 64;

/// Runs of an array's elements. Each pair is for the elements of a run, and for the runs.
#[derive(Clone, Copy)]
pub(crate) struct Runs {
    pub(crate) first: *mut u8,
    pub(crate) width: usize,
    pub(crate) counts: [usize; 2],
    /// The strides count bytes.
    pub(crate) strides: [isize; 2],
}

/// Whether the library can transpose a matrix whose rows start `pitch` bytes apart, and is faster than
/// a loop over its elements of `width` bytes.
pub(crate) fn pays_to_transpose([rows, columns]: [usize; 2], pitch: isize, width: usize) -> bool {
    let Ok(pitch) = usize::try_from(pitch) else { return false };
    rows * columns >= 1024
        && rows >= 8
        && (columns >= 8 || pitch == columns * width)
        && pitch.is_multiple_of(width)
}

impl Runs {
    pub(crate) fn bytes(self) -> usize {
        self.counts[0] * self.counts[1] * self.width
    }

    /// The strides of the same runs in a buffer.
    fn together(self) -> [isize; 2] {
        [self.width as isize, (self.counts[0] * self.width) as isize]
    }

    /// # Safety
    /// They are elements of one array, and no writer of ours has them or what lies between them.
    #[inline(always)]
    pub(crate) unsafe fn gather(self, buffer: &mut [u8]) {
        let (Self { first, width, counts: [len, count], strides: [pitch, stride] }, buffer) =
            (self, &mut buffer[..self.bytes()]);
        if stride == width as isize
            && pays_to_transpose(self.counts, pitch, width)
            && let Some(dtype) = [Dtype::F8E4M3, Dtype::F16, Dtype::F32, Dtype::F64]
                .into_iter()
                .find(|dtype| dtype.size() == width)
        {
            // SAFETY: the caller's promise. It reaches from the first element to the last.
            let src =
                unsafe { slice::from_raw_parts(first, (len - 1) * pitch as usize + count * width) };
            let (bits, strides) =
                (Format::new(dtype, Endian::NATIVE), [pitch as usize / width, len]);
            if Converter::new()
                .convert_bytes_transposed(src, bits, buffer, bits, self.counts, strides)
                .is_ok()
            {
                return;
            }
        }
        // SAFETY: the caller's promise, and the buffer has room.
        unsafe {
            copy((first, self.strides), (buffer.as_mut_ptr(), self.together()), self.counts, width)
        }
    }

    /// # Safety
    /// They are elements of an array, and nothing else uses them meanwhile.
    pub(crate) unsafe fn scatter(self, buffer: &[u8]) {
        let from = (buffer[..self.bytes()].as_ptr(), self.together());
        // SAFETY: the caller's promise, and the buffer holds them all.
        unsafe { copy(from, (self.first, self.strides), self.counts, self.width) }
    }
}

/// Each side is an address and strides, as in [`Runs`].
///
/// # Safety
/// Each has all those elements, and they do not overlap.
#[inline(always)]
unsafe fn copy(
    (from, mut steps): (*const u8, [isize; 2]),
    (to, mut strides): (*mut u8, [isize; 2]),
    mut counts: [usize; 2],
    mut width: usize,
) {
    if steps[0] == strides[0] {
        // A run that lies together on both sides is one wide element.
        (width, counts[0]) = (width * counts[0], 1);
    }
    if counts[0] < counts[1].min(4) {
        // The inner loop is the longer one.
        (counts, steps, strides) =
            ([counts[1], counts[0]], [steps[1], steps[0]], [strides[1], strides[0]]);
    }
    let sides = Sides { from, to, steps, strides };
    // A constant width is one load and one store.
    // SAFETY: the caller's promise.
    unsafe {
        match (width, [steps[0], strides[0]]) {
            (1, [2, 1]) => sides.copy_every_other::<1>(counts),
            (2, [4, 2]) => sides.copy_every_other::<2>(counts),
            (4, [8, 4]) => sides.copy_every_other::<4>(counts),
            (1, _) => sides.copy_each(counts, 1),
            (2, _) => sides.copy_each(counts, 2),
            (4, _) => sides.copy_each(counts, 4),
            (8, _) => sides.copy_each(counts, 8),
            (12, _) => sides.copy_each(counts, 12),
            (16, _) => sides.copy_each(counts, 16),
            _ => sides.copy_each(counts, width),
        }
    }
}

/// The arguments of [`copy`], whose promises its methods need too.
#[derive(Clone, Copy)]
struct Sides {
    from: *const u8,
    to: *mut u8,
    steps: [isize; 2],
    strides: [isize; 2],
}

impl Sides {
    #[inline(always)]
    fn at(self, index: usize, run: usize) -> Self {
        let offset = |[inner, outer]: [isize; 2]| index as isize * inner + run as isize * outer;
        Self {
            from: self.from.wrapping_offset(offset(self.steps)),
            to: self.to.wrapping_offset(offset(self.strides)),
            ..self
        }
    }

    #[inline(always)]
    unsafe fn copy_each(self, [len, count]: [usize; 2], width: usize) {
        for run in 0..count {
            for index in 0..len {
                let Self { from, to, .. } = self.at(index, run);
                if width >= CACHE_LINE {
                    prefetch(from.wrapping_offset(self.steps[0].wrapping_mul(RUNS_AHEAD)), width);
                }
                // SAFETY: the caller's promise.
                unsafe { ptr::copy_nonoverlapping(from, to, width) };
            }
        }
    }

    /// With constant strides the loop is vectorised, and memory sets its pace. So four runs take
    /// turns, which keeps more cache misses in flight. A single run is cut into four.
    #[inline(never)]
    unsafe fn copy_every_other<const WIDTH: usize>(mut self, [mut len, mut count]: [usize; 2]) {
        let (step, stride, turn) = (2 * WIDTH as isize, WIDTH as isize, 4 * CACHE_LINE / WIDTH);
        (self.steps[0], self.strides[0]) = (step, stride);
        if count == 1 {
            // SAFETY: these are the run's last elements.
            unsafe { self.at(len / 4 * 4, 0).copy_each([len % 4, 1], WIDTH) };
            (len, count) = (len / 4, 4);
            (self.steps[1], self.strides[1]) = (step * len as isize, stride * len as isize);
        }
        for runs in cut(0..count, 4) {
            for part in cut(0..len, turn) {
                for sides in runs.clone().map(|run| self.at(part.start, run)) {
                    prefetch(sides.from.wrapping_add(16 * CACHE_LINE), 2 * part.len() * WIDTH);
                    // SAFETY: these are among the run's elements.
                    unsafe { sides.copy_each([part.len(), 1], WIDTH) };
                }
            }
        }
    }
}

/// Asks for the start of a run. The CPU's own prefetchers find it only once it is being read.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch(start: *const u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..len.min(8 * CACHE_LINE)).step_by(CACHE_LINE) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every such CPU has the instruction, and it never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(offset).cast()) };
    }
}
